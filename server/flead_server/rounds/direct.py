"""The transport of annotators who all answer when asked: those of a simulation, or a stock Flower runtime's.

Nothing is spooled. Each update is added to the total as it comes, in the order of the names, as the spooled ones are.
Only until the quorum is reached are updates held, since a reserve's name may come before theirs.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from flead_common.averaging.mean import Block, weight_of
from flead_common.errors import UserError
from flead_common.protocol.messages import Answer, Instruction, ItemSum
from flead_common.protocol.screening import screen_answer
from flead_common.scoring.sums import Sums
from flead_common.study.settings import Settings
from flead_common.tables.phrases import some_of
from flead_common.weights import BlockRange, Weights, spans
from flead_server.coordination.policy import RoundPolicy
from flead_server.coordination.state import Conditions, RoundState
from flead_server.coordination.transitions import Answered, RoundEvent, apply
from flead_server.rounds.aggregation import collected_in_clear
from flead_server.rounds.coordinator import Collected, RoundPlan
from flead_server.storage.history import CurvePoint, Record
from flead_server.storage.spool import OpenRound

Ask = Callable[[Instruction, Sequence[str]], Iterable[Answer]]
"""Sends an instruction to the named annotators, and returns their answers in the same order."""


@dataclass
class _Total:
    sums: dict[str, Sums] = field(default_factory=dict)
    held: dict[str, tuple[Weights, int]] = field(default_factory=dict)
    item_sums: dict[str, ItemSum] = field(default_factory=dict)
    _values: dict[BlockRange, Block] = field(default_factory=dict)
    _total_weight: int = 0

    def add_held(self) -> None:
        for update, weight in map(self.held.pop, sorted(self.held)):
            for span in spans(update.layout):
                if span not in self._values:
                    self._values[span] = np.zeros(span.stop - span.start)
                self._values[span] += np.multiply(update.block(span), weight, dtype=np.float64)
            self._total_weight += weight

    def mean(self, span: BlockRange) -> Block:
        return self._values[span] / self._total_weight


class DirectTransport:
    def __init__(self, settings: Settings, names: Sequence[str], ask: Ask) -> None:
        self._invited, self._ask = {name: place for place, name in enumerate(names)}, ask
        # Answers come in clear, and nobody is late or still labelling, so there is nothing to wait for.
        at_once = replace(settings, privacy="plain", open_sample=0, deadline=None, round_interval=None)
        self._policy = RoundPolicy(replace(at_once, min_annotators=1, quorum=settings.quorum_of(len(names))))

    def begin(self, plan: RoundPlan) -> RoundState:
        self._plan, self._total = plan, _Total()
        asked, conditions = plan.asked, Conditions(time.time(), self._invited)
        state = RoundState(self._policy, asked.round, OpenRound(asked.group), conditions, asked.is_final)
        return replace(state, conditions=replace(conditions, demand=plan.demand(state)))

    def publish(self, state: RoundState) -> None:
        """Nothing is stored, and `receive` does the asking."""

    def receive(self, state: RoundState) -> Iterator[RoundEvent]:
        settings, total, names = self._policy.settings, self._total, sorted(state.members - state.answers.keys())
        quorum = state.quorum
        if not names:
            dropped = [f"{name}: {each.meaning}" for name, each in sorted(state.answers.items()) if not each.is_final]
            raise UserError(
                f"Round {state.number} has {len(state.counted)} of the {state.quorum} updates that it needs"
                f"{f' ({some_of(dropped, 4)})' if dropped else ''}. Add annotators or labels, or lower min_annotators "
                "or min_labels."
            )
        for name, answer in self._answers(names, state):
            if (outcome := screen_answer(answer, self._plan.asked, settings.max_update_norm, settings)).is_final:
                total.sums[name] = answer.sums
                if answer.item_sum:
                    total.item_sums[name] = answer.item_sum
                if answer.weights is not None:
                    total.held[name] = answer.weights, weight_of(answer.examples, settings.weighting)
                if len(total.sums) >= quorum:
                    total.add_held()
            yield (event := Answered(name, outcome))
            state = apply(state, event) if state.conditions.demand else state
        yield replace(state.conditions, demand=self._plan.demand(state))

    def _answers(self, names: Sequence[str], state: RoundState) -> Iterator[tuple[str, Answer]]:
        """Yield each annotator's answer. Neighbours in `names` who get the same instruction are asked in one call."""
        instructions = {name: self._plan.instruction_for(name, state.conditions.demand) for name in names}
        for _, alike in groupby(names, lambda name: instructions[name].visit):
            together = list(alike)
            yield from zip(together, self._ask(instructions[together[0]], together), strict=True)

    def collected(self, state: RoundState) -> Collected:
        total = self._total
        if total.item_sums:
            return collected_in_clear(total.item_sums, state.conditions.demand)
        return Collected(tuple(sorted(total.sums)), total.mean, CurvePoint.of(state.completed, total.sums))

    def clear(self) -> None:
        self._total = _Total()

    def finish(self, record: Record) -> None:
        """Does nothing: no client is connected, so there is nobody to tell."""

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        """Returns at once: no client can connect."""
