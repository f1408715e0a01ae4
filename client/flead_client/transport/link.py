"""One call to Flower's gRPC service, under mutual TLS. Every byte that the client sends goes through `Link.send`."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import grpc

from flead_client.transport.proxy import proxy_for
from flead_common.errors import UserError
from flead_common.protocol.codes import GRPC_OPTIONS, REFUSAL_MARK, WIRE_VERSION, Malformed, Refusal, Refused
from flead_common.protocol.frames import (
    METHOD,
    SERVICE,
    Call,
    ClientFrame,
    Hello,
    Leave,
    Ping,
    ServerFrame,
    decode_from_server,
    encode_for_server,
)
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit

GLANCE = 0.2
"""Seconds between checks for a closed link while a queue is full. On Windows, waking up also lets Ctrl-C in."""


class Dropped(Exception):
    """The connection is gone, or never came about."""


class ShutOut(UserError):
    """The server refuses this kit, and trying again cannot help."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.meaning)
        self.refusal = refusal


def hello(kit: Kit, key: str = "", shut_out: str = "") -> Hello:
    return Hello(WIRE_VERSION, kit.terms.study, kit.terms.fingerprint, key, shut_out)


def _ending(error: Any) -> Exception:
    details = error.details() or ""
    if not details.startswith(REFUSAL_MARK):
        return Dropped()
    known = next((refusal for refusal in Refusal if REFUSAL_MARK + refusal == details), None)
    if known is None and error.code() != grpc.StatusCode.PERMISSION_DENIED:
        return Dropped()
    return Refused(known or Refusal.INCOMPATIBLE)


class Link:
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
        message = encode_for_server(frame)
        while not self.is_closed:
            with suppress(queue.Full):
                return self._outgoing.put(message, timeout=GLANCE)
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
        self._closed.set()
        # Wakes the thread that sends. With a full queue, it is awake already.
        with suppress(queue.Full):
            self._outgoing.put_nowait(None)
        self._channel.close()
