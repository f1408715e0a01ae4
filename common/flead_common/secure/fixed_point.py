"""Real numbers as the whole numbers that SecAgg+ adds, with nothing clipped.

Flower clips each value to a range, and rounds it to one of at most 2**30 levels. No one range suits both a small step
of a weight and the same step times a million items. So a value is rounded here, to a multiple of `RESOLUTION`, and is
handed over as two digits in base 2**30. Each fits Flower's range and lies on one of its levels, and the sum is exact.
"""

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]
Digits = NDArray[np.int32]

RESOLUTION = 2.0**-28
LARGEST = 2e9
BASE = 2**30
MODULUS = 2**40
"""Has room for the sum of 1,024 digits."""


class OutOfRange(ValueError):
    """A value that is not finite, or is beyond `LARGEST`."""


def to_digits(values: Reals) -> Digits:
    """The high digits, and then the low ones. Each lies in [-BASE / 2, BASE / 2)."""
    if not np.abs(values).max() <= LARGEST:
        raise OutOfRange
    high, low = np.divmod(np.rint(values / RESOLUTION).astype(np.int64) + BASE // 2, BASE)
    return np.concatenate([high, low - BASE // 2]).astype(np.int32)


def from_digits(sums: Reals) -> Reals:
    """The sum of the values, from the sums of their digits."""
    high, low = np.split(np.rint(sums), 2)
    total: Reals = (high * BASE + low) * RESOLUTION
    return total
