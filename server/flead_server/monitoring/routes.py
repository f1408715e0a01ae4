"""What the monitoring port answers."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from flead_common.errors import FleadError
from flead_server.monitoring.access import Token, names_loopback

Handler = Callable[[Request], Response]
_HEADERS = {
    # Even if a name were ever taken for markup, it could run no script and load nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Windows takes media types from its registry, which often has them wrong.
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/chart.js": ("chart.js", "text/javascript"),
    "/quality.js": ("quality.js", "text/javascript"),
    "/clock.js": ("clock.js", "text/javascript"),
    "/dom.js": ("dom.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}


def _turned_away(request: Request, token: Token | None) -> Response | None:
    if token and not token.admits(request.headers.get("authorization", "")):
        text = "This needs the monitoring token: as a bearer token, or as the password with any user name.\n"
        return PlainTextResponse(text, 401, {"WWW-Authenticate": 'Basic realm="FLEAD"'})
    if not token and not names_loopback(request.headers.get("host", "")):
        return PlainTextResponse("Use localhost as the host's name, or give the server a monitoring token.\n", 403)
    return None


def _guarded(path: str, answer: Handler, token: Token | None) -> Route:
    def endpoint(request: Request) -> Response:
        try:
            response = _turned_away(request, token) or answer(request)
        except (FleadError, OSError) as error:
            response = PlainTextResponse(f"{error}\n", 503)
        response.headers.update(_HEADERS)
        return response

    return Route(path, endpoint)


def _probe(is_well: Callable[[], bool]) -> Callable[[Request], Awaitable[Response]]:
    """It runs on the event loop, so readers of the page who wait for a slow disk cannot hold it up."""

    async def endpoint(_: Request) -> Response:
        return PlainTextResponse("ok\n") if is_well() else PlainTextResponse("not ready\n", 503)

    return endpoint


def _asset(name: str, media_type: str) -> Handler:
    content = files(__package__).joinpath("page", name).read_bytes()
    return lambda _: Response(content, media_type=media_type)


def application(
    registry: CollectorRegistry,
    overview: Callable[[], dict[str, Any]],
    is_ready: Callable[[], bool],
    token: Token | None,
) -> Starlette:
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"Content-Type": content_type})

    answers: dict[str, Handler] = {
        "/metrics": metrics,
        "/status.json": lambda _: JSONResponse(overview()),
        **{path: _asset(*asset) for path, asset in _PAGE.items()},
    }
    probes = [Route("/healthz", _probe(lambda: True)), Route("/readyz", _probe(is_ready))]
    return Starlette(routes=[*probes, *(_guarded(path, answer, token) for path, answer in answers.items())])
