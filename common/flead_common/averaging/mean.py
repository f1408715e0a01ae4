"""The mean of the updates: equation 3 of the FLEAD paper when the weights are equal."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from flead_common.weights import BlockRange, Weights

Block = NDArray[np.float64]


def weight_of(examples: int, weighting: str) -> int:
    """The aggregation weight of an update that was trained on `examples` items."""
    return 1 if weighting == "equal" else examples


def mean_block(updates: Mapping[str, Weights], shares: Mapping[str, int], span: BlockRange) -> Block:
    """sum(share * update) / sum(share), added in the order of the annotators' names, whatever order they came in."""
    total = np.zeros(span.stop - span.start)
    for name in sorted(updates):
        values, share = updates[name].block(span), shares[name]
        total += values if share == 1 else np.multiply(values, share, dtype=np.float64)
    total /= sum(shares[name] for name in updates)
    return total
