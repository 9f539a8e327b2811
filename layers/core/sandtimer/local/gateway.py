"""What API Gateway's HTTP API does: pick a route, make a payload 2.0 event, and unpack the function's answer."""

import base64
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from typing import Any
from urllib.parse import parse_qs, unquote

from sandtimer.api.route import Route, match_route
from sandtimer.errors import NotFound
from sandtimer.local.loopback import HOST, Request, Response

Handler = Callable[[dict[str, Any], None], dict[str, Any]]
# Bodies of any other type, curl's default among them, reach a function in base64.
_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/javascript")


class Gateway:
    def __init__(self, routes: Collection[Route], handlers: Mapping[str, Handler]) -> None:
        self._routes = routes
        self._handlers = handlers

    def handle(self, request: Request) -> Response:
        raw_path, _, query = request.target.partition("?")
        # The gateway decodes before it routes, so an escaped "/" separates. An escaped "?" ends the event's path.
        path = unquote(raw_path)
        if found := match_route(self._routes, request.method, path):
            route, names = found
            event = make_event(request, f"{route.method} {route.path}", path.partition("?")[0], query, names)
            return _unpack(self._handlers[route.function](event, None))
        detail = f"there is no route {request.method} {path[:200]!r}: GET /openapi.json lists them all"
        raise NotFound(detail, code="route_not_found")


def make_event(request: Request, route_key: str, path: str, query: str, variables: dict[str, str]) -> dict[str, Any]:
    now = time.time()
    parameters = {name: ",".join(values) for name, values in parse_qs(query, keep_blank_values=True).items()}
    return {
        "version": "2.0",
        "routeKey": route_key,
        "rawPath": path,
        "rawQueryString": query,
        "headers": {name: value for name, value in request.headers.items() if name != "cookie"},
        **({"queryStringParameters": parameters} if parameters else {}),
        **({"pathParameters": variables} if variables else {}),
        "requestContext": {
            "accountId": "000000000000",
            "apiId": "local",
            "domainName": request.headers.get("host", HOST),
            "domainPrefix": "local",
            "http": {
                "method": request.method,
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": HOST,
                "userAgent": request.headers.get("user-agent", ""),
            },
            "requestId": str(uuid.uuid4()),
            "routeKey": route_key,
            "stage": "$default",
            "time": time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(now)),
            "timeEpoch": int(now * 1000),
        },
        **event_body(request),
    }


def event_body(request: Request) -> dict[str, Any]:
    if not request.body:
        return {"isBase64Encoded": False}
    if request.headers.get("content-type", "").lower().startswith(_TEXT_TYPES):
        try:
            return {"body": request.body.decode(), "isBase64Encoded": False}
        except UnicodeDecodeError:
            pass
    return {"body": base64.b64encode(request.body).decode(), "isBase64Encoded": True}


def _unpack(answer: dict[str, Any]) -> Response:
    text = answer.get("body") or ""
    body = base64.b64decode(text) if answer.get("isBase64Encoded") else text.encode()
    return Response(answer["statusCode"], answer.get("headers", {}), body)
