"""A web server in a thread, for the operator's live page and the annotators' page."""

import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def listening_socket(host: str, port: int) -> socket.socket:
    """A socket that listens. The host `::` stands for every interface, in IPv4 too."""
    if host != "::":
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    if socket.has_dualstack_ipv6():
        return socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("0.0.0.0", port))


@contextmanager
def serving(port: socket.socket, app: ASGIApp) -> Iterator[None]:
    """Answer on a socket that already listens, until the block ends."""
    # Connections inherit this. Without it, a reply's body waits up to 40 ms for its headers to be acknowledged.
    port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        # Whoever can reach the port could otherwise fill the log with complaints about malformed requests.
        log_config=None,
        log_level="error",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([port],), name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(3)


def with_headers(app: ASGIApp, headers: Mapping[str, str]) -> ASGIApp:
    """`app`, with these headers on every reply."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped
