"""What the server says to one admitted client, and what it makes of the client's frames."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache

from flead_common.protocol.codes import REJECTIONS, Malformed, Outcome, Refusal, Refused
from flead_common.protocol.envelope import Assembly
from flead_common.protocol.frames import ClientFrame, Fetch, Notice, Piece, Ping, Receipt, ServerFrame, Welcome
from flead_server.events import Events, Kind
from flead_server.membership.consent import ConsentGate
from flead_server.membership.roster import RosterEntry
from flead_server.server_state import ServerState
from flead_server.transport.admission import Authenticator, Caller
from flead_server.transport.mailbox import Delivery, Mailbox, Presence, Request
from flead_server.withdrawal.erasure import WithdrawalQueue

TRANSFER_SLOTS = 16
_SLOT_EXPIRES_AFTER = 5.0
_CHECK_EXPIRY_EVERY = 60.0
"""Seconds between checks of a certificate's expiry, besides at the expiry itself, since the clock may be reset."""
_PING_EVERY = 20.0
Handler = Callable[[str, bytes], bytes]
"""Maps an annotator's name and request to the reply. It may run on any thread, and may raise `UserError`."""
Send = Callable[[ServerFrame], Awaitable[None]]


class TransferSlots:
    """Only a few pieces move at once, so that the server's memory does not grow with a crowd's transfers."""

    def __init__(self, at_once: int = TRANSFER_SLOTS, longest: float = _SLOT_EXPIRES_AFTER) -> None:
        self._free, self._longest = asyncio.Semaphore(at_once), longest

    @asynccontextmanager
    async def one(self) -> AsyncIterator[None]:
        """Hold a slot for one piece. It expires after `longest` seconds, so that a slow link blocks nobody else."""
        await self._free.acquire()
        # Only the first call releases the slot.
        release = cache(self._free.release)
        timer = asyncio.get_running_loop().call_later(self._longest, release)
        try:
            yield
        finally:
            timer.cancel()
            release()


@dataclass(frozen=True)
class Services:
    """What every conversation shares."""

    mailbox: Mailbox
    authenticator: Authenticator
    consent: ConsentGate
    server_state: ServerState
    events: Events
    withdrawals: WithdrawalQueue
    handlers: Mapping[str, Handler]
    slots: TransferSlots = field(default_factory=TransferSlots)


class Conversation:
    """One client's connection: it is sent notices and the requests that it fetches, and uploads its answers."""

    def __init__(self, services: Services, caller: Caller, node: int, agreed_to: str, send: Send) -> None:
        self._services, self._caller, self.name, self._node, self._send = services, caller, caller.name, node, send
        self._agreed_to, self._is_seen = agreed_to, False
        """Whether the coordinator has taken note of this connection."""
        self._last_notice: Notice | None = None
        self._sending = asyncio.Lock()
        self._fetched = ("", 0.0)
        self._answered = ""
        self._upload: Assembly | None = None
        self.notice_due = asyncio.Event()
        """Set when the client may need a new notice."""
        self.roster_changed = asyncio.Event()
        """Set when the roster or the consent form has changed."""

    async def serve(self, key: str, frames: AsyncIterator[ClientFrame]) -> None:
        """Serve the client until it disconnects. Raises `Refused` or `Malformed` if the server must end the call."""
        await self._send_frame(Welcome(time.time()))
        events = self._services.mailbox.events
        events.put(arrival := Presence(self.name, self._node, True, key, bool(key) and self._caller.is_local))
        duties = [self._read_frames(frames), self._send_notices(), self._end_on_revocation(), self._ping(arrival)]
        tasks = list(map(asyncio.ensure_future, duties))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            events.put(Presence(self.name, self._node, False))
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _send_frame(self, frame: ServerFrame) -> None:
        async with self._sending:
            await self._send(frame)

    def _require_admitted(self) -> RosterEntry:
        annotator = self._services.authenticator.annotator(self._caller)
        self._services.consent.require(annotator, self._agreed_to)
        return annotator

    async def _end_on_revocation(self) -> None:
        """End the connection when its certificate is revoked or expires, or the consent form changes.

        This task never writes, so that a client cannot outlast its revocation by ceasing to read.
        """
        while True:
            self.roster_changed.clear()
            expires = self._require_admitted().certificates[self._caller.certificate]
            with suppress(TimeoutError):
                async with asyncio.timeout(min(expires - time.time(), _CHECK_EXPIRY_EVERY)):
                    await self.roster_changed.wait()

    async def _ping(self, arrival: Presence) -> None:
        await asyncio.wrap_future(arrival.done)
        self._is_seen = True
        self.notice_due.set()
        while True:
            await asyncio.sleep(_PING_EVERY)
            await self._send_frame(Ping())

    async def _send_notice(self) -> None:
        async with self._sending:
            notice = self._services.mailbox.board.notice(self.name, self._node)
            notice = replace(
                notice, is_provisional=not self._is_seen, shut_out=self._services.authenticator.rollback.digests
            )
            if notice != self._last_notice:
                self._last_notice = notice
                await self._send(notice)

    async def _send_notices(self) -> None:
        while True:
            self.notice_due.clear()
            await self._send_notice()
            await self.notice_due.wait()

    def _request(self, key: str) -> Request | Outcome:
        return self._services.mailbox.board.request(self.name, self._node, key)

    async def _read_frames(self, frames: AsyncIterator[ClientFrame]) -> None:
        try:
            while True:
                # Back-pressure: until the server reads the next piece, the client's side has to buffer it.
                async with self._services.slots.one() if self._upload else nullcontext():
                    frame = await anext(frames, None)
                if frame is None:
                    return
                self._services.server_state.heard(self.name)
                if isinstance(frame, Fetch):
                    await self._send_request(frame.message_id)
                elif isinstance(frame, Piece):
                    key, is_whole = frame.message_id, await self._receive_piece(frame)
                    # Otherwise the piece stays in memory while the answer is stored, and while the client idles.
                    del frame
                    if is_whole and self._upload:
                        await self._deliver(key, self._upload)
                        self._drop_upload()
                elif not isinstance(frame, Ping):
                    raise Malformed("a second hello")
        except OSError as error:
            self._services.events.warn(
                f"The study's disk failed ({error.strerror}). Clients keep their work and retry."
            )
            raise Refused(Refusal.CANNOT_STORE) from None
        finally:
            self._drop_upload()

    async def _send_request(self, key: str) -> None:
        services = self._services
        self._require_admitted()
        if self._fetched[0] == key:
            services.authenticator.charge(self._caller)
        if isinstance(request := self._request(key), Request):
            envelope = request.envelope(self._node)
            pieces = envelope.pieces()
            # The round may close meanwhile, and its checkpoint may then be pruned.
            while isinstance(request := self._request(key), Request):
                if await self._send_piece(key, envelope.size, pieces):
                    self._fetched = (key, time.monotonic())
                    return
        await self._send_frame(Receipt(key, request))
        self.notice_due.set()
        services.authenticator.charge(self._caller)

    async def _send_piece(self, key: str, size: int, pieces: Iterator[tuple[int, bytes]]) -> bool:
        """Send the next piece, unless the request has lapsed. Returns whether the last piece has been sent."""
        async with self._services.slots.one():
            if isinstance(self._request(key), Outcome):
                return False
            offset, data = next(pieces)
            await self._send_frame(Piece(key, size, offset, data))
        self._services.events.emit(Kind.SENT, bytes=len(data))
        return offset + len(data) == size

    async def _receive_piece(self, piece: Piece) -> bool:
        """Add a piece to the upload, or begin a new one. Returns whether the upload is now complete."""
        key = piece.message_id
        self._services.events.emit(Kind.RECEIVED, bytes=len(piece.data))
        if piece.offset == 0:
            if self._upload:
                self._drop_upload()
                self._services.authenticator.charge(self._caller)
            if isinstance(request := self._request(key), Outcome):
                await self._acknowledge(key, request)
            elif piece.size > request.largest_answer:
                await self._deliver(key, None)
            else:
                self._upload = Assembly(self._services.mailbox.folder, piece.size)
        # With no upload under way, this is the rest of one that was turned away.
        return self._upload is not None and self._upload.add(piece.offset, piece.data)

    def _drop_upload(self) -> None:
        if self._upload:
            self._upload.discard()
            self._upload = None

    async def _deliver(self, key: str, upload: Assembly | None) -> None:
        """Screen an answer, and wait until the coordinator has stored it. `upload` is None if it was too large."""
        self._require_admitted()
        seconds = time.monotonic() - self._fetched[1] if self._fetched[0] == key else None

        def judged(request: Request) -> Delivery:
            if upload is None or not upload.is_intact:
                return Delivery(self.name, self._node, key, Outcome.MALFORMED if upload else Outcome.TOO_LARGE)
            outcome, reply = request.judge(self._node, path := upload.finish(durable=True), check=False)
            return Delivery(self.name, self._node, key, outcome, path, reply)

        if isinstance(verdict := self._request(key), Request):
            self._services.mailbox.events.put(delivery := await asyncio.to_thread(judged, verdict))
            verdict = await asyncio.wrap_future(delivery.done) or Outcome.LATE
        await self._acknowledge(key, verdict, seconds)

    async def _acknowledge(self, key: str, outcome: Outcome, seconds: float | None = None) -> None:
        """Log an answer's outcome for the operator, and send the client its receipt."""
        events, name = self._services.events, self.name
        was_unasked = outcome in (Outcome.LATE, Outcome.DUPLICATE)
        if was_unasked or outcome in REJECTIONS:
            what = "opening" if "-open-" in key else "final score" if key.startswith("final") else "update"
            events.emit(Kind.REJECTED, outcome.rejection(what, name), annotator=name, reason=outcome.value, answer=what)
        else:
            text = f"{name} {outcome.said(one_visit=key.startswith('sum'))}."
            text = f"{name} helped to check uploads from links." if key.startswith("check") else text
            events.emit(Kind.ANSWERED, text, annotator=name, outcome=outcome.value, seconds=seconds)
        # The notice goes first, so that a client with a receipt knows whether its answer has led to a new request.
        await self._send_notice()
        await self._send_frame(Receipt(key, outcome))
        is_repeat, self._answered = self._answered == key, key
        if was_unasked or (is_repeat and not outcome.is_accepted):
            self._services.authenticator.charge(self._caller)
