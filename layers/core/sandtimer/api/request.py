"""Reading an HTTP API event into a checked call."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from sandtimer import json_text, limits
from sandtimer.api import fields
from sandtimer.api.route import PATH_FIELDS, Call, Route, Services
from sandtimer.errors import InvalidInput, TooLarge

# In these query fields, empty text is a value. Any other empty field, such as `?limit=`, counts as left out.
_MAY_BE_EMPTY = {"key", "clustering_key", "prefix"}
_LOST_PLUS = re.compile(r"(T[0-9:.]+) ([0-9]{2}:?[0-9]{2})$")


def read_call(services: Services, route: Route, names: Mapping[str, str], event: Mapping[str, Any]) -> Call:
    labels = {"name": "timer"}
    path = {name: PATH_FIELDS[name].read(_timer_marks(text), labels.get(name, name)) for name, text in names.items()}
    return Call(services, path, _query(route, event.get("rawQueryString") or ""), route.body.read(read_body(event), ""))


def _timer_marks(segment: str) -> str:
    """The gateway has decoded the path, and decoding it again would let a name slip past an IAM policy's pattern.

    So only ":" and "@" are decoded here. A timer's name may hold them, and a client may have encoded them twice.
    """
    return re.sub("%3[Aa]", ":", segment).replace("%40", "@")


def _query(route: Route, text: str) -> dict[str, Any]:
    """Parse the raw query string. The gateway's parsed one joins repeated fields with commas, which hides a mistake."""
    if not text and not route.query:
        return {}
    try:
        pairs = parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=100)
    except ValueError:
        raise InvalidInput("the query cannot be read: give a few fields, as percent-encoded UTF-8") from None
    given: dict[str, Any] = {}
    for name, value in pairs:
        if name in given:
            raise InvalidInput(f"{name[:60]!r} is in the query twice: give it once")
        field = route.query.get(name)
        if not value and name not in _MAY_BE_EMPTY:
            given[name] = None
        elif field and field.schema.get("type") == "integer" and re.fullmatch("-?[0-9]{1,30}", value):
            given[name] = int(value)
        else:  # A zone's "+" that was not escaped arrives as a space.
            given[name] = _LOST_PLUS.sub(r"\1+\2", value) if field and field.read is fields.TIME.read else value
    query: dict[str, Any] = fields.shape(**route.query).read(given, "")
    return query


def read_body(event: Mapping[str, Any]) -> Any:
    text = event.get("body") or ""
    try:
        raw = base64.b64decode(text) if event.get("isBase64Encoded") else text.encode(errors="surrogatepass")
        if len(raw) > limits.REQUEST_BYTES:
            limit = f"{limits.REQUEST_BYTES // 2**20} MB ({limits.REQUEST_BYTES})"
            raise TooLarge(f"the body takes {len(raw)} bytes, and the limit is {limit}: send smaller batches")
        return json_text.loads(raw.decode("utf-8-sig")) if raw.strip() else {}
    except UnicodeDecodeError:
        problem = "is not UTF-8: encode it so, and send bytes as value_base64"
    except json.JSONDecodeError as error:
        problem = f"is not JSON ({error.msg} at line {error.lineno}, column {error.colno}): send a JSON object"
    except RecursionError:
        problem = f"nests too deeply: keep a value within {limits.JSON_DEPTH} levels"
    except ValueError:
        problem = "has NaN, Infinity or a whole number of thousands of digits: send such a number as text"
    raise InvalidInput(f"the body {problem}", code="invalid_json")
