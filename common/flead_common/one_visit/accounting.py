"""From a bound (epsilon, delta) to the noise that gives it, by zero-concentrated differential privacy (zCDP).

Discrete Gaussian noise of variance σ² on a sum that one answer moves by Δ is ρ-zCDP with ρ = Δ² / (2σ²), and the ρ of
several releases add up. The theorems are those of Canonne, Kamath and Steinke (2020).
"""

import math

import numpy as np

WITHDRAWAL_FACTOR = 2
"""A leaver's upload is opened alone with this many times the noise, which spends a fifth of the budget."""
CHECK_FACTOR = 100
"""The range check opens each upload from a link alone, with this many times the noise."""
_ORDERS = 1 + np.logspace(-3, 6, 4000)


def rho_of(epsilon: float, delta: float) -> float:
    """The largest ρ that implies (epsilon, delta), by their corollary 13 at the best of many Rényi orders."""
    return float(((epsilon - _slack(delta)) / _ORDERS).max())


def epsilon_of(rho: float, delta: float) -> float:
    """The smallest epsilon that `rho`-zCDP implies at `delta`."""
    return float((rho * _ORDERS + _slack(delta)).min())


def _slack(delta: float) -> np.ndarray:
    return np.asarray(np.log1p(-1 / _ORDERS) - (math.log(delta) + np.log(_ORDERS)) / (_ORDERS - 1))


def noise_for(sensitivity: float, epsilon: float, delta: float) -> int:
    """The σ at which one sum, a range check and the sender's withdrawal together stay within the bound."""
    releases = 1 + WITHDRAWAL_FACTOR**-2 + CHECK_FACTOR**-2
    return math.ceil(sensitivity * math.sqrt(releases / (2 * rho_of(epsilon, delta))))


def epsilon_after(releases: int, epsilon: float, delta: float) -> float:
    """The total epsilon of so many `releases` of one answer, each within (`epsilon`, `delta`)."""
    return epsilon_of(releases * rho_of(epsilon, delta), delta)
