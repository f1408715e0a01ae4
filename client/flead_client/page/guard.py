"""Keeps the page to its annotator: from web sites that they visit, and from other users of their computer."""

import secrets
from dataclasses import dataclass, field

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
_HEADERS = {
    # Even if a text were ever taken for markup, it could run no script and load nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_REFUSAL = "This is not the address of your page, which changes each time. Type 'flead join' to open it.\n"


@dataclass(frozen=True)
class PageAddress:
    port: int
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    """In the path and not in a cookie, which a browser would also send to every other port of this host."""

    def __str__(self) -> str:
        return f"http://{HOST}:{self.port}/{self.secret}/"

    def admits(self, method: str, path: str, headers: Headers) -> bool:
        # A web site can point its own name at 127.0.0.1, but the name shows in Host. Any port will do, for a tunnel.
        host = headers.get("host", "")
        is_ours = host.partition(":")[0] in (HOST, "localhost")
        origins = [f"http://{host}", *[None] * (method in ("GET", "HEAD"))]
        offered = path.removeprefix("/").partition("/")[0].encode("utf-8", "replace")
        return is_ours and headers.get("origin") in origins and secrets.compare_digest(offered, self.secret.encode())


def guarded(app: ASGIApp, address: PageAddress) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        is_admitted = address.admits(scope["method"], scope["path"], Headers(scope=scope))
        await (app if is_admitted else PlainTextResponse(_REFUSAL, 403))(scope, receive, send_with_headers)

    return guard
