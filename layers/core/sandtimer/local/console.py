"""Serves the console's page, whose files are in sandtimer/console."""

import json
import re
from pathlib import Path

from sandtimer.errors import NotFound
from sandtimer.local.loopback import Request, Response

PATH = "/console/"
_DEPLOYMENT = f"{PATH}deployment"
_FOLDER = Path(__file__).parents[1] / "console"
_FILE = re.compile(r"(?:[a-z]+/)?[a-z-]+\.(html|css|js|svg)")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy to make them, the browser refuses every way of turning text into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def page_file(request: Request) -> Response | None:
    """The answer, if the request is for one of the page's files. They hold no data and no secret."""
    path = request.target.partition("?")[0]
    if request.method not in ("GET", "HEAD"):
        return None
    if path in ("/", PATH.rstrip("/")):
        return Response(302, {"Location": PATH})
    if not path.startswith(PATH) or path == _DEPLOYMENT:
        return None
    name = path.removeprefix(PATH) or "index.html"
    if (match := _FILE.fullmatch(name)) and (file := _FOLDER / name).is_file():
        return Response(200, HEADERS | {"Content-Type": f"{_TYPES[match[1]]}; charset=utf-8"}, file.read_bytes())
    raise NotFound(f"the console has no such file: open {PATH}", code="route_not_found")


def deployment(request: Request, api_url: str | None) -> Response | None:
    """The answer, if the page asks which deployment it shows. The local server has no URL to give."""
    if (request.method, request.target) != ("GET", _DEPLOYMENT):
        return None
    return Response(200, HEADERS | {"Content-Type": "application/json"}, json.dumps({"url": api_url}).encode())
