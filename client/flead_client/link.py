"""One call to Flower's gRPC service, under mutual TLS. Every byte that the client sends goes through `Link.send`."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import grpc

from flead_client.proxy import proxy_for
from flead_common.addresses import Address
from flead_common.frames import ClientFrame, Hello, Leave, ServerFrame
from flead_common.kit import Kit
from flead_common.protocol import GRPC_OPTIONS, REFUSAL_MARK, WIRE_VERSION, Malformed, Refusal, Refused
from flead_common.wire import METHOD, SERVICE, decode_from_server, encode_for_server

GLANCE = 0.2
"""How often a wait for room in a queue looks whether the link has closed. On Windows, that also lets Ctrl-C in."""


class Dropped(Exception):
    """The connection is gone, or never came about."""


def _ending(error: Any) -> Exception:
    details = error.details() or ""
    if not details.startswith(REFUSAL_MARK):
        return Dropped()
    known = next((refusal for refusal in Refusal if REFUSAL_MARK + refusal == details), None)
    if known is None and error.code() != grpc.StatusCode.PERMISSION_DENIED:
        return Dropped()
    return Refused(known or Refusal.INCOMPATIBLE)


class Link:
    def __init__(self, kit: Kit, address: Address, opening: Leave | None = None) -> None:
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
        self.send(opening or Hello(WIRE_VERSION, kit.terms.study, kit.terms.fingerprint))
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
        """Ends only by raising `Refused` or `Dropped`."""
        try:
            for message in self._call:
                yield decode_from_server(message)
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
