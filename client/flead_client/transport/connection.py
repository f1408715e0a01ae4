"""Staying connected. A thread keeps the link up while the main one trains, and reconnects with back-off."""

import queue
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from flwr.app import Message

from flead_client.events import Connected, Listener, Offline, Progress
from flead_client.state import PATIENCE, StateFolder
from flead_client.transport.link import POLL_INTERVAL, Dropped, Link, ShutOut, hello
from flead_client.transport.probe import why_unreachable
from flead_client.transport.retry import RetryLoop
from flead_common.errors import FleadError, UserError
from flead_common.files import write_file
from flead_common.protocol.codes import Malformed, Outcome, Refusal, Refused
from flead_common.protocol.envelope import Assembly, Envelope, MemoryAssembly, open_envelope
from flead_common.protocol.frames import Fetch, Notice, Piece, Receipt
from flead_common.protocol.revocation_digests import WITHDRAWN, digest_of, join_digests
from flead_common.study.addresses import Address
from flead_common.study.certificates import fingerprint
from flead_common.study.kit import Kit
from flead_common.study.schema import spell_duration
from flead_common.weights import SMALL

_RECHECK_EVERY = 1.0
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 15.0
_FIRST_PIECE = 2**12
"""Bytes in an upload's first piece. Small, since the server reads it at once; the rest waits for a transfer slot."""


@dataclass
class Line:
    """A link that the server has accepted. It carries one request at a time, and any may raise `Dropped`."""

    link: Link
    notice: Notice
    _replies: queue.Queue[Piece | Receipt] = field(default_factory=lambda: queue.Queue(maxsize=4))
    _expected: str | None = None

    def pass_on(self, frame: Piece | Receipt) -> None:
        """Hand a frame from the connection's thread to the request that awaits it. Any other is dropped."""
        while self._expected == frame.message_id and not self.link.is_closed:
            with suppress(queue.Full):
                self._replies.put(frame, timeout=POLL_INTERVAL)
                break

    @contextmanager
    def _request(self, key: str) -> Iterator[None]:
        self._expected = key
        try:
            yield
        except Malformed:
            self.link.close()
            raise Dropped from None
        finally:
            self._expected = None

    def _reply(self) -> Piece | Receipt:
        while not (self.link.is_closed and self._replies.empty()):
            with suppress(queue.Empty):
                return self._replies.get(timeout=_RECHECK_EVERY)
        raise Dropped

    def fetch(self, key: str, path: Path, limit: int, listen: Listener) -> Message | None:
        """Download a message and verify it. A large one goes to `path`. None if it no longer awaits an answer."""
        with self._request(key):
            self.link.send(Fetch(key))
            piece = self._reply()
            if isinstance(piece, Receipt):
                return None
            if piece.size > limit:
                raise UserError("The server sends more than the kit's model could need. Tell the operator.")
            if piece.size <= SMALL:
                held = MemoryAssembly(piece.size)
                return open_envelope(held.finish(), check=False) if self._fill(held, piece, listen) else None
            assembly = Assembly(path.parent, piece.size)
            try:
                is_whole = self._fill(assembly, piece, listen)
                return open_envelope(assembly.finish(durable=False).replace(path), check=False) if is_whole else None
            finally:
                assembly.discard()

    def _fill(self, assembly: Assembly | MemoryAssembly, piece: Piece, listen: Listener) -> bool:
        while not assembly.add(piece.offset, piece.data):
            listen(Progress("Receiving the shared model", piece.offset, piece.size))
            if isinstance(following := self._reply(), Receipt):
                return False
            piece = following
        if not assembly.is_intact:
            raise Malformed("the message is damaged")
        return True

    def answer(self, key: str, envelope: Envelope, listen: Listener) -> Outcome:
        """Upload the reply to the message `key`, and return the server's verdict."""
        with self._request(key):
            for offset, data in envelope.pieces():
                if not self._replies.empty():
                    break
                listen(Progress("Sending", offset, envelope.size))
                if offset == 0 and len(data) > _FIRST_PIECE:
                    self.link.send(Piece(key, envelope.size, 0, data[:_FIRST_PIECE]))
                    self.link.send(Piece(key, envelope.size, _FIRST_PIECE, memoryview(data)[_FIRST_PIECE:]))
                else:
                    self.link.send(Piece(key, envelope.size, offset, data))
            receipt = self._reply()
            if not isinstance(receipt, Receipt):
                raise Malformed("a piece in place of a receipt")
            return receipt.outcome


class RevocationCache:
    """Cached hashes of revoked certificates. The client sends them on connecting, so a server can detect a rollback."""

    def __init__(self, state: StateFolder) -> None:
        self._path, self.digests = state.path / "shut-out-v1.txt", ""
        with suppress(OSError, ValueError):
            self.digests = _well_formed(self._path.read_text(encoding="ascii"))

    def add(self, digests: str) -> None:
        """Cache further `digests`, which spaces separate."""
        if (known := _well_formed(f"{self.digests} {digests}")) != self.digests:
            self.digests = known
            with suppress(OSError):
                write_file(self._path, known.encode())


def _well_formed(digests: str) -> str:
    return join_digests(each for each in digests.split() if len(each) == 9 and each.isascii())


class Connection:
    """Keeps a `line` to the server open for the duration of a `with` block.

    Args:
        kit: The client's kit.
        state: Its state folder, which says how near its end the study is.
        address: The server's address.
        listen: Hears when the client connects, or cannot.
        give_up_after: The most seconds to try an unreachable server. Near the study's end, `PATIENCE` shortens it.
        key: The client's public key for secure sums. Empty in a plain study.
    """

    def __init__(
        self, kit: Kit, state: StateFolder, address: Address, listen: Listener, give_up_after: float, key: str
    ) -> None:
        self._kit, self._state, self._address, self._listen = kit, state, address, listen
        self._give_up_after, self._key, self._revocations = give_up_after, key, RevocationCache(state)
        self.line: Line | None = None
        self.failure: BaseException | None = None
        """Set when trying again cannot help."""
        self.news = threading.Event()
        self._trouble = ""
        """Why the client is not connected, as last told to the annotator."""
        self._link: Link | None = None
        self._loop = RetryLoop(self._attempt, "connection")
        self._pause, self._lost_at = _FIRST_PAUSE, time.monotonic()

    def __enter__(self) -> None:
        self._loop.start()

    def __exit__(self, *_: object) -> None:
        self._loop.stop()
        if self._link:
            self._link.close()
        self._loop.join(1.0)

    @property
    def _patience(self) -> float:
        return min(self._give_up_after, PATIENCE[self._state.standing])

    def _attempt(self) -> float:
        """Connect once, tell the annotator of any new trouble, and return the back-off before the next try."""
        try:
            if not (trouble := self._hold_link()):
                self._pause = _FIRST_PAUSE
            elif trouble != self._trouble and not self._loop.is_stopped:
                self._trouble, patience = trouble, spell_duration(self._patience)
                self._listen(Offline(f"{trouble} FLEAD keeps trying for up to {patience}; none of your work is lost."))
        except Exception as error:
            self.failure = error
            self.news.set()
            self._loop.stop()
        pause, self._pause = self._pause, min(1.5 * self._pause, _LONGEST_PAUSE)
        return pause * random.uniform(0.7, 1.0)

    def _hold_link(self) -> str:
        """Hold one link until it ends. Returns why it failed, or "" if it was merely cut.

        Raises UserError if trying again cannot help.
        """
        self._link = Link(self._kit, self._address, hello(self._kit, self._key, self._revocations.digests))
        try:
            self._receive(self._link)
        except Refused as error:
            if error.refusal == Refusal.WITHDRAWN:
                self._revocations.add(digest_of(WITHDRAWN, fingerprint(self._kit.own_certificate)))
            if not error.refusal.can_heal:
                raise ShutOut(error.refusal) from None
            return error.refusal.meaning
        except Dropped:
            if self.line or self._loop.is_stopped:
                return ""
        finally:
            if self.line:
                self._lost_at, self.line = time.monotonic(), None
            self._link.close()
        if not (cause := why_unreachable(self._kit, self._address)).can_heal:
            raise UserError(cause.text)
        return cause.text

    def _receive(self, link: Link) -> None:
        """Pass on the server's frames. Its first notice shows that it has accepted the link."""
        for frame in link.frames():
            if isinstance(frame, Notice):
                self._revocations.add(frame.shut_out)
                if self.line is None:
                    self._listen(Connected(f"Connected to {self._address}."))
                    self.line, self._trouble = Line(link, frame), ""
                self.line.notice = frame
                self.news.set()
            elif isinstance(frame, Piece | Receipt) and self.line:
                self.line.pass_on(frame)

    def wait_for_news(self) -> None:
        """Wait for a notice or a failure, but a second at most, so that the caller rechecks its labels and clock."""
        self.news.wait(_RECHECK_EVERY)
        self.news.clear()

    def check(self) -> None:
        """Raise the connection's `failure`, or `GaveUp` if the server has been unreachable for too long."""
        if self.failure:
            raise self.failure
        if self.line is None and time.monotonic() - self._lost_at > self._patience:
            raise GaveUp(f"Gave up on {self._address}. {self._trouble} Run the same command again to go on.")


class GaveUp(FleadError):
    """The server has been out of reach for too long."""
