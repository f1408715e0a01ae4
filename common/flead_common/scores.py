"""Held-out scores, kept as sums so that those of many annotators can be added."""

import math
from dataclasses import dataclass

LARGEST_LOSS = -math.log(1e-12)
"""One item's cross-entropy is clipped here, so the sum has a bound that the server can check."""
TEMPERATURES = (2**-0.5, 2**0.5, 2.0)
FEWEST_LABELS_TO_JUDGE = 30


@dataclass(frozen=True)
class Sums:
    labels: int = 0
    correct: int = 0
    loss: float = 0.0
    tempered: tuple[float, ...] = ()
    """The loss with the logits divided by each of `TEMPERATURES`. Empty if any scorer's release does not send it."""

    def __add__(self, other: "Sums") -> "Sums":
        scored = [each.tempered for each in (self, other) if each.labels]
        tempered = tuple(map(sum, zip(*scored, strict=False)))
        return Sums(self.labels + other.labels, self.correct + other.correct, self.loss + other.loss, tempered)

    @property
    def cross_entropy(self) -> float:
        return self.loss / self.labels

    @property
    def accuracy(self) -> float:
        return self.correct / self.labels
