"""One call to Flower's gRPC service, under mutual TLS. Every byte that the client sends goes through `Link.send`."""

import queue
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import grpc

from flead_client.transport.probe import why_unreachable
from flead_client.transport.proxy import proxy_for
from flead_common.errors import FleadError, UserError
from flead_common.protocol.codes import GRPC_OPTIONS, REFUSAL_MARK, WIRE_VERSION, Malformed, Refusal, Refused
from flead_common.protocol.frames import (
    METHOD,
    SERVICE,
    Call,
    ClientFrame,
    Hello,
    Leave,
    Piece,
    Ping,
    ServerFrame,
    decode_from_server,
    encode_for_server,
)
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit

POLL_INTERVAL = 0.2
"""Seconds between checks for a closed link while a queue is full. On Windows, waking up also lets Ctrl-C in."""
_LARGEST_REPLY = 2**26
_REPLY_WITHIN = 300.0


class Dropped(Exception):
    """The connection is gone, or never came about."""


class Unanswered(FleadError):
    """A call failed, and may work later. The message says why it failed."""


class ShutOut(UserError):
    """The server refuses this kit, and trying again cannot help."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.meaning)
        self.refusal = refusal


def hello(kit: Kit, key: str = "", shut_out: str = "") -> Hello:
    """A session's first frame, with the client's public `key` and the revocation digests that it knows."""
    return Hello(WIRE_VERSION, kit.terms.study, kit.terms.fingerprint, key, shut_out, kit.agreed_to)


def _ending(error: Any) -> Exception:
    details = error.details() or ""
    if not details.startswith(REFUSAL_MARK):
        return Dropped()
    known = next((refusal for refusal in Refusal if REFUSAL_MARK + refusal == details), None)
    if known is None and error.code() != grpc.StatusCode.PERMISSION_DENIED:
        return Dropped()
    return Refused(known or Refusal.INCOMPATIBLE)


class Link:
    """A stream of frames to the server at `address`. The first is `opening`, by default a plain `Hello`."""

    def __init__(self, kit: Kit, address: Address, opening: Hello | Call | Leave | None = None) -> None:
        proxy = proxy_for(address)
        options = [
            *GRPC_OPTIONS,
            # Otherwise a new channel inherits the last one's back-off, on top of ours.
            ("grpc.use_local_subchannel_pool", 1),
            # A retry would keep a copy of all that is sent.
            ("grpc.enable_retries", 0),
            ("grpc.http_proxy", proxy.url) if proxy else ("grpc.enable_http_proxy", 0),
        ]
        credentials = grpc.ssl_channel_credentials(kit.authority.encode(), kit.key.encode(), kit.certificate.encode())
        self._channel = grpc.secure_channel(f"dns:///{address}", credentials, options)
        self._outgoing: queue.Queue[bytes | None] = queue.Queue(maxsize=2)
        self._closed = threading.Event()
        self.send(opening or hello(kit))
        join: Any = self._channel.stream_stream(f"/{SERVICE}/{METHOD}")
        self._call: Iterator[bytes] = join(self._requests())

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def _requests(self) -> Iterator[bytes]:
        while not self.is_closed and (message := self._outgoing.get()) is not None:
            yield message

    def send(self, frame: ClientFrame) -> None:
        """Queue `frame`, and wait while the queue is full. Raises `Dropped` if the link closes."""
        message = encode_for_server(frame)
        while not self.is_closed:
            with suppress(queue.Full):
                return self._outgoing.put(message, timeout=POLL_INTERVAL)
        raise Dropped

    def frames(self) -> Iterator[ServerFrame]:
        """Yield the server's frames, and answer its pings. Ends only by raising `Refused` or `Dropped`."""
        try:
            for message in self._call:
                if not isinstance(frame := decode_from_server(message), Ping):
                    yield frame
                elif self._outgoing.empty():
                    self.send(frame)
        except grpc.RpcError as error:
            raise _ending(error) from None
        except Malformed:
            raise Refused(Refusal.BAD_FRAME) from None
        raise Dropped

    def close(self) -> None:
        """End the call. Any thread may, and more than once."""
        self._closed.set()
        # Wakes the thread that sends. With a full queue, it is awake already.
        with suppress(queue.Full):
            self._outgoing.put_nowait(None)
        self._channel.close()


@contextmanager
def short_link(kit: Kit, address: Address, opening: Hello | Call | Leave, timeout: float) -> Iterator[Link]:
    """A link for one request and its reply, closed after `timeout` seconds. Raises `Unanswered` or `ShutOut`."""
    with closing(Link(kit, address, opening)) as link:
        timer = threading.Timer(timeout, link.close)
        timer.daemon = True
        timer.start()
        try:
            yield link
        except Refused as refused:
            refusal = refused.refusal
            raise (Unanswered(refusal.meaning) if refusal.can_heal else ShutOut(refusal)) from None
        except Dropped:
            raise Unanswered(why_unreachable(kit, address).text) from None
        finally:
            timer.cancel()


def call(kit: Kit, address: Address, name: str, request: bytes) -> bytes:
    """Make the call `name`, whose `request` must fit in one piece, and return the reply. Raises as `short_link`."""
    reply, opening = bytearray(), Call(WIRE_VERSION, kit.terms.study, kit.terms.fingerprint, name, kit.agreed_to)
    with short_link(kit, address, opening, _REPLY_WITHIN) as link:
        link.send(Piece("", len(request), 0, request))
        for piece in link.frames():
            if not (isinstance(piece, Piece) and piece.offset + len(piece.data) <= piece.size <= _LARGEST_REPLY):
                raise Unanswered("The server's reply could not be read. Tell the operator.")
            reply += piece.data
            if len(reply) >= piece.size:
                break
    return bytes(reply)
