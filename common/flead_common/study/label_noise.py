"""Label differential privacy by randomised response (Warner, 1965).

Of K labels, the true one is kept with probability e^ε / (e^ε + K - 1), and each other takes its place with probability
1 / (e^ε + K - 1). Whatever is computed from the result is ε-differentially private in any one label.
"""

import hmac
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flead_common.items.annotations import Choice, Example, item_key
from flead_common.study.kit import Terms
from flead_common.study.label_types import label_set, members
from flead_common.study.tasks import MULTI_LABEL


@dataclass(frozen=True)
class LabelNoise:
    labels: tuple[str, ...]
    epsilon: float

    @classmethod
    def of(cls, terms: Terms) -> "LabelNoise | None":
        return noise_of(terms.task, terms.labels, terms.label_epsilon)

    @property
    def _answers(self) -> int:
        return len(self.labels)

    @property
    def _odds(self) -> float:
        return math.exp(self.epsilon)

    @property
    def swap(self) -> float:
        """The chance of becoming one particular other label."""
        return 1 / (self._odds + self._answers - 1)

    @property
    def keep(self) -> float:
        return self._odds * self.swap

    def before(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """The labels' shares that the noise would turn into these, on average. One may come out below 0."""
        return (shares - self.swap) / (self.keep - self.swap)

    @property
    def explanation(self) -> str:
        share = self.swap * (len(self.labels) - 1)
        setting = f"label_epsilon is {self.epsilon:g}"
        if share < 0.01:
            return (
                f"This study swaps fewer than 1 in 100 of your labels for another label at random ({setting}), which "
                "is too few to hide what you chose. Your file is not changed."
            )
        return (
            f"Before it uses your labels, this computer secretly swaps about {round(100 * share)} in 100 of them for "
            f"another label at random ({setting}), so nobody can be sure what you chose for any one item. Your "
            "overall leaning can still show. Your file is not changed."
        )

    def apply(self, examples: Sequence[Example], secret: bytes) -> list[Example]:
        """The same secret, item and label always give the same result, so that repeats cannot be averaged.

        An edited label gets a draw of its own. If it shared the old one's, a result that changed with the edit would
        show how the label had moved. For the same reason, no draw is shared between two values of ε.
        """
        key = hmac.digest(secret, json.dumps([self.labels, float(self.epsilon)]).encode(), "sha256")
        return [Example(example.texts, self._respond(example, key)) for example in examples]

    def _respond(self, example: Example, key: bytes) -> str:
        if isinstance(pair := example.texts, Choice) and item_key(pair[::-1]) < item_key(pair):
            # The same two texts the other way round are the same question, and must not get a second draw.
            other = dict(zip(self.labels, self.labels[::-1], strict=True))
            return other[self._respond(Example(Choice(*pair[::-1]), other[example.label]), key)]
        draw = hmac.digest(key, item_key(example.texts) + example.label.encode(), "sha256")
        if int.from_bytes(draw[:8]) < self.keep * 2**64:
            return example.label
        others = [label for label in self.labels if label != example.label]
        return others[int.from_bytes(draw[8:]) % len(others)]


class SetNoise(LabelNoise):
    """For sets of K labels. Each is a question with two answers and an ε/K of its own, so any two sets differ by ε."""

    @property
    def _answers(self) -> int:
        return 2

    @property
    def _odds(self) -> float:
        return math.exp(self.epsilon / len(self.labels))

    @property
    def explanation(self) -> str:
        setting = f"label_epsilon is {self.epsilon:g}"
        if self.swap < 0.01:
            return (
                f"This study reverses fewer than 1 in 100 of your choices at random ({setting}), which is too few to "
                "hide what you chose. Your file is not changed."
            )
        return (
            f"Before it uses your labels, this computer secretly reverses about {round(100 * self.swap)} in 100 of "
            f"your choices for or against each label ({setting}), so nobody can be sure what you chose for any one "
            "item. Your overall leaning can still show. Your file is not changed."
        )

    def _respond(self, example: Example, key: bytes) -> str:
        item = item_key(example.texts) + example.label.encode()
        draws = {label: hmac.digest(key, item + b"\0" + label.encode(), "sha256") for label in self.labels}
        flipped = {label for label, draw in draws.items() if int.from_bytes(draw[:8]) >= self.keep * 2**64}
        return label_set(flipped.symmetric_difference(members(example.label)))


def noise_of(task: str, labels: Sequence[str], epsilon: float | None) -> LabelNoise | None:
    """The randomised response for a study's `task` and `labels`, or None if it has no `epsilon` for labels."""
    kind = SetNoise if task == MULTI_LABEL else LabelNoise
    return None if epsilon is None else kind(tuple(labels), epsilon)
