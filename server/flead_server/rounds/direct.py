"""The transport of annotators who all answer when asked: those of a simulation, or a stock Flower runtime's.

Nothing is spooled. Each update is added to the total as it comes, in the order of the names, as the spooled ones are.
Only until the quorum is reached are updates held, since a reserve's name may come before theirs.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from flead_common.averaging.mean import Block, weight_of
from flead_common.errors import UserError
from flead_common.protocol.messages import Answer, Instruction
from flead_common.protocol.screening import screen_answer
from flead_common.study.settings import Settings
from flead_common.tables.phrases import some_of
from flead_common.weights import BlockRange, spans
from flead_server.coordination.policy import RoundPolicy
from flead_server.coordination.state import Conditions, RoundState
from flead_server.coordination.transitions import Answered, with_answers, with_conditions
from flead_server.rounds.aggregation import collected_in_clear
from flead_server.rounds.coordinator import Collected, RoundPlan
from flead_server.storage.history import Record
from flead_server.storage.spool import OpenRound

Ask = Callable[[Instruction, Sequence[str]], Iterable[Answer]]
"""Sends an instruction to the named annotators, and returns their answers in the same order."""


class DirectTransport:
    def __init__(self, settings: Settings, names: Sequence[str], ask: Ask) -> None:
        """`names` are the annotators, in the order of their invitation, and `ask` reaches them."""
        self._invited, self._ask = {name: place for place, name in enumerate(names)}, ask
        # Answers come in clear, and nobody is late or still labelling, so there is nothing to wait for.
        at_once = replace(settings, privacy="plain", open_sample=0, deadline=None, round_interval=None)
        self._policy = RoundPolicy(replace(at_once, min_annotators=1, quorum=settings.quorum_of(len(names))))

    def begin(self, plan: RoundPlan) -> RoundState:
        self.clear()
        self._plan, asked, conditions = plan, plan.asked, Conditions(time.time(), self._invited)
        return self._with_demand(
            RoundState(self._policy, asked.round, OpenRound(asked.group), conditions, asked.is_final)
        )

    def _with_demand(self, state: RoundState) -> RoundState:
        return with_conditions(state, replace(state.conditions, demand=self._plan.demand(state)))

    def publish(self, state: RoundState) -> None:
        """Nothing is stored, and `receive` does the asking."""

    def receive(self, state: RoundState) -> RoundState:
        settings, names, answered = self._policy.settings, sorted(state.members - state.answers.keys()), []
        if not names:
            dropped = [
                f"{name}: {each.meaning}" for name, each in sorted(state.answers.items()) if not each.is_accepted
            ]
            raise UserError(
                f"Round {state.number} has {len(state.counted)} of the {state.quorum} updates that it needs"
                f"{f' ({some_of(dropped, 4)})' if dropped else ''}. Add annotators or labels, or lower min_annotators "
                "or min_labels."
            )
        for name, answer in self._ask_each(names, state):
            outcome = screen_answer(answer, self._plan.asked, settings.max_update_norm, settings)
            answered.append(Answered(name, outcome))
            if outcome.is_accepted:
                self._answers[name], self._unsummed[name] = replace(answer, weights=None), answer
            if len(self._answers) >= state.quorum:
                self._add_up()
        return self._with_demand(with_answers(state, answered))

    def _ask_each(self, names: Sequence[str], state: RoundState) -> Iterator[tuple[str, Answer]]:
        """Yield each annotator's answer. Neighbours in `names` who get the same instruction are asked in one call."""
        instructions = {name: self._plan.instruction_for(name, state.conditions.demand) for name in names}
        for _, alike in groupby(names, lambda name: instructions[name].visit):
            together = list(alike)
            yield from zip(together, self._ask(instructions[together[0]], together), strict=True)

    def _add_up(self) -> None:
        """Add the updates that are held to the weighted total, and let go of them."""
        for answer in map(self._unsummed.pop, sorted(self._unsummed)):
            weight = weight_of(answer.examples, self._policy.settings.weighting)
            self._total_weight += weight
            if (update := answer.weights) is not None:
                for span in spans(update.layout):
                    if span not in self._total:
                        self._total[span] = np.zeros(span.stop - span.start)
                    self._total[span] += np.multiply(update.block(span), weight, dtype=np.float64)

    def collected(self, state: RoundState) -> Collected:
        return collected_in_clear(state, self._answers, lambda span: self._total[span] / self._total_weight)

    def clear(self) -> None:
        self._answers: dict[str, Answer] = {}
        """The accepted answers, without their weights."""
        self._unsummed: dict[str, Answer] = {}
        self._total: dict[BlockRange, Block] = {}
        self._total_weight = 0

    def finish(self, record: Record) -> None:
        """Does nothing: no client is connected, so there is nobody to tell."""

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        """Returns at once: no client can connect."""
