"""The interface of an objective, and what all of them do alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import repeat

import torch
from torch import Tensor

from flead_common.scoring.sums import LARGEST_LOSS, TEMPERATURES, Sums
from flead_common.study.label_noise import LabelNoise


class Objective(ABC):
    def __init__(self, labels: Sequence[str], noise: LabelNoise | None = None) -> None:
        """With `noise`, the labels that it is given have been through randomised response."""
        self.labels, self._noise = tuple(labels), noise

    @abstractmethod
    def targets(self, values: Sequence[str]) -> Tensor:
        """Annotators' answers, as `losses` and `sums` take them."""

    @abstractmethod
    def named(self, targets: Tensor) -> list[str]:
        """The reverse of `targets`."""

    @abstractmethod
    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each item's cross-entropy. In place of `targets` it also takes each label's share of an item's votes."""

    def training_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.losses(logits, targets)

    @abstractmethod
    def probabilities(self, logits: Tensor) -> Tensor:
        """A row for each item, and a column for each label."""

    @abstractmethod
    def logits(self, probabilities: Tensor) -> Tensor:
        """The reverse of `probabilities`."""

    @abstractmethod
    def shares(self, targets: Tensor) -> Tensor:
        """The probabilities that would fit each item perfectly, in float64."""

    @abstractmethod
    def frequencies(self, shares: Tensor) -> Tensor:
        """The probabilities that fit these items best without a look at them. None is 0 or 1."""

    @abstractmethod
    def choices(self, logits: Tensor, preferences: Sequence[float] = ()) -> Tensor:
        """The model's own answers, as targets. Each label's probability counts times its preference."""

    @abstractmethod
    def sums(
        self, logits: Tensor, targets: Tensor, preferences: Sequence[float] = (), bounds: Sequence[float] = ()
    ) -> Sums:
        """The scores of these items, which add up over annotators. `bounds` clip each item's `loss` and `tempered`."""

    def _counts(self, shares: Tensor) -> Tensor:
        """How often each label was given, before any noise."""
        mean = shares.double().mean(0)
        return (torch.tensor(self._noise.before(mean.numpy())).clamp(0, 1) if self._noise else mean) * len(shares)

    def _noised(self, log_p: Tensor) -> Tensor:
        """Forward correction (Patrini et al., 2017): log(swap + (keep - swap) * p).

        That is the model's prediction after it has gone through the same noise as the labels. Its expected
        cross-entropy is lowest where the model predicts the true labels, so it does not learn the noise as doubt.
        """
        if not (noise := self._noise):
            return log_p
        return torch.logaddexp(log_p + math.log(noise.keep - noise.swap), torch.full_like(log_p, math.log(noise.swap)))

    def _totals(self, logits: Tensor, targets: Tensor, are_right: Tensor, bounds: Sequence[float]) -> Sums:
        each = (self.losses(logits / temperature, targets) for temperature in (1.0, *TEMPERATURES))
        loss, *tempered = (
            one.nan_to_num(LARGEST_LOSS).double().clamp(0, bound).sum().item()
            for one, bound in zip(each, bounds or repeat(LARGEST_LOSS), strict=False)
        )
        return Sums(len(targets), int(are_right.sum()), loss, tuple(tempered))
