"""Collecting a round from annotators who all answer when asked: those of a simulation, or a stock Flower runtime's.

Nothing is spooled. Each update is added to the total as it comes, in the order of the names, as the spooled ones are.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from flead_common.averaging.mean import Block, share_of
from flead_common.errors import UserError
from flead_common.messages import Answer, Instruction
from flead_common.protocol import Outcome, State
from flead_common.scores import Sums
from flead_common.settings import Settings
from flead_common.weights import Span, Weights, spans
from flead_server.collection import Collected, drawn, some_of
from flead_server.history import Point
from flead_server.screening import screen
from flead_server.stage import Stage

Ask = Callable[[Instruction, Sequence[str]], Iterable[Answer]]
"""The answer of each of these annotators, in their order."""


@dataclass
class _Total:
    sums: dict[str, Sums] = field(default_factory=dict)
    dropped: dict[str, Outcome] = field(default_factory=dict)
    _values: dict[Span, Block] = field(default_factory=dict)
    _shares: int = 0

    def add(self, update: Weights, share: int) -> None:
        for span in spans(update.layout):
            if span not in self._values:
                self._values[span] = np.zeros(span.stop - span.start)
            self._values[span] += np.multiply(update.block(span), share, dtype=np.float64)
        self._shares += share

    def mean(self, span: Span) -> Block:
        return self._values[span] / self._shares


@dataclass
class DirectCollector:
    settings: Settings
    names: Sequence[str]
    ask: Ask
    stage: Stage

    def _gather(self, asked: Instruction, members: Sequence[str]) -> _Total:
        total, names = _Total(), sorted(members)
        for name, answer in zip(names, self.ask(asked, names), strict=True):
            if not (outcome := screen(answer, asked, self.settings.max_update_norm)).is_final:
                total.dropped[name] = outcome
                continue
            total.sums[name] = answer.sums
            if answer.weights is not None:
                total.add(answer.weights, share_of(answer.examples, self.settings.weighting))
        return total

    def collect(self, asked: Instruction, not_before: float) -> Collected:
        """Nobody is still labelling, so no round waits for `not_before`."""
        self.stage.enter(State.TRAINING, asked.round - 1)
        order, opened_at = drawn(self.names, self.settings.seed, asked.round), time.time()
        count, needed = self.settings.sample or len(order), self.settings.needed_updates
        while (lacking := needed - len((total := self._gather(asked, order[:count])).sums)) > 0:
            if count >= len(order):
                why = some_of([f"{name}: {outcome.meaning}" for name, outcome in total.dropped.items()], 4)
                raise UserError(
                    f"Round {asked.round} has {len(total.sums)} of the {needed} updates that it needs"
                    f"{f' ({why})' if why else ''}. Add annotators or labels, or lower min_annotators or min_labels."
                )
            count += lacking
        return Collected(tuple(total.sums), total.mean, Point.of(asked.round - 1, total.sums), opened_at)

    def score(self, asked: Instruction) -> Point | None:
        self.stage.enter(State.SCORING, asked.round)
        members = drawn(self.names, self.settings.seed, asked.round + 1)[: self.settings.sample]
        return Point.of(asked.round, self._gather(asked, members).sums)

    def clear(self) -> None:
        """Nothing was stored."""
