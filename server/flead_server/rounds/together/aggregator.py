"""Members train as they can, and are summed once enough of them are ready and online."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from flwr.serverapp import Grid

from flead_common.averaging.mean import share_of
from flead_common.protocol.messages import Answer, Instruction
from flead_common.protocol.screening import MOST_ITEMS, are_possible
from flead_common.protocol.words import State
from flead_common.scoring.sums import Sums
from flead_common.secure.fixed_point import Reals
from flead_common.secure.steps import Part
from flead_common.secure.summands import mean_of, update_length
from flead_common.seeds import digest
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_server.events import Kind
from flead_server.rounds.collection import Collected, some_of
from flead_server.rounds.gathering import Gathering
from flead_server.rounds.sum_log import SumLog
from flead_server.rounds.together.presence import Presence
from flead_server.rounds.together.relay import Relay
from flead_server.rounds.together.workflow import Unfinished, secure_sum
from flead_server.storage.disk_full import retry_while_disk_is_full
from flead_server.storage.history import CurvePoint

_LONGEST_PAUSE = 300.0


class _Scored(NamedTuple):
    names: tuple[str, ...]
    point: CurvePoint


class SummedTogether:
    def __init__(self, gathering: Gathering, log: SumLog) -> None:
        self._gathering, self._log, self.stage, self.events = gathering, log, gathering.stage, gathering.events
        self.grid, self.settings = gathering.outbox, gathering.policy.settings
        self._presence = Presence(self.stage, gathering.roster, self.settings.secure_wait)
        self._fewest = max(self.settings.secure_threshold or FEWEST_IN_A_SUM, self.settings.quorum or 0)

    def collect(self, asked: Instruction, not_before: float) -> Collected:
        """Starts the round again for as long as it takes."""
        scored: _Scored | None = None
        pause = 0.0
        while True:
            attempt = self._attempt(asked)
            answers, opened_at = self._gathering.gather(attempt, not_before, self._away)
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
                self.grid.waiter.sleep(pause)
                pause = min(2 * pause or 1.0, _LONGEST_PAUSE)
                continue
            self.grid.waiter.until(lambda: not self._gathering.why_held())
            self.stage.enter(State.AVERAGING, asked.round - 1)
            # A withdrawal goes by a round's members, and would miss the scores of one who then dropped out.
            point = scored.point if scored and set(scored.names) <= set(names) else None
            return Collected(
                names, mean_of(partial(_between, total), asked.origin), point, opened_at, keeps_last_score=True
            )

    def score(self, asked: Instruction) -> CurvePoint | None:
        attempt = self._attempt(asked)
        scored = self._scores(attempt, self._gathering.gather_final(attempt), asked.round)
        return scored.point if scored else None

    def _attempt(self, asked: Instruction) -> Instruction:
        """The one in the spool, if no update has been masked for it, so that a restart interrupts nobody's training."""
        summing = self._log.summing(asked, self.settings, secrets.token_hex(4))
        opened = self.grid.spool.open_round(asked.group)
        if opened and (attempt := opened.group.partition("_")[2]).startswith(summing.work):
            return replace(asked, secure=replace(summing, attempt=attempt))
        self.grid.spool.clear()
        return replace(asked, secure=summing)

    def _expected(self, answers: Mapping[str, Answer]) -> dict[str, int]:
        invited = self._gathering.invited()
        return self._presence.expected({name: invited[name] for name in answers if name in invited})

    def _tally(self, answers: Mapping[str, Answer]) -> dict[str, int]:
        return {"updates": len(answers), "quorum": self.settings.needed_updates}

    def _away(self, ready: Mapping[str, Answer]) -> dict[str, str]:
        """Also waits a moment for one who has just gone offline, so that they do not count towards the threshold."""
        online, expected = self.stage.online, self._expected(ready)
        if len(expected) >= self._fewest and online >= expected.keys():
            return {}
        why = f"ready, but offline; a secure sum needs {self._fewest} who are online at the same time"
        return {name: why for name in ready if name not in online} or dict.fromkeys(ready, "ready")

    def clear(self) -> None:
        self.grid.spool.clear()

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
            sums = Sums.from_vector(total)
            if not (sums.labels >= len(names) and are_possible(sums, self.settings, len(names))):
                raise Unfinished("their sum is impossible, so one of the clients is at fault")
        except Unfinished as why:
            self.events.warn(f"The model of round {number} has no held-out scores, because {why}.")
            return None
        return _Scored(names, CurvePoint(number, sums, len(names), digest(names, sums.labels)[:12]))

    def _sum(
        self, attempt: Instruction, part: Part, members: Mapping[str, int], threshold: int, note: Callable[[], None]
    ) -> tuple[tuple[str, ...], Reals]:
        assert attempt.secure
        scores = Sums.vector_length(self.settings.counted_classes)
        digits = 2 * (scores if part == Part.SCORES else update_length(attempt.origin))
        relay = Relay(self.grid, self.stage, self._presence, members, attempt.group, attempt.secure.work, part, digits)
        total = secure_sum(
            cast(Grid, relay), members.values(), threshold, lambda: retry_while_disk_is_full(note, self.events)
        )
        return tuple(sorted(name for name, node in members.items() if node in total.nodes)), total.values


def _between(values: Reals, start: int, stop: int) -> Reals:
    return values[start:stop]
