"""What an annotator contributes to the closed form: sums over their items, from which no one vote can be read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from flead_common.weights import Float32s, Layout

Reals = NDArray[np.float64]

_ITEMS_A_DIMENSION = 10
_ITEMS_A_NUMBER = 4
_STEP = 1 / 16
"""About a fifth of what chance moves a sum of labels by, along a direction of length 1."""


def fewest_items(dimensions: int, classes: int) -> int:
    """(dimensions + 1) * (classes - 1) of the numbers depend on labels. With too few items they can be solved."""
    return (dimensions + 1) * max(_ITEMS_A_DIMENSION, _ITEMS_A_NUMBER * (classes - 1))


@dataclass(frozen=True)
class ItemSums:
    """X has a row for each of n items, which is 1 and then its projected vector. Y has a row of its labels' shares.

    Each sum is divided by n, so the mean of several annotators' follows `weighting` as the mean of any updates does.
    """

    gram: Reals
    """X'X / n. No label enters it."""
    cross: Reals
    """X'Y / n."""
    variances: Reals
    """1 / n, and the variance of the noise that was added to each of Y's values over n."""

    @staticmethod
    def layout(dimensions: int, classes: int) -> Layout:
        return {"gram": (dimensions + 1, dimensions + 1), "cross": (dimensions + 1, classes), "variances": (2,)}

    @classmethod
    def of(
        cls,
        vectors: Reals,
        targets: Reals,
        noise: float = 0.0,
        rng: np.random.Generator | None = None,
        codes: Reals | None = None,
    ) -> "ItemSums":
        """With `noise`, each label is first moved at random by about that much. With `codes`, which has a row for
        each label and orthonormal columns, the sums tell labels apart only as those rows do, but for their frequencies.

        X'Y is rounded. To a float's precision, a few dozen numbers would have the bits to spell out hundreds of votes.
        """
        count, centred = len(vectors), vectors - vectors.mean(0)
        if noise:
            targets = targets + np.random.default_rng(rng).normal(0, noise, targets.shape)
        codes = np.eye(targets.shape[1]) if codes is None else codes
        directions, shares = np.linalg.svd(centred, full_matrices=False).U, targets.mean(0)
        rounded = shares + directions @ (np.rint(directions.T @ (targets - shares) @ codes / _STEP) * _STEP) @ codes.T
        rows = np.column_stack([np.ones(count), vectors])
        return cls(rows.T @ rows / count, rows.T @ rounded / count, np.array([1, noise**2]) / count)

    def as_update(self) -> Mapping[str, Float32s]:
        return {entry.name: getattr(self, entry.name).astype(np.float32) for entry in fields(self)}
