"""Each item has one step of a scale. The model gives every step a probability, and a near miss costs less."""

from collections.abc import Sequence

import torch
from torch import Tensor

from flead_common.learning.objectives.single_class import SingleClass
from flead_common.study.label_noise import LabelNoise
from flead_common.study.scale import positions


class Rating(SingleClass):
    def __init__(self, labels: Sequence[str], weight: float, noise: LabelNoise | None = None) -> None:
        super().__init__(labels, noise)
        gaps = torch.tensor(positions(labels)).diff().abs()
        self._weights = weight * gaps / gaps.sum()

    def training_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Adds the ranked probability score (Epstein 1969): sum_k gap_k * (P(step <= k) - [label <= k])^2.

        Like the cross-entropy, it is lowest at the annotators' true spread, so it does not draw the model to a mean.
        """
        shares = targets if targets.ndim == 2 else torch.zeros_like(logits).scatter_(1, targets[:, None], 1)
        misses = (self._noised(logits.log_softmax(-1)).exp() - shares)[:, :-1]
        # As a product, since cumsum has no deterministic kernel on every GPU.
        below = misses @ misses.new_ones(misses.shape[1], misses.shape[1]).triu()
        return self.losses(logits, targets) + below.square() @ self._weights.to(below)
