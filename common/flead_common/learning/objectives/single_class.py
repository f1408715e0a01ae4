"""Each item has exactly one of the labels: a softmax, and its cross-entropy."""

from collections.abc import Sequence

import torch
from torch import Tensor

from flead_common.learning.objectives.objective import Objective
from flead_common.scoring.sums import Sums


class SingleClass(Objective):
    def targets(self, values: Sequence[str]) -> Tensor:
        index = {label: number for number, label in enumerate(self.labels)}
        return torch.tensor([index[value] for value in values], dtype=torch.long)

    def named(self, targets: Tensor) -> list[str]:
        return [self.labels[number] for number in targets.tolist()]

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        log_p = logits.log_softmax(-1)
        if targets.ndim == 2:
            return -(self._noised(log_p) * targets).sum(-1)
        return -self._noised(-torch.nn.functional.nll_loss(log_p, targets, reduction="none"))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def logits(self, probabilities: Tensor) -> Tensor:
        return probabilities.log() - probabilities.log().mean(-1, keepdim=True)

    def shares(self, targets: Tensor) -> Tensor:
        return torch.nn.functional.one_hot(targets, len(self.labels)).double()

    def frequencies(self, shares: Tensor) -> Tensor:
        counts = self._counts(shares) + 0.5
        return counts / counts.sum()

    def choices(self, logits: Tensor, preferences: Sequence[float] = ()) -> Tensor:
        return (logits + logits.new_tensor(preferences or 1).log()).argmax(-1)

    def sums(
        self, logits: Tensor, targets: Tensor, preferences: Sequence[float] = (), bounds: Sequence[float] = ()
    ) -> Sums:
        chosen = self.choices(logits, preferences)
        totals = self._totals(logits, targets, chosen == targets, bounds)
        return totals.with_classes(targets.numpy(), chosen.numpy(), len(self.labels))
