"""The mean of the updates: equation 3 of the FLEAD paper when the weights are equal."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from flead_common.weights import BlockRange, Weights

Block = NDArray[np.float64]


def weight_of(examples: int, weighting: str) -> int:
    """The aggregation weight of an update that was trained on `examples` items."""
    return 1 if weighting == "equal" else examples


def mean_block(updates: Mapping[str, Weights], weights: Mapping[str, int], span: BlockRange) -> Block:
    """sum(weight * update) / sum(weight), over the values in `span`.

    `updates` and their aggregation `weights` are by annotator. They are added in the order of the names, so the result
    does not depend on the order in which they came.
    """
    total = np.zeros(span.stop - span.start)
    for name in sorted(updates):
        values, weight = updates[name].block(span), weights[name]
        total += values if weight == 1 else np.multiply(values, weight, dtype=np.float64)
    total /= sum(weights[name] for name in updates)
    return total
