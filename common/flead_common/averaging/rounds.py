"""The mean of the last few rounds' models, for `averaged_rounds` (Izmailov et al. 2018, weight averaging).

Each round ends somewhere around a good model, as its last batches and its members left it. Their mean lies nearer.
"""

import statistics
from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np

from flead_common.weights import Float32s


def rounds_to_average(chosen: int, most: int, stored: Container[int]) -> list[int]:
    """Up to `most` stored rounds, ending at `chosen`. The first half is left out, where much was still to learn."""
    return [*(number for number in range(max(chosen - most, chosen // 2) + 1, chosen) if number in stored), chosen]


def mean_model(models: Sequence[Mapping[str, Float32s]]) -> Mapping[str, Float32s]:
    if len(models) == 1:
        return models[0]
    means = ((name, np.mean([model[name] for model in models], 0, np.float64)) for name in models[0])
    return {name: np.asarray(mean, np.float32) for name, mean in means}


def mean_temperature(temperatures: Iterable[float]) -> float:
    return round(statistics.geometric_mean(temperatures), 3)


def with_averaged(reason: str, rounds: Sequence[int]) -> str:
    """Extend `reason`, which says why the last of `rounds` is exported, with the rounds averaged into it."""
    *others, _ = rounds
    return f"{reason}; averaged with round{'s' * (len(others) > 1)} {', '.join(map(str, others))}" if others else reason
