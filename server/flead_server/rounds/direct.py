"""Collecting a round from annotators who all answer when asked: those of a simulation, or a stock Flower runtime's.

Nothing is spooled. Each update is added to the total as it comes, in the order of the names, as the spooled ones are.
Only until the quorum is reached are updates held, since a reserve's name may come before theirs.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from flead_common.averaging.mean import Block, share_of
from flead_common.errors import UserError
from flead_common.protocol.messages import Answer, Instruction
from flead_common.protocol.words import Outcome, State
from flead_common.scoring.sums import Sums
from flead_common.study.settings import Settings
from flead_common.weights import BlockRange, Weights, spans
from flead_server.coordination.policy import RoundPolicy
from flead_server.rounds.collection import Collected, some_of
from flead_server.rounds.screening import screen
from flead_server.stage import Stage
from flead_server.storage.history import CurvePoint

Ask = Callable[[Instruction, Sequence[str]], Iterable[Answer]]
"""The answer of each of these annotators, in their order."""


@dataclass
class _Total:
    sums: dict[str, Sums] = field(default_factory=dict)
    dropped: dict[str, Outcome] = field(default_factory=dict)
    held: dict[str, tuple[Weights, int]] = field(default_factory=dict)
    _values: dict[BlockRange, Block] = field(default_factory=dict)
    _shares: int = 0

    def add_held(self) -> None:
        for update, share in map(self.held.pop, sorted(self.held)):
            for span in spans(update.layout):
                if span not in self._values:
                    self._values[span] = np.zeros(span.stop - span.start)
                self._values[span] += np.multiply(update.block(span), share, dtype=np.float64)
            self._shares += share

    def mean(self, span: BlockRange) -> Block:
        return self._values[span] / self._shares


@dataclass
class DirectCollector:
    settings: Settings
    names: Sequence[str]
    ask: Ask
    stage: Stage

    def _gather(self, asked: Instruction, members: Sequence[str], total: _Total, quorum: int) -> None:
        names = sorted(members)
        for name, answer in zip(names, self.ask(asked, names), strict=True):
            if not (outcome := screen(answer, asked, self.settings)).is_final:
                total.dropped[name] = outcome
                continue
            total.sums[name] = answer.sums
            if answer.weights is not None:
                total.held[name] = answer.weights, share_of(answer.examples, self.settings.weighting)
            if len(total.sums) >= quorum:
                total.add_held()

    @property
    def _invited(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def collect(self, asked: Instruction, not_before: float) -> Collected:
        """Nobody is still labelling, so no round waits for `not_before`."""
        self.stage.enter(State.TRAINING, asked.round - 1)
        policy, invited, total, opened_at = RoundPolicy(self.settings), self._invited, _Total(), time.time()
        members, quorum = policy.members(invited, asked.round), policy.quorum(invited)
        while members:
            self._gather(asked, members, total, quorum)
            members = policy.reserves(invited, asked.round, [*total.sums, *total.dropped], len(total.sums))
        if len(total.sums) < quorum:
            why = some_of([f"{name}: {outcome.meaning}" for name, outcome in sorted(total.dropped.items())], 4)
            raise UserError(
                f"Round {asked.round} has {len(total.sums)} of the {quorum} updates that it needs"
                f"{f' ({why})' if why else ''}. Add annotators or labels, or lower min_annotators or min_labels."
            )
        return Collected(tuple(sorted(total.sums)), total.mean, CurvePoint.of(asked.round - 1, total.sums), opened_at)

    def score(self, asked: Instruction) -> CurvePoint | None:
        self.stage.enter(State.SCORING, asked.round)
        self._gather(asked, RoundPolicy(self.settings).scorers(self._invited, asked.round), total := _Total(), 0)
        return CurvePoint.of(asked.round, total.sums)

    def clear(self) -> None:
        """Nothing was stored."""
