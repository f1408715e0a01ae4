"""An update as an annotator adds it to a secure sum, and the mean that the server reads from the total."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from flead_common.averaging.mean import Block
from flead_common.secure.masking import Reals
from flead_common.weights import FLOAT32, BlockRange, Weights, spans


def update_length(shared: Weights) -> int:
    return 1 + shared.size // FLOAT32.itemsize


def update_summand(update: Weights, shared: Weights, share: int) -> Reals:
    """share * [1, update - shared]."""
    steps = (np.subtract(update.block(span), shared.block(span), dtype=np.float64) for span in spans(shared.layout))
    summand: Reals = np.concatenate([np.ones(1), *steps]) * share
    return summand


def mean_of(total: Callable[[int, int], Reals], shared: Weights) -> Callable[[BlockRange], Block]:
    """shared + sum(share * (update - shared)) / sum(share), which is the mean of the updates.

    `total` gives the sum's values from one place up to another.
    """
    names = sorted(shared.layout)
    sizes = (len(shared.sources[name]) // FLOAT32.itemsize for name in names)
    starts = dict(zip(names, accumulate(sizes, initial=1), strict=False))
    (shares,) = total(0, 1)

    def block(span: BlockRange) -> Block:
        step: Block = total(starts[span.name] + span.start, starts[span.name] + span.stop) / shares
        return shared.block(span) + step

    return block
