"""What the server says to one admitted client, and what it makes of the client's frames."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from flead_common.protocol.assembly import Assembly
from flead_common.protocol.frames import ClientFrame, Fetch, Notice, Piece, Ping, Receipt, ServerFrame, Welcome
from flead_common.protocol.words import REJECTIONS, Malformed, Outcome, Refusal, Refused, State
from flead_server.events import Events, Kind
from flead_server.stage import Stage
from flead_server.transport.admission import Caller, Gate
from flead_server.transport.calls import Handler, Send
from flead_server.transport.outbox import Outbox
from flead_server.transport.transfer_slots import TransferSlots
from flead_server.withdrawal.queue import WithdrawalQueue

_CHECK_EXPIRY_EVERY = 60.0
"""Besides at the time itself, since the clock may be set."""
_PING_EVERY = 20.0
_ASKING = (State.TRAINING, State.PAUSED, State.SCORING)


@dataclass(frozen=True)
class Services:
    """What every conversation shares."""

    grid: Outbox
    gate: Gate
    stage: Stage
    events: Events
    rounds: int
    recipe: str
    withdrawals: WithdrawalQueue | None = None
    """Without one, no request to leave is taken."""
    handlers: Mapping[str, Handler] = field(default_factory=dict)
    slots: TransferSlots = field(default_factory=TransferSlots)


class Conversation:
    def __init__(self, study: Services, caller: Caller, node: int, send: Send, revision: int) -> None:
        self._study, self._caller, self._node, self._send = study, caller, node, send
        self._revision, self._acted_at = revision, study.grid.stir()
        self._sending = asyncio.Lock()
        self._fetched = ("", 0.0)
        self._answered = ""
        self._upload: Assembly | None = None
        self.news = asyncio.Event()
        """Set when the client may need a new notice."""
        self.doubt = asyncio.Event()
        """Set when the roster has changed."""

    async def hold(self, frames: AsyncIterator[ClientFrame]) -> None:
        """Returns when the client hangs up. Raises `Refused` or `Malformed` where the server must."""
        await self._say(Welcome(time.time()))
        duties = [self._listen(frames), self._keep_informed(), self._guard()]
        tasks = list(map(asyncio.ensure_future, [*duties, self._ping()] if self._revision > 1 else duties))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _say(self, frame: ServerFrame) -> None:
        async with self._sending:
            await self._send(frame)

    async def _guard(self) -> None:
        """A task of its own that never writes, so that a client cannot outlast its revocation by ceasing to read."""
        while True:
            self.doubt.clear()
            expires = self._study.gate.annotator(self._caller).certificates[self._caller.certificate]
            with suppress(TimeoutError):
                async with asyncio.timeout(min(expires - time.time(), _CHECK_EXPIRY_EVERY)):
                    await self.doubt.wait()

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(_PING_EVERY)
            await self._say(Ping())

    def _notice(self) -> Notice:
        study = self._study
        while True:
            state, completed = position = study.stage.position
            message = study.grid.waiting_for(self._node) if state in _ASKING else None
            # The round loop runs on another thread, and a notice must not pair one round with the next one's message.
            if study.stage.position == position:
                asked = "" if message is None else message.metadata.message_id
                notice = Notice(state, completed, study.rounds, asked, study.recipe, shut_out=study.gate.undone.marks)
                return study.grid.outlook.told_to(self._caller.name, self._acted_at, notice)

    async def _keep_informed(self) -> None:
        told = None
        while True:
            self.news.clear()
            if (notice := self._notice()) != told:
                await self._say(told := notice)
            await self.news.wait()

    async def _listen(self, frames: AsyncIterator[ClientFrame]) -> None:
        try:
            while True:
                # Until the server asks for the next piece, the client's side has to hold it.
                async with self._study.slots.one() if self._upload else nullcontext():
                    frame = await anext(frames, None)
                if frame is None:
                    return
                self._study.stage.heard(self._caller.name)
                if isinstance(frame, Fetch):
                    await self._hand_over(frame.message_id)
                elif isinstance(frame, Piece):
                    key, is_whole = frame.message_id, await self._take(frame)
                    # It would stay in memory while the answer waits for the disk, and for as long as the client idles.
                    del frame
                    if is_whole and self._upload:
                        await self._deliver(key, self._upload)
                        self._drop_upload()
                elif not isinstance(frame, Ping):
                    raise Malformed("a second hello")
        except OSError as error:
            self._study.events.warn(f"The study's disk failed ({error.strerror}). Clients keep their work and retry.")
            raise Refused(Refusal.CANNOT_STORE) from None
        finally:
            self._drop_upload()

    async def _hand_over(self, key: str) -> None:
        study = self._study
        study.gate.annotator(self._caller)
        if self._fetched[0] == key:
            study.gate.charge(self._caller)
        if envelope := study.grid.envelope_for(self._node, key):
            pieces = envelope.pieces()
            # The round may close meanwhile, and its checkpoint may then be pruned.
            while not study.grid.turned_away(self._node, key):
                if await self._send_piece(key, envelope.size, pieces):
                    self._fetched = (key, time.monotonic())
                    return
        await self._say(Receipt(key, study.grid.turned_away(self._node, key) or Outcome.LATE))
        self.news.set()
        study.gate.charge(self._caller)

    async def _send_piece(self, key: str, size: int, pieces: Iterator[tuple[int, bytes | memoryview]]) -> bool:
        """Whether it was the last."""
        async with self._study.slots.one():
            if self._study.grid.turned_away(self._node, key):
                return False
            offset, data = next(pieces)
            await self._say(Piece(key, size, offset, data))
        self._study.events.emit(Kind.SENT, bytes=len(data))
        return offset + len(data) == size

    async def _take(self, piece: Piece) -> bool:
        """Whether the upload is now whole."""
        grid, key = self._study.grid, piece.message_id
        self._study.events.emit(Kind.RECEIVED, bytes=len(piece.data))
        if piece.offset == 0:
            if self._upload:
                self._drop_upload()
                self._study.gate.charge(self._caller)
            if outcome := grid.turned_away(self._node, key):
                await self._acknowledge(key, outcome)
            elif piece.size > grid.largest_answer(self._node):
                await self._deliver(key, Outcome.TOO_LARGE)
            else:
                self._upload = Assembly(grid.spool.path, piece.size)
        # With no upload under way, this is the rest of one that was turned away.
        return self._upload is not None and self._upload.add(piece.offset, piece.data)

    def _drop_upload(self) -> None:
        if self._upload:
            self._upload.discard()
            self._upload = None

    async def _deliver(self, key: str, upload: Assembly | Outcome) -> None:
        study = self._study
        study.gate.annotator(self._caller)
        seconds = time.monotonic() - self._fetched[1] if self._fetched[0] == key else None

        def store() -> Outcome:
            if isinstance(upload, Outcome):
                return study.grid.deliver(self._node, key, upload)
            envelope = upload.finish(durable=True) if upload.is_intact else Outcome.MALFORMED
            return study.grid.deliver(self._node, key, envelope, is_checked=True)

        # From the moment that its answer is stored, a client must wait for what the round loop makes of it.
        self._acted_at = math.inf
        outcome = await asyncio.to_thread(store)
        self._acted_at = study.grid.stir()
        await self._acknowledge(key, outcome, seconds)

    async def _acknowledge(self, key: str, outcome: Outcome, seconds: float | None = None) -> None:
        """Tell the operator and the client what an answer came to."""
        events, name = self._study.events, self._caller.name
        was_unasked = outcome in (Outcome.LATE, Outcome.DUPLICATE)
        if was_unasked or outcome in REJECTIONS:
            text = f"Dropped the answer of {name}: {outcome.meaning}."
            events.emit(Kind.REJECTED, text, annotator=name, reason=outcome.value)
        elif outcome != Outcome.STEP:
            text = f"{name} {outcome.meaning}."
            events.emit(Kind.ANSWERED, text, annotator=name, outcome=outcome.value, seconds=seconds)
        await self._say(Receipt(key, outcome))
        self.news.set()
        is_repeat, self._answered = self._answered == key, key
        if was_unasked or (is_repeat and not outcome.is_final):
            self._study.gate.charge(self._caller)
