"""What a curious server learns by running every model that it sees on an annotator's items."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from flead_common.annotations import Texts
from flead_common.averaging.mean import share_of
from flead_common.learning.fitting import logits_of
from flead_common.messages import Answer, Instruction
from flead_common.seeds import derive_seed
from flead_common.settings import FEWEST_IN_A_SUM
from flead_common.weights import Floats as Values
from flead_lab.federation import Federation
from flead_lab.results import Floats, Ints

Model = Mapping[str, Values]


@dataclass
class Evidence:
    """All figures are log-probabilities, with a row for each item."""

    federation: Federation
    items: Sequence[Texts]
    rows: Mapping[str, Ints]
    """The training items of each annotator who is attacked, as places in `items`."""
    shared: dict[int, Floats] = field(default_factory=dict)
    """By the round that made the model."""
    own: dict[str, dict[int, Floats]] = field(default_factory=lambda: defaultdict(dict))
    """Each annotator's update, by round, on their own items."""
    _last: Instruction | None = None
    _last_members: dict[str, int] = field(default_factory=dict)
    _last_sum: dict[str, Floats] = field(default_factory=dict)

    def run(self, model: Model, rows: Ints | None = None) -> Floats:
        network = self.federation.bench.load(self.federation.settings).network
        network.load(model)
        items = self.items if rows is None else [self.items[row] for row in rows]
        return np.asarray(logits_of(network, items).double().log_softmax(-1).numpy())

    def see(self, asked: Instruction, name: str, answer: Answer) -> None:
        if (made := asked.round - (not asked.is_final)) not in self.shared:
            self.shared[made] = self.run(asked.weights)
        if answer.weights is None:
            return
        if name in self.rows:
            self.own[name][asked.round] = self.run(answer.weights, self.rows[name])
        if asked.round == self.federation.settings.rounds:
            self._last = asked
            self._last_members[name] = share_of(answer.examples, self.federation.settings.weighting)
            self._add(name, answer.weights, 1)

    def _add(self, name: str, update: Model, sign: int) -> None:
        for key, values in update.items():
            share = np.multiply(values, sign * self._last_members[name], dtype=np.float64)
            self._last_sum[key] = share + self._last_sum.get(key, 0.0)

    def from_two_sums(self) -> dict[str, Floats]:
        """The last round is trained again without one annotator, as after a crash, and the two sums are subtracted.

        Empty if the second sum would be too small to be unmasked.
        """
        if self._last is None or len(self._last_members) <= FEWEST_IN_A_SUM:
            return {}
        again: dict[str, Model] = {}
        for name in self._last_members:
            fresh = random.Random(derive_seed("repeat", self.federation.settings.seed, name))
            update = self.federation.annotator(name).answer(self._last, fresh).weights
            assert update is not None
            self._add(name, update, -1)
            if name in self.rows:
                again[name] = update
        found = {}
        for name, own in again.items():
            # The second sum lacks this annotator, so their repeated update is put back.
            left = {key: (gap / self._last_members[name] + own[key]) for key, gap in self._last_sum.items()}
            found[name] = self.run({key: values.astype(np.float32) for key, values in left.items()}, self.rows[name])
        return found
