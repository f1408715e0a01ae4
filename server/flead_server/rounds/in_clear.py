"""The aggregator of `privacy: plain`: the server has each update, and adds them up itself."""

from functools import partial

from flead_common.averaging.mean import mean_block, share_of
from flead_common.protocol.messages import Instruction
from flead_common.protocol.words import State
from flead_server.rounds.collection import Collected
from flead_server.rounds.gathering import Gathering
from flead_server.storage.history import CurvePoint


class InClear:
    def __init__(self, gathering: Gathering) -> None:
        self._gathering, self.stage = gathering, gathering.stage

    def collect(self, asked: Instruction, not_before: float) -> Collected:
        answers, opened_at = self._gathering.gather(asked, not_before)
        self.stage.enter(State.AVERAGING, asked.round - 1)
        updates = {name: answer.weights for name, answer in answers.items() if answer.weights is not None}
        shares = {name: share_of(answers[name].examples, self._gathering.policy.settings.weighting) for name in updates}
        point = CurvePoint.of(asked.round - 1, {name: answer.sums for name, answer in answers.items()})
        return Collected(tuple(updates), partial(mean_block, updates, shares), point, opened_at)

    def score(self, asked: Instruction) -> CurvePoint | None:
        answers = self._gathering.gather_final(asked)
        return CurvePoint.of(asked.round, {name: answer.sums for name, answer in answers.items()})

    def clear(self) -> None:
        self._gathering.outbox.spool.clear()
