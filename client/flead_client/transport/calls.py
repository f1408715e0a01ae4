"""A request and its reply, on a connection of their own."""

import threading
from contextlib import closing

from flead_client.transport.link import Dropped, Link, ShutOut
from flead_client.transport.probe import probe
from flead_common.errors import FleadError
from flead_common.protocol.codes import WIRE_VERSION, Refused
from flead_common.protocol.frames import Call, Piece
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit

LARGEST_REPLY = 2**26
_ANSWER_WITHIN = 300.0


class Unanswered(FleadError):
    """A call failed, and may work later. The message says why it failed."""


def call(kit: Kit, address: Address, name: str, request: bytes) -> bytes:
    """Send `request`, which must fit in one piece, and return the reply. Raises `Unanswered` or `ShutOut`."""
    reply = bytearray()
    with closing(Link(kit, address, Call(WIRE_VERSION, kit.terms.study, kit.terms.fingerprint, name))) as link:
        timer = threading.Timer(_ANSWER_WITHIN, link.close)
        timer.daemon = True
        timer.start()
        try:
            link.send(Piece("", len(request), 0, request))
            for piece in link.frames():
                if not (isinstance(piece, Piece) and piece.offset + len(piece.data) <= piece.size <= LARGEST_REPLY):
                    raise Unanswered("The server's reply could not be read. Tell the operator.")
                reply += piece.data
                if len(reply) >= piece.size:
                    break
        except Refused as refused:
            raise (Unanswered(str(refused)) if refused.refusal.can_heal else ShutOut(refused.refusal)) from None
        except Dropped:
            *_, last = probe(kit, address)
            raise Unanswered("The server does not accept the connection." if last.ok else last.text) from None
        finally:
            timer.cancel()
    return bytes(reply)
