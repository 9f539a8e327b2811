"""Where the API is, and the way there."""

import re
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import LocationParseError

from sandtimer.errors import InvalidInput

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")


class Address:
    def __init__(self, url: str) -> None:
        self.url = url.strip().rstrip("/")
        try:
            parts = urllib3.util.parse_url(self.url)
        except LocationParseError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.query:
            raise InvalidInput(f"{url!r} is not the API's URL: give one that starts with https:// or http://")
        self.scheme, self._host = str(parts.scheme), parts.host
        self.is_loopback = bool(_LOOPBACK.fullmatch(parts.host))

    def find_proxy(self) -> tuple[str, dict[str, str]] | None:
        """The URL of the proxy that the environment names, and the headers that log in to it."""
        if self.is_loopback:
            return None
        from urllib.request import getproxies, proxy_bypass

        if not (proxy := getproxies().get(self.scheme)) or proxy_bypass(self._host):
            return None
        parts = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        return parts._replace(auth=None).url, urllib3.make_headers(proxy_basic_auth=unquote(parts.auth or "") or None)
