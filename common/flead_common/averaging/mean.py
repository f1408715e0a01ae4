"""The mean of a round's updates (equation 3 of the FLEAD paper, when the weights are equal), and of rounds' models.

Each round ends somewhere around a good model, as its last batches and its members left it. The mean of the last few
lies nearer, which is what `averaged_rounds` exports (Izmailov et al. 2018, weight averaging).
"""

import statistics
from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from flead_common.weights import BlockRange, Float32s, Weights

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
