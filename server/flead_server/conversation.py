"""What the server says to one admitted client, and what it makes of the client's frames."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from flead_common.assembly import Assembly
from flead_common.envelope import Envelope
from flead_common.frames import ClientFrame, Fetch, Notice, Piece, Receipt, ServerFrame, Welcome
from flead_common.protocol import REJECTIONS, Malformed, Outcome, Refusal, Refused, State
from flead_server.admission import Caller, Gate
from flead_server.events import Events, Kind
from flead_server.mail import MailGrid
from flead_server.stage import Stage
from flead_server.withdrawal.desk import Desk

_CHECK_ADMISSION_EVERY = 1.0
_ASKING = (State.TRAINING, State.PAUSED, State.SCORING)


@dataclass(frozen=True)
class Study:
    """What every conversation shares."""

    grid: MailGrid
    gate: Gate
    stage: Stage
    events: Events
    rounds: int
    recipe: str
    desk: Desk | None = None
    """Without one, no request to leave is taken."""


class Conversation:
    def __init__(self, study: Study, caller: Caller, node: int, send: Callable[[ServerFrame], Awaitable[None]]) -> None:
        self._study, self._caller, self._node, self._send = study, caller, node, send
        self._sending = asyncio.Lock()
        self._fetched = ("", 0.0)
        self._answered = ""
        self._upload: Assembly | None = None
        self.news = asyncio.Event()
        """Set when the client may need a new notice."""

    async def hold(self, frames: AsyncIterator[ClientFrame]) -> None:
        """Returns when the client hangs up. Raises `Refused` or `Malformed` where the server must."""
        await self._say(Welcome(time.time()))
        tasks = [asyncio.ensure_future(work) for work in (self._listen(frames), self._keep_informed(), self._guard())]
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
            await asyncio.sleep(_CHECK_ADMISSION_EVERY)
            self._study.gate.annotator(self._caller)

    def _notice(self) -> Notice:
        study = self._study
        while True:
            state, completed = position = study.stage.position
            message = study.grid.waiting_for(self._node) if state in _ASKING else None
            # The round loop runs on another thread, and a notice must not pair one round with the next one's message.
            if study.stage.position == position:
                asked = "" if message is None else message.metadata.message_id
                return Notice(state, completed, study.rounds, asked, study.recipe)

    async def _keep_informed(self) -> None:
        told = None
        while True:
            self.news.clear()
            if (notice := self._notice()) != told:
                await self._say(told := notice)
            await self.news.wait()

    async def _listen(self, frames: AsyncIterator[ClientFrame]) -> None:
        try:
            async for frame in frames:
                if isinstance(frame, Fetch):
                    await self._hand_over(frame.message_id)
                elif isinstance(frame, Piece):
                    await self._take(frame)
                else:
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
        message = study.grid.waiting_for(self._node)
        if message is not None and message.metadata.message_id == key:
            envelope = Envelope(message)
            pieces = envelope.pieces()
            # The round may close meanwhile, and its checkpoint may then be pruned.
            while not study.grid.turned_away(self._node, key):
                offset, data = await asyncio.to_thread(next, pieces)
                await self._say(Piece(key, envelope.size, offset, data))
                study.events.emit(Kind.SENT, bytes=len(data))
                if offset + len(data) == envelope.size:
                    self._fetched = (key, time.monotonic())
                    return
        await self._say(Receipt(key, study.grid.turned_away(self._node, key) or Outcome.LATE))
        self.news.set()
        study.gate.charge(self._caller)

    async def _take(self, piece: Piece) -> None:
        grid, key = self._study.grid, piece.message_id
        self._study.events.emit(Kind.RECEIVED, bytes=len(piece.data))
        if piece.offset == 0:
            if self._upload:
                self._drop_upload()
                self._study.gate.charge(self._caller)
            if outcome := grid.turned_away(self._node, key):
                return await self._acknowledge(key, outcome)
            if piece.size > grid.largest_answer(self._node):
                return await self._deliver(key, Outcome.TOO_LARGE)
            self._upload = Assembly(grid.spool.path, piece.size)
        # With no upload under way, this is the rest of one that was turned away.
        if self._upload and self._upload.add(piece.offset, piece.data):
            await self._deliver(key, await asyncio.to_thread(self._upload.finish, durable=True))
            self._drop_upload()
        return None

    def _drop_upload(self) -> None:
        if self._upload:
            self._upload.discard()
            self._upload = None

    async def _deliver(self, key: str, envelope: Path | Outcome) -> None:
        study = self._study
        study.gate.annotator(self._caller)
        seconds = time.monotonic() - self._fetched[1] if self._fetched[0] == key else None
        outcome = await asyncio.to_thread(study.grid.deliver, self._node, key, envelope)
        await self._acknowledge(key, outcome, seconds)

    async def _acknowledge(self, key: str, outcome: Outcome, seconds: float | None = None) -> None:
        """Tell the operator and the client what an answer came to."""
        events, name = self._study.events, self._caller.name
        was_unasked = outcome in (Outcome.LATE, Outcome.DUPLICATE)
        if was_unasked or outcome in REJECTIONS:
            text = f"Dropped the answer of {name}: {outcome.meaning}."
            events.emit(Kind.REJECTED, text, annotator=name, reason=outcome.value)
        else:
            text = f"{name} {outcome.meaning}."
            events.emit(Kind.ANSWERED, text, annotator=name, outcome=outcome.value, seconds=seconds)
        await self._say(Receipt(key, outcome))
        self.news.set()
        is_repeat, self._answered = self._answered == key, key
        if was_unasked or (is_repeat and not outcome.is_final):
            self._study.gate.charge(self._caller)
