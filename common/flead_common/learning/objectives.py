"""What a label is to a model: its encoding, its loss, its probabilities, and the scores that annotators add up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import compress, repeat

import torch
from torch import Tensor

from flead_common.scoring.sums import LARGEST_LOSS, TEMPERATURES, Sums
from flead_common.study.label_noise import LabelNoise
from flead_common.study.label_types import indicators, label_set
from flead_common.study.labels import positions
from flead_common.study.tasks import MULTI_LABEL
from flead_common.study.training_config import TrainingConfig


class Objective(ABC):
    """A kind of label, over the study's `labels`. With `noise`, answers have been through randomised response."""

    def __init__(self, labels: Sequence[str], noise: LabelNoise | None = None) -> None:
        self.labels, self._noise = tuple(labels), noise

    @abstractmethod
    def targets(self, values: Sequence[str]) -> Tensor:
        """Encode annotators' answers, as `losses` and `sums` take them."""

    @abstractmethod
    def named(self, targets: Tensor) -> list[str]:
        """Decode `targets` into answers."""

    @abstractmethod
    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each item's cross-entropy. `targets` may also be soft labels: each label's fraction of the votes."""

    def training_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """What training minimises for each item."""
        return self.losses(logits, targets)

    @abstractmethod
    def probabilities(self, logits: Tensor) -> Tensor:
        """A row for each item, and a column for each label."""

    @abstractmethod
    def logits(self, probabilities: Tensor) -> Tensor:
        """The reverse of `probabilities`."""

    @abstractmethod
    def soft_labels(self, targets: Tensor) -> Tensor:
        """`targets` as soft labels, with a column for each label, in float64."""

    @abstractmethod
    def frequencies(self, soft_labels: Tensor) -> Tensor:
        """Each label's frequency in `soft_labels`, smoothed so that none is 0 or 1."""

    @abstractmethod
    def choices(self, logits: Tensor, preferences: Sequence[float] = ()) -> Tensor:
        """The model's predictions, as targets. Each label's probability is first multiplied by its preference."""

    @abstractmethod
    def sums(
        self, logits: Tensor, targets: Tensor, preferences: Sequence[float] = (), bounds: Sequence[float] = ()
    ) -> Sums:
        """The scores of these items, which add up over annotators. `bounds` clip each item's `loss` and `tempered`."""

    def _counts(self, soft_labels: Tensor) -> Tensor:
        """An estimate of how often each label was given before randomised response."""
        mean = soft_labels.double().mean(0)
        return (torch.tensor(self._noise.before(mean.numpy())).clamp(0, 1) if self._noise else mean) * len(soft_labels)

    def _noised(self, log_p: Tensor) -> Tensor:
        """Forward correction (Patrini et al., 2017): log(swap + (keep - swap) * p).

        That is the model's prediction after it has gone through the same noise as the labels. Its expected
        cross-entropy is lowest where the model predicts the true labels, so it does not learn the noise as doubt.
        """
        if not (noise := self._noise):
            return log_p
        return torch.logaddexp(log_p + math.log(noise.keep - noise.swap), torch.full_like(log_p, math.log(noise.swap)))

    def _totals(self, logits: Tensor, targets: Tensor, are_right: Tensor, bounds: Sequence[float]) -> Sums:
        """The counts, and the summed cross-entropy at each temperature that calibration tries."""
        each = (self.losses(logits / temperature, targets) for temperature in (1.0, *TEMPERATURES))
        loss, *tempered = (
            one.nan_to_num(LARGEST_LOSS).double().clamp(0, bound).sum().item()
            for one, bound in zip(each, bounds or repeat(LARGEST_LOSS), strict=False)
        )
        return Sums(len(targets), int(are_right.sum()), loss, tuple(tempered))


class SingleClass(Objective):
    """Each item has exactly one of the labels: a softmax, and its cross-entropy."""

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

    def soft_labels(self, targets: Tensor) -> Tensor:
        return torch.nn.functional.one_hot(targets, len(self.labels)).double()

    def frequencies(self, soft_labels: Tensor) -> Tensor:
        counts = self._counts(soft_labels) + 0.5
        return counts / counts.sum()

    def choices(self, logits: Tensor, preferences: Sequence[float] = ()) -> Tensor:
        return (logits + logits.new_tensor(preferences or 1).log()).argmax(-1)

    def sums(
        self, logits: Tensor, targets: Tensor, preferences: Sequence[float] = (), bounds: Sequence[float] = ()
    ) -> Sums:
        chosen = self.choices(logits, preferences)
        totals = self._totals(logits, targets, chosen == targets, bounds)
        return totals.with_classes(targets.numpy(), chosen.numpy(), len(self.labels))


class Rating(SingleClass):
    """Each item has one step of a scale. The model gives every step a probability, and a near miss costs less."""

    def __init__(self, labels: Sequence[str], weight: float, noise: LabelNoise | None = None) -> None:
        super().__init__(labels, noise)
        gaps = torch.tensor(positions(labels)).diff().abs()
        self._weights = weight * gaps / gaps.sum()

    def training_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Adds the ranked probability score (Epstein 1969): sum_k gap_k * (P(step <= k) - [label <= k])^2.

        Like the cross-entropy, it is lowest at the annotators' true spread, so it does not draw the model to a mean.
        """
        soft_labels = targets if targets.ndim == 2 else torch.zeros_like(logits).scatter_(1, targets[:, None], 1)
        misses = (self._noised(logits.log_softmax(-1)).exp() - soft_labels)[:, :-1]
        # As a product, since cumsum has no deterministic kernel on every GPU.
        below = misses @ misses.new_ones(misses.shape[1], misses.shape[1]).triu()
        return self.losses(logits, targets) + below.square() @ self._weights.to(below)


class LabelSet(Objective):
    """Each item has any number of the labels: a sigmoid for each, and the mean of their cross-entropies."""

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

    def soft_labels(self, targets: Tensor) -> Tensor:
        return targets.double()

    def frequencies(self, soft_labels: Tensor) -> Tensor:
        return (self._counts(soft_labels) + 0.5) / (len(soft_labels) + 1)

    def choices(self, logits: Tensor, preferences: Sequence[float] = ()) -> Tensor:
        return (logits + logits.new_tensor(preferences or 1).log() > 0).float()

    def sums(
        self, logits: Tensor, targets: Tensor, preferences: Sequence[float] = (), bounds: Sequence[float] = ()
    ) -> Sums:
        chosen = self.choices(logits, preferences)
        totals = self._totals(logits, targets, (chosen == targets).all(-1), bounds)
        return totals.with_sets(targets.numpy(), chosen.numpy())


def objective_of(
    task: str, labels: Sequence[str], training_config: TrainingConfig | None = None, noise: LabelNoise | None = None
) -> Objective:
    """The objective of a study.

    Args:
        task: The study's task.
        labels: The study's labels, in their order.
        training_config: Says whether the labels are a rating scale. Only training needs it.
        noise: The randomised response that answers have been through, if any.
    """
    if task == MULTI_LABEL:
        return LabelSet(labels, noise)
    if training_config and training_config.is_scale:
        return Rating(labels, training_config.order_weight, noise)
    return SingleClass(labels, noise)
