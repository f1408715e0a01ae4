"""The discrete Gaussian, sampled exactly: algorithms 1 to 3 of Canonne, Kamath and Steinke (2020).

That uses only whole numbers, since the low bits of floating-point noise would tell which value it had been added to.
Only the range check's `rounded_gaussian` uses floats.
"""

import math
import random

import numpy as np
from numpy.typing import NDArray


def _bernoulli_exp(numerator: int, denominator: int, rng: random.Random) -> bool:
    """True with probability exp(-numerator / denominator)."""
    while numerator > denominator:
        if not _bernoulli_exp(1, 1, rng):
            return False
        numerator -= denominator
    trial = 1
    while rng.randrange(denominator * trial) < numerator:
        trial += 1
    return trial % 2 == 1


def _discrete_laplace(scale: int, rng: random.Random) -> int:
    """P(x) is proportional to exp(-|x| / scale)."""
    while True:
        if _bernoulli_exp(remainder := rng.randrange(scale), scale, rng):
            quotient = 0
            while _bernoulli_exp(1, 1, rng):
                quotient += 1
            size, is_negative = remainder + scale * quotient, rng.randrange(2)
            if size or not is_negative:
                return -size if is_negative else size


def discrete_gaussian(variance: int, rng: random.Random) -> int:
    """P(x) is proportional to exp(-x² / (2 * variance))."""
    scale = math.isqrt(variance) + 1
    while variance:
        drawn = _discrete_laplace(scale, rng)
        if _bernoulli_exp((abs(drawn) * scale - variance) ** 2, 2 * variance * scale**2, rng):
            return drawn
    return 0


def rounded_gaussian(bits: NDArray[np.uint64], sigma: int) -> NDArray[np.int64]:
    """Normal noise, rounded, from two uniform words for each value (Box and Muller, 1958).

    The range check needs millions of values, too many for the exact sampler. A float's low bits show nothing:
    for answers, rounding drops them, and a vote is a multiple of 2**28.
    """
    first, second = (((bits >> 11) + 0.5) / 2**53).reshape(2, -1)
    return np.asarray(np.rint(sigma * np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)), np.int64)
