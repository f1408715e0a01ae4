"""Each item has any number of the labels: a sigmoid for each, and the mean of their cross-entropies."""

from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor

from flead_common.learning.objectives.objective import Objective
from flead_common.scoring.sums import Sums
from flead_common.study.label_sets import indicators, label_set


class LabelSet(Objective):
    def targets(self, values: Sequence[str]) -> Tensor:
        return torch.tensor(indicators(values, self.labels), dtype=torch.float32)

    def named(self, targets: Tensor) -> list[str]:
        return [label_set(compress(self.labels, row)) for row in targets.tolist()]

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        yes, no = (self._noised(torch.nn.functional.logsigmoid(each)) for each in (logits, -logits))
        return -(targets * yes + (1 - targets) * no).mean(-1)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def logits(self, probabilities: Tensor) -> Tensor:
        return probabilities.logit()

    def shares(self, targets: Tensor) -> Tensor:
        return targets.double()

    def frequencies(self, shares: Tensor) -> Tensor:
        return (self._counts(shares) + 0.5) / (len(shares) + 1)

    def choices(self, logits: Tensor, preferences: Sequence[float] = ()) -> Tensor:
        return (logits + logits.new_tensor(preferences or 1).log() > 0).float()

    def sums(
        self, logits: Tensor, targets: Tensor, preferences: Sequence[float] = (), bounds: Sequence[float] = ()
    ) -> Sums:
        chosen = self.choices(logits, preferences)
        totals = self._totals(logits, targets, (chosen == targets).all(-1), bounds)
        return totals.with_sets(targets.numpy(), chosen.numpy())
