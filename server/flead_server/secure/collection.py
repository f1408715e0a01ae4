"""Collecting a round under `privacy: secure`. Members train as they can, and are summed once they are ready."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from flwr.serverapp import Grid

from flead_common.averaging.mean import share_of
from flead_common.messages import Answer, Instruction, Summing
from flead_common.protocol import State
from flead_common.screening import MOST_ITEMS, are_possible
from flead_common.secure.fixed_point import Reals
from flead_common.secure.steps import Part
from flead_common.secure.summands import SCORES_LENGTH, mean_of, scores_of, update_length
from flead_common.seeds import digest
from flead_common.settings import FEWEST_IN_A_SUM, MOST_IN_A_SUM
from flead_server.collection import Collected, Collector, some_of
from flead_server.events import Kind
from flead_server.exchange import Exchange
from flead_server.history import Point
from flead_server.patience import once_there_is_room
from flead_server.secure.presence import Presence
from flead_server.secure.relay import Relay
from flead_server.secure.sum_log import SumLog
from flead_server.secure.workflow import Unfinished, secure_sum
from flead_server.spool import OpenRound

_LONGEST_PAUSE = 300.0
_GLANCE = 0.2


class _Scored(NamedTuple):
    names: tuple[str, ...]
    point: Point


@dataclass
class SecureCollector(Collector):
    sum_log: Path = field(kw_only=True)

    def __post_init__(self) -> None:
        settings = self.settings
        self._log = SumLog.read(self.sum_log)
        self._presence = Presence(self.stage, self.roster, settings.secure_wait)
        self._fewest = max(settings.secure_threshold or FEWEST_IN_A_SUM, settings.quorum or 0)
        self.settings = replace(
            settings,
            quorum=settings.needed_updates,
            min_annotators=max(settings.min_annotators, settings.needed_updates),
            sample=settings.sample or MOST_IN_A_SUM,
        )

    def collect(self, asked: Instruction, not_before: float) -> Collected:
        """Starts the round again for as long as it takes."""
        scored: _Scored | None = None
        pause = 0.0
        while True:
            attempt = self._attempt(asked)
            answers, opened_at = self.gather(attempt, not_before)
            self.stage.enter(State.TRAINING, asked.round - 1)
            members = self._expected(answers)
            text = f"Round {asked.round}: summing securely over {some_of(list(members))}."
            self.events.emit(Kind.WAITING, text, round=asked.round, awaited=list(members), **self._tally(answers))
            scored = scored or self._scores(attempt, answers, asked.round - 1)
            try:
                names, total = self._updates(attempt, members)
            except Unfinished as why:
                self.events.warn(f"Round {asked.round} starts again, because {why}.")
                self.grid.spool.clear()
                self._wait_while(partial(_is_before, time.monotonic() + pause))
                pause = min(2 * pause or 1.0, _LONGEST_PAUSE)
                continue
            self._wait_while(self.is_paused)
            self.stage.enter(State.AVERAGING, asked.round - 1)
            # A withdrawal goes by a round's members, and would miss the scores of one who then dropped out.
            point = scored.point if scored and set(scored.names) <= set(names) else None
            return Collected(names, mean_of(total, asked.weights), point, opened_at)

    def score(self, asked: Instruction) -> Point | None:
        attempt = self._attempt(asked)
        scored = self._scores(attempt, self.gather_final(attempt), asked.round)
        return scored.point if scored else None

    def _attempt(self, asked: Instruction) -> Instruction:
        """The one in the spool, if no update has been masked for it, so that a restart interrupts nobody's training."""
        settings, times = self.settings, self._log.times_summed(asked.round)
        rules = (settings.weighting, settings.max_update_norm)
        work = digest(asked.group, asked.recipe.resolved(), rules, times)[:16]
        opened = self.grid.spool.open_round(asked.group)
        attempt = opened.group.partition("_")[2] if opened else ""
        if not attempt.startswith(work):
            self.grid.spool.clear()
            attempt = work + secrets.token_hex(4)
        return replace(asked, secure=Summing(work, attempt, times > 0, *rules))

    def _expected(self, answers: Mapping[str, Answer]) -> dict[str, int]:
        invited = self.roster.invited()
        return self._presence.expected({name: invited[name].node for name in answers if name in invited})

    def _tally(self, answers: Mapping[str, Answer]) -> dict[str, int]:
        return {"updates": len(answers), "quorum": self.settings.needed_updates}

    def _may_close(self, exchange: Exchange, opened: OpenRound) -> bool:
        """Also waits a moment for one who has just gone offline, so that they do not count towards the threshold."""
        online, expected = self.stage.online, self._expected(exchange.settled)
        return super()._may_close(exchange, opened) and len(expected) >= self._fewest and online >= expected.keys()

    def _tell_who_is_awaited(self, exchange: Exchange, number: int) -> None:
        ready, online = exchange.settled, self.stage.online
        away = [name for name in ready if name not in online]
        if exchange.awaited or len(ready) < self.settings.needed_updates or not away:
            return super()._tell_who_is_awaited(exchange, number)
        text = (
            f"Round {number} is waiting for {some_of(away)} to come back. A secure sum needs {self._fewest} annotators "
            "who are ready and online at the same time."
        )
        return self.events.emit(Kind.WAITING, text, round=number, awaited=away, **self._tally(ready))

    def _wait_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            self.grid.wait(_GLANCE)

    def _threshold(self, members: int) -> int:
        return self.settings.secure_threshold or max(FEWEST_IN_A_SUM, members // 2 + 1)

    def _updates(self, attempt: Instruction, members: Mapping[str, int]) -> tuple[tuple[str, ...], Reals]:
        threshold = max(self._threshold(len(members)), self._fewest)
        note = partial(self._log.note_updates, attempt.round)
        names, total = self._sum(attempt, Part.UPDATE, members, threshold, note)
        most = share_of(MOST_ITEMS, self.settings.weighting)
        if not (total[0].is_integer() and len(names) <= total[0] <= len(names) * most):
            raise Unfinished("its sum is impossible, so one of the clients is at fault")
        return names, total

    def _scores(self, attempt: Instruction, answers: Mapping[str, Answer], number: int) -> _Scored | None:
        """A study goes on without them, if it must."""
        members = self._expected({name: answer for name, answer in answers.items() if answer.has_scores})
        if not members or attempt.checkpoint in self._log.scored:
            return None
        note = partial(self._log.note_scores, attempt.checkpoint)
        try:
            if len(members) < (threshold := self._threshold(len(members))):
                raise Unfinished(f"a sum needs {threshold} annotators, and only {len(members)} had scores to add")
            names, total = self._sum(attempt, Part.SCORES, members, threshold, note)
            if not ((sums := scores_of(total)).labels >= len(names) and are_possible(sums, len(names))):
                raise Unfinished("their sum is impossible, so one of the clients is at fault")
        except Unfinished as why:
            self.events.warn(f"The model of round {number} has no held-out scores, because {why}.")
            return None
        return _Scored(names, Point(number, sums, len(names), digest(names, sums.labels)[:12]))

    def _sum(
        self, attempt: Instruction, part: Part, members: Mapping[str, int], threshold: int, note: Callable[[], None]
    ) -> tuple[tuple[str, ...], Reals]:
        assert attempt.secure
        digits = 2 * (SCORES_LENGTH if part == Part.SCORES else update_length(attempt.weights))
        relay = Relay(self.grid, self.stage, self._presence, members, attempt.group, attempt.secure.work, part, digits)
        total = secure_sum(
            cast(Grid, relay), members.values(), threshold, lambda: once_there_is_room(note, self.events)
        )
        return tuple(sorted(name for name, node in members.items() if node in total.nodes)), total.values


def _is_before(moment: float) -> bool:
    return time.monotonic() < moment
