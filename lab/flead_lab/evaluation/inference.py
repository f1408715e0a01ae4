"""Confidence intervals and significance tests for the scores of methods.

A score is the mean over folds and seeds. Its interval comes from a bootstrap over the test items and the seeds (Sellam
et al. 2022). The paired test is a permutation test, which swaps two methods' predictions at random (Noreen 1989). Both
move whole groups of items, such as a sentence's words, which are not independent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from flead_common.items.annotations import group_key
from flead_common.scoring.sums import defined, ratio
from flead_common.seeds import derive_seed
from flead_lab.evaluation.label_types import Floats, Ints
from flead_lab.evaluation.metrics import CALIBRATION, METRICS, ItemTerms, Reference, item_terms, metrics_from_sums
from flead_lab.evaluation.results import Corpus, Run

RESAMPLES = 2000
ALPHA = 0.05
LEVEL = 1 - ALPHA
_POOLED = (*CALIBRATION, "any_annotator")
"""Metrics that pool all of a seed's folds: one fold has too few items in a bin, and too few mistakes."""
_CHUNK = 50
_ROUNDING = 1e-12

Direction = Literal["better", "worse", "noise"]


class Estimate(TypedDict):
    """A score, with the ends of its confidence interval."""

    mean: float | None
    low: float | None
    high: float | None


class Difference(Estimate):
    """One method's score minus another's, with the paired test's result."""

    p: float | None
    outcome: Direction


def groups_of(corpus: Corpus) -> Ints:
    """The number of each item's group in `corpus`. Repeated texts, or a sentence's words, are one group."""
    places: dict[bytes, int] = {}
    return np.array([places.setdefault(group_key(texts), len(places)) for texts in corpus.texts], np.int64)


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """A run's predictions and metric terms on its labelled test items, in the corpus's order."""

    items: Ints
    probabilities: Floats
    terms: ItemTerms

    @classmethod
    def of(cls, run: Run, reference: Reference) -> Self:
        order = np.argsort(run.items)
        order = order[reference.known[run.items[order]]]
        items, probabilities = run.items[order], run.probabilities[order]
        predicted = reference.label_type.predict(probabilities, run.preferences)
        return cls(items, probabilities, item_terms(probabilities, reference.at(items), predicted))


Runs = Mapping[tuple[int, int], ScoredRun]
"""A method's runs, by seed and fold."""
Draws = dict[str, Floats]
"""For each metric, its value on the real data and then on each resample."""


def paired(one: Runs, other: Runs) -> tuple[Runs, Runs]:
    """Keep only the seeds and folds in which both methods were tested on the same items."""
    both = [key for key in one if key in other and np.array_equal(one[key].items, other[key].items)]
    return {key: one[key] for key in both}, {key: other[key] for key in both}


def _mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """The weighted mean along the first axis, ignoring NaN."""
    return ratio(np.nansum(values * weights, axis=0), (~np.isnan(values) * weights).sum(axis=0))


def _by_seed(sums: Mapping[tuple[int, int], ItemTerms]) -> dict[str, Floats]:
    """Each metric, with a row for each seed, from the `sums` of each seed and fold."""

    def over_folds(folds: Sequence[ItemTerms]) -> dict[str, Floats]:
        stacked = _stacked(folds)
        pooled = metrics_from_sums({name: values.sum(axis=0) for name, values in stacked.items()})
        return {
            name: pooled[name] if name in _POOLED else _mean(own) for name, own in metrics_from_sums(stacked).items()
        }

    seeds = sorted({seed for seed, _ in sums})
    return _stacked([over_folds([own for key, own in sums.items() if key[0] == seed]) for seed in seeds])


def _stacked(parts: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


def estimate(draws: Floats, metric: str = "") -> Estimate:
    """The score and percentile interval of one `metric`, from its `draws`: the real data's, then the resamples'."""
    value, resampled = draws[0], draws[1:][np.isfinite(draws[1:])]
    if not np.isfinite(value) or not len(resampled):
        return {"mean": defined(value), "low": None, "high": None}
    if metric in CALIBRATION:
        # Resampling adds noise to every bin, and noise only ever raises a sum of absolute values.
        resampled = np.clip(resampled + value - np.median(resampled), 0, 1)
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    return {"mean": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


class Resampler:
    """Bootstrap resamples and random swaps that all methods share, so that their differences are paired.

    Args:
        groups: Each item's group, from `groups_of`.
        tested: The items to resample.
        seed: Of the random draws.
    """

    def __init__(self, groups: Ints, tested: Ints, seed: int) -> None:
        self._seed = derive_seed("resamples", seed)
        self._random, known = np.random.default_rng(self._seed), np.unique(groups[tested])
        self._group = np.searchsorted(known, groups)
        self._times = np.ones((RESAMPLES + 1, len(known)), np.uint8)
        for row in self._times[1:]:
            row[:] = np.bincount(self._random.integers(len(known), size=len(known)), minlength=len(known))

    @cached_property
    def _swaps(self) -> NDArray[np.uint8]:
        """1 for each group whose two predictions are swapped. The first row is the real data, with no swap."""
        swaps = self._random.integers(2, size=self._times.shape, dtype=np.uint8)
        swaps[0] = 0
        return swaps

    def _sums(self, weights: NDArray[np.uint8], items: Ints, terms: ItemTerms) -> ItemTerms:
        """The sums of `terms` under each row of `weights`, which says how often each group counts."""
        groups, places = np.unique(self._group[items], return_inverse=True)
        columns = np.column_stack(list(terms.values()))
        table = np.zeros((len(groups), columns.shape[1]))
        np.add.at(table, places, columns)
        sums = np.vstack([weights[at : at + _CHUNK].take(groups, 1) @ table for at in range(0, len(weights), _CHUNK)])
        edges = np.cumsum([term[0].size for term in terms.values()])
        parts = zip(terms.items(), np.split(sums, edges[:-1], axis=1), strict=True)
        return {name: part.reshape(len(weights), *term.shape[1:]) for (name, term), part in parts}

    def draws(self, runs: Runs) -> Draws:
        """Each metric of one method's `runs`, on the real data and on each resample."""
        found = _by_seed({key: self._sums(self._times, run.items, run.terms) for key, run in runs.items()})
        seeds = len({seed for seed, _ in runs})
        drawn = np.random.default_rng(self._seed).multinomial(seeds, [1 / seeds] * seeds, RESAMPLES)
        times = np.vstack([np.ones(seeds), drawn]).T
        return {name: _mean(values, times) for name, values in found.items()}

    def p_values(self, one: Runs, other: Runs) -> dict[str, float | None]:
        """The two-sided permutation test: how often random swaps give a gap at least as wide as the real one."""
        left, right = dict[tuple[int, int], ItemTerms](), dict[tuple[int, int], ItemTerms]()
        for key, run in one.items():
            ours, theirs = run.terms, other[key].terms
            moved = self._sums(self._swaps, run.items, {name: theirs[name] - ours[name] for name in ours})
            left[key] = {name: ours[name].sum(axis=0) + moved[name] for name in ours}
            right[key] = {name: theirs[name].sum(axis=0) - moved[name] for name in ours}
        ours, theirs = _by_seed(left), _by_seed(right)
        gaps = {name: np.abs(_mean(ours[name]) - _mean(theirs[name])) for name in ours}
        return {
            name: None if np.isnan(gap[0]) else float((gap[~np.isnan(gap)] >= gap[0] - _ROUNDING).mean())
            for name, gap in gaps.items()
        }


def difference(metric: str, ours: Floats, theirs: Floats, swapped: float | None) -> Difference:
    """Compare two methods' draws of `metric`. Its p is the larger of the bootstrap's and `swapped`.

    `swapped` is the permutation test's p. That test is exact however few the items, but takes the trained models as
    given. The bootstrap varies the seeds too.
    """
    gaps = ours - theirs
    resampled = gaps[1:][np.isfinite(gaps[1:])]
    if swapped is None or not len(resampled):
        return {**estimate(gaps), "p": None, "outcome": "noise"}
    beyond_zero = min((resampled <= _ROUNDING).sum(), (resampled >= -_ROUNDING).sum())
    p = min(1.0, max(swapped, 2 * (int(beyond_zero) + 1) / (len(resampled) + 1)))
    side: Direction = "better" if (gaps[0] > 0) == METRICS[metric].higher_is_better else "worse"
    return {**estimate(gaps), "p": p, "outcome": side if p < ALPHA else "noise"}
