"""What an annotator adds to each secure sum, and what the server reads from the total."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from flead_common.averaging.mean import Block
from flead_common.scores import TEMPERATURES, Sums
from flead_common.secure.fixed_point import Reals
from flead_common.weights import FLOAT32, Span, Weights, spans

SCORES_LENGTH = 3 + len(TEMPERATURES)


def scores_summand(sums: Sums) -> Reals:
    return np.array(
        [sums.labels, sums.correct, sums.loss, *(sums.tempered or [sums.loss] * len(TEMPERATURES))], np.float64
    )


def scores_of(total: Reals) -> Sums:
    return Sums(round(total[0]), round(total[1]), float(total[2]), tuple(total[3:].tolist()))


def update_length(shared: Weights) -> int:
    return 1 + shared.size // FLOAT32.itemsize


def update_summand(update: Weights, shared: Weights, share: int) -> Reals:
    """share * [1, update - shared]."""
    steps = (np.subtract(update.block(span), shared.block(span), dtype=np.float64) for span in spans(shared.layout))
    summand: Reals = np.concatenate([np.ones(1), *steps]) * share
    return summand


def mean_of(total: Reals, shared: Weights) -> Callable[[Span], Block]:
    """shared + sum(share * (update - shared)) / sum(share), which is the mean of the updates."""
    names = sorted(shared.layout)
    sizes = (len(shared.sources[name]) // FLOAT32.itemsize for name in names)
    starts = dict(zip(names, accumulate(sizes, initial=1), strict=False))

    def block(span: Span) -> Block:
        step: Block = total[starts[span.name] :][span.start : span.stop] / total[0]
        return shared.block(span) + step

    return block
