"""Collecting a round: when it opens, who is in it, and when it closes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from flead_common.averaging.mean import Block, mean_block, share_of
from flead_common.messages import Answer, Instruction
from flead_common.protocol import State
from flead_common.schema import spell_duration
from flead_common.settings import Settings
from flead_common.weights import Span
from flead_server.events import Events, Kind
from flead_server.exchange import Exchange
from flead_server.history import Point
from flead_server.mail import MailGrid
from flead_server.patience import once_there_is_room
from flead_server.roster import Roster
from flead_server.spool import OpenRound
from flead_server.stage import Stage
from flead_server.turnout import Turnout
from flead_server.turnout import drawn as drawn

FINAL_WAIT_WHILE_CONNECTED = 600.0
_GLANCE = 0.2
"""How often the roster, the pause mark and the clock are looked at. An answer wakes the loop at once."""
_QUICKEST_ANSWER = 0.001
_QUIET_BEFORE_TELLING = 5.0
_PAUSED = "The study is paused: no round opens or closes until 'flead resume'."


@dataclass(frozen=True)
class Collected:
    """All that the round loop learns of a round."""

    members: tuple[str, ...]
    mean: Callable[[Span], Block]
    point: Point | None
    """The scores of the model that the round started from."""
    opened_at: float


class Collecting(Protocol):
    """The round loop's one seam: plain or secure, over the network or in one process."""

    stage: Stage

    def collect(self, asked: Instruction, not_before: float) -> Collected: ...

    def score(self, asked: Instruction) -> Point | None:
        """The last exchange."""

    def clear(self) -> None:
        """What was collected is in a checkpoint, and may go."""


def some_of(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@dataclass
class Collector:
    settings: Settings
    grid: MailGrid
    roster: Roster
    stage: Stage
    events: Events
    is_paused: Callable[[], bool]
    turnout: Turnout = field(default_factory=Turnout)

    def collect(self, asked: Instruction, not_before: float) -> Collected:
        answers, opened_at = self.gather(asked, not_before)
        self.stage.enter(State.AVERAGING, asked.round - 1)
        updates = {name: answer.weights for name, answer in answers.items() if answer.weights is not None}
        shares = {name: share_of(answers[name].examples, self.settings.weighting) for name in updates}
        point = Point.of(asked.round - 1, {name: answer.sums for name, answer in answers.items()})
        return Collected(tuple(updates), partial(mean_block, updates, shares), point, opened_at)

    def gather(self, asked: Instruction, not_before: float) -> tuple[dict[str, Answer], float]:
        """The round's final answers, and when it opened. Waits for as long as it takes."""
        opened = self.grid.spool.open_round(asked.group) or self._open(asked, not_before)
        exchange = Exchange(self.grid, asked, self.settings.max_update_norm)
        progress, since, is_told = None, 0.0, False
        while True:
            opened = self._gather(exchange, opened, asked.round)
            is_paused = self.is_paused()
            if not is_paused and self._may_close(exchange, opened):
                return exchange.close(), opened.opened_at
            self.stage.enter(State.PAUSED if is_paused else State.TRAINING, asked.round - 1, _PAUSED * is_paused)
            if (now := (len(exchange.awaited), len(exchange.settled))) != progress:
                progress, since, is_told = now, time.monotonic(), False
            elif not (is_told or is_paused) and time.monotonic() - since > _QUIET_BEFORE_TELLING:
                self._tell_who_is_awaited(exchange, asked.round)
                is_told = True
            # A look costs a pass over all the members, so a crowd's answers are taken in several at a time.
            time.sleep(min(_GLANCE, _QUICKEST_ANSWER * max(0, now[0] - 1)))
            self.grid.wait(_GLANCE)

    def clear(self) -> None:
        self.grid.spool.clear()

    def _open(self, asked: Instruction, not_before: float) -> OpenRound:
        while True:
            invited, needed = self.roster.invited(), self.settings.min_annotators
            if self.is_paused():
                state, text = State.PAUSED, _PAUSED
            elif len(invited) < needed:
                state = State.WAITING_FOR_ANNOTATORS
                text = f"Round {asked.round} opens once {needed} annotators are invited. Use 'flead invite'."
            # The interval gives people time to label, which they have had if the round has opened before.
            elif (wait := not_before - time.time()) > 0 and asked.round not in self.turnout.repeats:
                state, text = State.BETWEEN_ROUNDS, f"Round {asked.round} opens in {spell_duration(wait)}."
            else:
                break
            self.stage.enter(state, asked.round - 1, text)
            self.grid.wait(_GLANCE)
        members = self.turnout.members(invited, self.settings, asked.round)
        self.grid.spool.clear(but=asked.group)
        opened = self._saved(OpenRound(asked.group, time.time(), tuple(members)))
        text = f"Round {asked.round} of {self.settings.rounds} is open for {some_of(members)}."
        self.events.emit(Kind.ROUND_OPENED, text, round=asked.round, members=members)
        return opened

    def _saved(self, opened: OpenRound) -> OpenRound:
        once_there_is_room(lambda: self.grid.spool.save_round(opened), self.events)
        return opened

    def _gather(self, exchange: Exchange, opened: OpenRound, number: int) -> OpenRound:
        """Take in new answers and revocations. If the quorum is out of the members' reach, others are asked too."""
        invited = self.roster.invited()
        if exchange.include({name: invited[name].node for name in opened.members if name in invited}):
            self.stage.announce()
        exchange.read()
        lacking = self.settings.needed_updates - len(exchange.awaited) - len(exchange.settled)
        if lacking > 0 and (others := invited.keys() - opened.members):
            added = [name for name in self.turnout.reserves(invited, self.settings, number) if name in others][:lacking]
            opened = self._saved(replace(opened, members=(*opened.members, *added)))
            text = f"Round {number} now includes {some_of(added)}, so that it can reach its quorum."
            self.events.emit(Kind.ROUND_OPENED, text, round=number, members=list(opened.members))
        return opened

    def _may_close(self, exchange: Exchange, opened: OpenRound) -> bool:
        deadline = self.settings.deadline
        is_overdue = deadline is not None and time.time() >= opened.opened_at + deadline
        return len(exchange.settled) >= self.settings.needed_updates and (is_overdue or not exchange.awaited)

    def _tell_who_is_awaited(self, exchange: Exchange, number: int) -> None:
        online, updates, quorum = self.stage.online, len(exchange.settled), self.settings.needed_updates
        awaited = {name: "working" if name in online else "offline" for name in exchange.awaited}
        if updates < quorum:
            lacking = {name: answer.outcome for name, answer in exchange.answers.items() if not answer.outcome.is_final}
            awaited |= {name: outcome.meaning for name, outcome in lacking.items()}
        whom = some_of([f"{name} ({why})" for name, why in awaited.items()]) or "more annotators to be invited"
        text = f"Round {number} is waiting for {whom}. Updates so far: {updates}; quorum: {quorum}."
        self.events.emit(Kind.WAITING, text, round=number, awaited=list(awaited), updates=updates, quorum=quorum)

    def score(self, asked: Instruction) -> Point | None:
        return Point.of(asked.round, {name: answer.sums for name, answer in self.gather_final(asked).items()})

    def gather_final(self, asked: Instruction) -> dict[str, Answer]:
        """The last exchange. It waits briefly for those who are offline, and longer for those who are at work."""
        members = drawn(self.roster.invited(), self.settings.seed, asked.round + 1)[: self.settings.sample]
        self.grid.spool.clear(but=asked.group)
        exchange, start, brief = Exchange(self.grid, asked, None), time.monotonic(), self.settings.final_wait
        text = f"Scoring the final model. Annotators who are offline have {spell_duration(brief)} to connect."
        while True:
            invited = self.roster.invited()
            # Before the state is announced, since a client that is asked nothing in this state leaves.
            exchange.include({name: invited[name].node for name in members if name in invited})
            self.stage.enter(State.SCORING, asked.round, text)
            exchange.read()
            at_work = self.stage.online.intersection(exchange.awaited)
            patience = max(brief, FINAL_WAIT_WHILE_CONNECTED) if at_work else brief
            if not exchange.awaited or time.monotonic() - start >= patience:
                return exchange.close()
            self.grid.wait(_GLANCE)
