"""What a curious server learns by running every model that it sees on an annotator's items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from flead_common.averaging.mean import weight_of
from flead_common.items.annotations import Texts
from flead_common.learning.fitting import logits_of
from flead_common.learning.network import Network
from flead_common.protocol.messages import Answer, Instruction
from flead_common.study.tasks import MULTI_LABEL
from flead_common.weights import Float32s as Values
from flead_lab.evaluation.results import Floats, Ints
from flead_lab.methods.pooled_training import by_answer
from flead_lab.simulation.federation import Federation

SeenModel = Mapping[str, Values]


@dataclass
class SeenRound:
    """A round's updates. Under `secure` the server has only their total."""

    federation: Federation
    asked: Instruction
    shares: dict[str, int] = field(default_factory=dict)
    total: dict[str, Floats] = field(default_factory=dict)
    """Of each update times its share."""

    def add(self, name: str, answer: Answer) -> None:
        assert answer.weights is not None
        self.shares[name] = weight_of(answer.examples, self.federation.settings.weighting)
        for key, values in answer.weights.items():
            self.total[key] = np.multiply(values, self.shares[name], dtype=np.float64) + self.total.get(key, 0.0)


@dataclass
class Evidence:
    """All figures are log-probabilities, with a row for each item."""

    federation: Federation
    items: Sequence[Texts]
    rows: Mapping[str, Ints]
    """The items of each annotator who is attacked, as places in `items`."""
    shared: dict[int, Floats] = field(default_factory=dict)
    """By the round that made the model."""
    own: dict[str, dict[int, Floats]] = field(default_factory=lambda: defaultdict(dict))
    """Each annotator's trained update, by round, on their own items."""
    exchanges: dict[int, SeenRound] = field(default_factory=dict)
    """Those of the first and the last round."""

    def network(self, model: SeenModel) -> Network:
        network = self.federation.runtime.load(self.federation.settings).network
        network.load(model)
        return network

    def run(self, model: SeenModel, items: Sequence[Texts]) -> Floats:
        logits = by_answer(logits_of(self.network(model), items), self.federation.settings.task == MULTI_LABEL)
        return np.asarray(logits.double().log_softmax(-1).numpy())

    def items_of(self, name: str) -> list[Texts]:
        return [self.items[row] for row in self.rows[name]]

    def see_model(self, number: int, model: SeenModel) -> None:
        if number not in self.shared:
            self.shared[number] = self.run(model, self.items)

    def see(self, asked: Instruction, name: str, answer: Answer) -> None:
        self.see_model(asked.round - (not asked.is_final), asked.weights)
        if answer.weights is None:
            return
        if name in self.rows:
            self.own[name][asked.round] = self.run(answer.weights, self.items_of(name))
        if asked.round in (1, self.federation.settings.rounds):
            self.exchanges.setdefault(asked.round, SeenRound(self.federation, asked)).add(name, answer)
