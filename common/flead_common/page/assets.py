"""The page's files as routes, and the headers that every reply carries."""

from importlib.resources import files
from pathlib import PurePath
from typing import Literal

from starlette.responses import Response
from starlette.routing import Route

HEADERS = {
    # Even if a text were ever taken for markup, it could run no script and load nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Windows takes media types from its registry, which often has them wrong.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def _route(name: str, content: bytes) -> Route:
    media_type = _MEDIA_TYPES[PurePath(name).suffix]
    return Route("/" + name.removeprefix("index.html"), lambda _: Response(content, media_type=media_type))


def asset_routes(mode: Literal["join", "link"]) -> list[Route]:
    """A route for each of the page's files. `mode` names the script that starts the page, and so its store."""
    static = (file for file in (files(__package__) / "static").iterdir() if PurePath(file.name).suffix in _MEDIA_TYPES)
    contents = {file.name: file.read_bytes() for file in static}
    contents["index.html"] = contents["index.html"].replace(b"{mode}", mode.encode())
    return [_route(name, content) for name, content in contents.items()]
