"""Flower's gRPC service under mutual TLS. One event loop, on a thread of its own, serves every connection."""

import asyncio
import errno
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.protocol.codes import GRPC_OPTIONS, PIECE, REFUSAL_MARK, Malformed, Refusal, Refused
from flead_common.protocol.frames import (
    METHOD,
    SERVICE,
    Call,
    ClientFrame,
    Farewell,
    Hello,
    Leave,
    Piece,
    ServerFrame,
    Welcome,
    decode_from_client,
    encode_for_client,
)
from flead_common.study.addresses import Address
from flead_common.study.kit import FORM_CALL
from flead_server.membership.authority import pem, read_certificates, read_server_certificate
from flead_server.storage.folder import StudyFolder
from flead_server.transport.admission import Caller
from flead_server.transport.conversation import Conversation, Send, Services

_CHECK_ROSTER_EVERY = 1.0
_HELLO_WITHIN = 30.0
_REQUEST_WITHIN = 120.0
_CALLS_END_WITHIN = 3.0
_OPTIONS = [
    *GRPC_OPTIONS,
    # By default gRPC lets a second server take the same port, and deals the connections out between the two.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    # By default each client may send 4 MB that nobody has asked for. A read that waits still lets a whole piece in.
    ("grpc.http2.bdp_probe", 0),
    # By default each connection keeps a read buffer as large as its largest burst, which is a piece or more.
    ("grpc.experimental.tcp_max_read_buffer_size", 2**16),
    ("grpc.max_concurrent_streams", 2),
    ("grpc.max_connection_idle_ms", 30_000),
    ("grpc.server_handshake_timeout_ms", 30_000),
]


def _credentials(folder: StudyFolder) -> grpc.ServerCredentials:
    """TLS credentials that reload when server.pem changes, so a renewal applies from the next connection on."""

    def read() -> grpc.ServerCertificateConfiguration:
        own, roots = read_server_certificate(folder), read_certificates(folder.certs / "ca.crt")
        pair = (own.key_pem.encode(), pem(own.chain).encode())
        return grpc.ssl_server_certificate_configuration([pair], pem(roots).encode())

    seen = signature(folder.server_pem)

    def read_if_changed() -> Any:
        nonlocal seen
        before, seen = seen, signature(folder.server_pem)
        try:
            return read() if seen != before else None
        except (UserError, OSError):
            return None

    return grpc.dynamic_ssl_server_credentials(read(), read_if_changed, require_client_authentication=True)


def _check_free(address: Address) -> None:
    """Raise `UserError` with the cause if the address cannot be bound.

    gRPC gives no reason when it cannot bind, and is content with any one of a name's addresses.
    """
    host = "0.0.0.0" if address.ip and address.ip.is_unspecified else address.host
    faults: list[OSError] = []
    try:
        targets = socket.getaddrinfo(host, address.port, type=socket.SOCK_STREAM)
    except OSError as error:
        targets, faults = [], [error]
    for family, *_, target in targets:
        try:
            socket.create_server(target, family=family).close()
        except OSError as error:
            faults.append(error)
    taken = [fault for fault in faults if fault.errno == errno.EADDRINUSE]
    if taken or len(faults) >= len(targets):
        cause = str((taken or faults)[0].strerror).partition(" (")[0]
        raise UserError(f"Cannot listen on {address}: {cause}. Change bind or address in study.yaml.")


def _allow_many_files() -> None:
    """Raise the limit on open files, often 256 or 1,024, since each connection and each upload takes one."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS calls its hard limit infinite, and refuses more than 10,240.
        wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class _Frames(AsyncIterator[ClientFrame]):
    """A client's decoded frames. Not a generator, which would keep every idle client's last piece in memory."""

    def __init__(self, context: Any) -> None:
        self._context = context

    async def __anext__(self) -> ClientFrame:
        if not isinstance(raw := await self._context.read(), bytes):
            raise StopAsyncIteration
        return decode_from_client(raw)


class _Service:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._conversations: set[Conversation] = set()

    def announce(self, names: frozenset[str] | None = None) -> None:
        for conversation in self._conversations:
            if names is None or conversation.name in names:
                conversation.notice_due.set()

    async def watch_roster(self, folder: StudyFolder) -> None:
        seen, form_seen = None, None
        while True:
            everyone, form = self._services.authenticator.roster.everyone(), signature(folder.consent_form)
            if everyone is not seen or form != form_seen:
                seen, form_seen = everyone, form
                for conversation in self._conversations:
                    conversation.roster_changed.set()
                self.announce()
            await asyncio.sleep(_CHECK_ROSTER_EVERY)

    async def Join(self, _: object, context: Any) -> None:
        authenticator = self._services.authenticator
        caller = Caller.of(context.auth_context()["x509_pem_cert"][0], unquote(context.peer()))
        try:
            return await self._converse(caller, _Frames(context), context)
        except (Malformed, TimeoutError):
            refusal = Refusal.BAD_FRAME
        except Refused as refused:
            refusal = refused.refusal
        except grpc.aio.BaseError:
            return None
        authenticator.note_refusal(caller, refusal)
        code = grpc.StatusCode.RESOURCE_EXHAUSTED if refusal.can_heal else grpc.StatusCode.PERMISSION_DENIED
        context.set_code(code)
        context.set_details(REFUSAL_MARK + refusal)
        return None

    async def _converse(self, caller: Caller, frames: AsyncIterator[ClientFrame], context: Any) -> None:
        async def send(frame: ServerFrame) -> None:
            await context.write(encode_for_client(frame))

        authenticator = self._services.authenticator
        with authenticator.slot(caller, "opening"):
            async with asyncio.timeout(_HELLO_WITHIN):
                opening = await anext(frames, None)
        if opening is None:
            return
        with authenticator.slot(caller, "call" if isinstance(opening, Call) else "rounds"):
            if isinstance(opening, Hello):
                await self._serve_rounds(caller, opening, frames, send)
            elif isinstance(opening, Call):
                await self._serve_call(caller, opening, frames, send)
            elif isinstance(opening, Leave):
                leaver = authenticator.leaver(caller, opening)
                await send(Farewell(await asyncio.to_thread(self._services.withdrawals.take_request, leaver)))
            else:
                raise Malformed("a conversation starts with hello")

    async def _serve_call(self, caller: Caller, call: Call, frames: AsyncIterator[ClientFrame], send: Send) -> None:
        """Answer one request outside the rounds: for an annotator's assigned texts, say."""
        annotator = self._services.authenticator.member(caller, call)
        if call.name != FORM_CALL:
            self._services.consent.require(annotator, call.agreed_to)
        async with asyncio.timeout(_REQUEST_WITHIN):
            request = await anext(frames, None)
        if call.name not in self._services.handlers or not isinstance(request, Piece):
            raise Malformed("an unknown call")
        try:
            reply = await asyncio.to_thread(self._services.handlers[call.name], caller.name, bytes(request.data))
        except (OSError, UserError) as error:
            self._services.events.warn(f"A request of {caller.name} could not be answered: {error}")
            raise Refused(Refusal.CANNOT_STORE if isinstance(error, OSError) else Refusal.BAD_FRAME) from None
        for offset in range(0, len(reply) or 1, PIECE):
            await send(Piece("", len(reply), offset, reply[offset : offset + PIECE]))

    async def _serve_rounds(self, caller: Caller, hello: Hello, frames: AsyncIterator[ClientFrame], send: Send) -> None:
        annotator = self._services.authenticator.member(caller, hello)
        try:
            self._services.consent.require(annotator, hello.agreed_to)
        except Refused:
            # 'flead check' comes before any agreement, and compares the clocks.
            await send(Welcome(time.time()))
            raise
        with self._services.authenticator.admitted(caller, hello):
            conversation = Conversation(self._services, caller, annotator.node, hello.agreed_to, send)
            self._conversations.add(conversation)
            try:
                await conversation.serve(hello.key, frames)
            finally:
                self._conversations.discard(conversation)


@contextmanager
def listening(folder: StudyFolder, address: Address, services: Services) -> Iterator[None]:
    """Serve clients on `address`, with the certificates in `folder`, until the block ends."""
    _check_free(address)
    _allow_many_files()
    credentials, service = _credentials(folder), _Service(services)
    started: Future[asyncio.AbstractEventLoop] = Future()
    stop = asyncio.Event()

    async def serve() -> None:
        server = grpc.aio.server(options=_OPTIONS)
        handler: Any = grpc.stream_stream_rpc_method_handler(service.Join)
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, {METHOD: handler})])
        try:
            server.add_secure_port(str(address), credentials)
            await server.start()
        except RuntimeError:
            started.set_exception(UserError(f"Cannot listen on {address}. Change bind or address in study.yaml."))
            return
        started.set_result(asyncio.get_running_loop())
        watching = asyncio.create_task(service.watch_roster(folder))
        await stop.wait()
        watching.cancel()
        await server.stop(None)
        # The calls end by themselves now. gRPC prints a traceback for each that the closing loop has to cancel.
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()} | {watching}, timeout=_CALLS_END_WITHIN)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="listener", daemon=True)
    thread.start()
    loop = started.result()
    services.mailbox.announce = partial(loop.call_soon_threadsafe, service.announce)
    try:
        yield
    finally:
        services.mailbox.announce = lambda names: None
        loop.call_soon_threadsafe(stop.set)
        thread.join(10)
