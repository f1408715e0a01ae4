"""Temperature scaling (Guo et al. 2017) from sums alone: the logits are divided by one number.

Each annotator trains towards their own hard labels, so the mean of their models is surer than the group is. A client
adds up its held-out loss at a few fixed temperatures, and the best one is read from the curve through the totals.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flead_common.scoring.sums import FEWEST_LABELS_TO_JUDGE, TEMPERATURES, Sums

USUAL_TEMPERATURE = 1.15
_SPREAD = 0.2
"""A normal prior on the temperature's logarithm, from development sets. A few dozen items cannot settle it alone."""
LABELS_AN_ITEM = 3
"""The assumed labels per item. Labels of one item are correlated, and the server cannot count the items."""


class Calibration(NamedTuple):
    temperature: float
    cross_entropy: float


@lru_cache(2**17)
def calibration(sums: Sums) -> Calibration:
    """The most probable temperature given the held-out `sums`, and the cross-entropy at it. 1 if they are too few."""
    if not sums.tempered or sums.labels < FEWEST_LABELS_TO_JUDGE:
        return Calibration(1.0, sums.cross_entropy)
    known = np.log([1.0, *TEMPERATURES])
    tried = np.linspace(known.min(), known.max(), 151)
    losses = np.polyval(np.polyfit(known, [sums.loss, *sums.tempered], len(TEMPERATURES)), tried)
    best = np.argmin(losses / LABELS_AN_ITEM + (tried - math.log(USUAL_TEMPERATURE)) ** 2 / (2 * _SPREAD**2))
    return Calibration(round(math.exp(tried[best]), 3), max(float(losses[best]), 0.0) / sums.labels)
