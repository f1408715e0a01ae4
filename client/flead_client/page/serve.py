"""The web server of the labelling page: its routes, the check that admits only its annotator, and its start."""

import json
import secrets
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from flead_client.context import Options
from flead_client.events import Listener
from flead_client.page.consent import consent_form
from flead_client.page.folder import LabelFolder, Preferences
from flead_client.page.session import PageSession
from flead_client.state import StateFolder
from flead_common.errors import FleadError, UserError
from flead_common.files import remove_partials, write_file
from flead_common.locks import exclusive, is_held
from flead_common.page.assets import HEADERS, asset_routes
from flead_common.page.items import shown_form
from flead_common.study import records
from flead_common.study.kit import Kit
from flead_common.web import serving, with_headers

HOST = "127.0.0.1"
LARGEST_UPLOAD = 200_000_000
_REFUSAL = "This is not the address of your page, which changes each time. Type 'flead join' to open it.\n"
_OPENER = '<!doctype html><meta http-equiv="refresh" content="0; url={0}"><a href="{0}">Open FLEAD</a>\n'
"""The browser is given this private file and not the address, since other users can read its command line."""


@dataclass(frozen=True)
class PageAddress:
    """The page's secret URL, which keeps out web sites that the annotator visits and other users of the computer."""

    port: int
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    """Carried in the path and not in a cookie, which a browser would also send to every other port of this host."""

    def __str__(self) -> str:
        return f"http://{HOST}:{self.port}/{self.secret}/"

    def admits(self, method: str, path: str, headers: Headers) -> bool:
        """Whether a request has the secret, and comes from the page itself."""
        # A web site can point its own name at 127.0.0.1, but the name shows in Host. Any port will do, for a tunnel.
        host = headers.get("host", "")
        is_ours = host.partition(":")[0] in (HOST, "localhost")
        origins = [f"http://{host}", *[None] * (method in ("GET", "HEAD"))]
        offered = path.removeprefix("/").partition("/")[0].encode("utf-8", "replace")
        return is_ours and headers.get("origin") in origins and secrets.compare_digest(offered, self.secret.encode())


class _Asked(NamedTuple):
    query: Mapping[str, str]
    body: bytes

    def content(self) -> Any:
        return json.loads(self.body)


_Handler = Callable[[PageSession, _Asked], object]
"""Returns a response, or a value to send as JSON. None stands for `PageSession.state()`."""


def _record(session: PageSession, asked: _Asked) -> object:
    content = asked.content()
    return session.store.record(dict(content["changes"]), is_from_a_sheet=bool(content.get("is_from_a_sheet")))


def _image(session: PageSession, asked: _Asked) -> Response:
    data, media_type = session.store.image(asked.query["item"])
    return Response(data, media_type=media_type)


def _model(session: PageSession, _: _Asked) -> Response:
    if not session.model.is_ready:
        raise UserError("The study has no final model at the moment.")
    return StreamingResponse(session.model.zipped(), media_type="application/zip")


_HANDLERS: dict[str, _Handler] = {
    "GET state": lambda session, _: None,
    "GET terms": lambda session, _: consent_form(session.kit) | {"own": shown_form(session.consent.form)},
    "GET sent": lambda session, _: session.sent(),
    "GET items": lambda session, _: session.store.items(),
    "GET answers": lambda session, _: session.store.answers(),
    "GET image": _image,
    "GET differences": lambda session, _: session.store.differences(session.model.guesses()),
    "GET labels.xlsx": lambda session, _: Response(session.store.sheet(), media_type="application/octet-stream"),
    "GET model.zip": _model,
    "POST answers": _record,
    "POST sheet": lambda session, asked: session.store.read_sheet(asked.body, asked.query["name"]),
    "POST preferences": lambda session, asked: session.folder.update(
        preferences=records.load(Preferences, asked.content())
    ),
    "POST consent": lambda session, asked: session.agree(asked.content().get("version", "")),
    "POST finish": lambda session, _: session.finish(),
    "POST build": lambda session, _: session.build_model(),
    "POST shortcut": lambda session, _: session.make_shortcut(),
    "POST leave": lambda session, _: session.leave(),
    "POST quit": lambda session, _: session.is_closing.set(),
}


def _reply(handler: _Handler, session: PageSession, asked: _Asked) -> Response:
    try:
        with session.lock:
            reply = handler(session, asked) or session.state()
    except FleadError as error:
        return PlainTextResponse(str(error).encode("utf-8", "replace"), 400)
    except OSError as error:
        text = f"That was not saved, because your computer says: {error.strerror or error}. Mend that, and try again."
        return PlainTextResponse(text, 500)
    except (ValueError, TypeError, KeyError, AttributeError):
        return PlainTextResponse("The request was not understood. Reload the page.", 400)
    return reply if isinstance(reply, Response) else Response(json.dumps(reply), media_type="application/json")


def _route(name: str, handler: _Handler, session: PageSession) -> Route:
    async def endpoint(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_UPLOAD:
                return PlainTextResponse(f"The file is over the limit of {LARGEST_UPLOAD // 10**6} MB.", 413)
        return await run_in_threadpool(_reply, handler, session, _Asked(request.query_params, bytes(body)))

    method, path = name.split()
    return Route(f"/{path}", endpoint, methods=[method])


def application(session: PageSession, address: PageAddress) -> ASGIApp:
    """The page's files and the requests of `session`, for whoever knows `address`."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        is_admitted = address.admits(scope["method"], scope["path"], Headers(scope=scope))
        await (app if is_admitted else PlainTextResponse(_REFUSAL, 403))(scope, receive, send)

    routes = [*asset_routes("join"), *(_route(name, handler, session) for name, handler in _HANDLERS.items())]
    app = Starlette(routes=[Mount(f"/{address.secret}", routes=routes)])
    return with_headers(guard, HEADERS)


def running_page(folder: LabelFolder) -> str | None:
    """The page's URL if another process is serving it, else None."""
    return folder.address.read_text() if folder.address.exists() and is_held(folder.lock) else None


def _listen_on(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UserError(f"--port: cannot listen on {port}: {reason}. Leave it out, and a free one is chosen.") from None


@contextmanager
def open_page(
    kit: Kit, options: Options, listen: Listener, port: int = 0, flags: dict[str, str] | None = None
) -> Iterator[tuple[PageAddress, PageSession]]:
    """Serve the page for the duration of the block. The command-line `flags` are saved for the next run."""
    folder = LabelFolder.beside(StateFolder(kit, options.state_dir).path)
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    refusal = "Your page is just starting in another window. Use that one."
    with exclusive(folder.lock, refusal), _listen_on(port) as listening:
        address = PageAddress(listening.getsockname()[1])
        write_file(folder.address, str(address).encode(), private=True)
        write_file(folder.opener, _OPENER.format(address).encode(), private=True)
        remove_partials(folder.path)
        kit.write(folder.kit)
        folder.update(flags=flags or {})
        session = PageSession(kit, options, listen)
        try:
            session.begin()
            with serving(listening, application(session, address)):
                yield address, session
        finally:
            session.end()
            folder.address.unlink()
            folder.opener.unlink()
    if session.departure and session.departure.farewell:
        folder.clear(is_withdrawn=session.departure.farewell.is_withdrawn)
