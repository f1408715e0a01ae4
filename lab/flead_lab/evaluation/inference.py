"""How much of a score, or of a difference between two methods, could be chance.

A score is the mean over folds and seeds. Its interval comes from resampling the test items and the seeds together
(Sellam et al. 2022), and the paired test swaps the two methods' predictions at random (Noreen 1989). Both move whole
groups, such as a sentence's words, since items within one are not independent.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from flead_common.items.annotations import group_key
from flead_common.scoring.sums import defined, ratio
from flead_common.seeds import derive_seed
from flead_lab.evaluation.metrics import METRICS, Reference, Tally, measures, tally
from flead_lab.evaluation.results import Corpus, Floats, Ints, Run

RESAMPLES = 2000
ALPHA = 0.05
LEVEL = 1 - ALPHA
_CALIBRATION = ("ece", "soft_ece")
_POOLED = (*_CALIBRATION, "any_annotator")
"""Taken over all of a seed's folds at once: one fold has too few items in a bin, and too few mistakes."""
_CHUNK = 200
_ROUNDING = 1e-12

Direction = Literal["better", "worse", "noise"]


class Estimate(TypedDict):
    mean: float | None
    low: float | None
    high: float | None


class Difference(Estimate):
    """One method's score less the other's."""

    p: float | None
    outcome: Direction


def groups_of(corpus: Corpus) -> Ints:
    places: dict[bytes, int] = {}
    return np.array([places.setdefault(group_key(texts), len(places)) for texts in corpus.texts], np.int64)


@dataclass(frozen=True, eq=False)
class Scored:
    """A run, on those of its test items that have a label, in the corpus's order."""

    items: Ints
    probabilities: Floats
    terms: Tally

    @classmethod
    def of(cls, run: Run, reference: Reference) -> Self:
        order = np.argsort(run.items)
        order = order[reference.known[run.items[order]]]
        items, probabilities = run.items[order], run.probabilities[order]
        predicted = reference.label_type.predict(probabilities, run.preferences)
        return cls(items, probabilities, tally(probabilities, reference.at(items), predicted))


Runs = Mapping[tuple[int, int], Scored]
"""A method's runs, by seed and fold."""
Draws = dict[str, Floats]
"""For each metric, its value on the real data and then on each resample."""


def paired(one: Runs, other: Runs) -> tuple[Runs, Runs]:
    """The runs that both methods have, on the same items."""
    both = [key for key in one if key in other and np.array_equal(one[key].items, other[key].items)]
    return {key: one[key] for key in both}, {key: other[key] for key in both}


def _mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """Along the first axis, of those that are defined."""
    return ratio(np.nansum(values * weights, axis=0), (~np.isnan(values) * weights).sum(axis=0))


def _by_seed(sums: Iterable[tuple[int, Tally]]) -> dict[str, Floats]:
    """From each run's seed and sums, each metric with a row for each seed."""
    folds: dict[int, list[Tally]] = defaultdict(list)
    for seed, fold in sums:
        folds[seed].append(fold)
    rows: dict[str, list[Floats]] = defaultdict(list)
    for seed in sorted(folds):
        stacked = {name: np.stack([fold[name] for fold in folds[seed]]) for name in folds[seed][0]}
        pooled = measures({name: values.sum(axis=0) for name, values in stacked.items()})
        for name, values in measures(stacked).items():
            rows[name].append(pooled[name] if name in _POOLED else _mean(values))
    return {name: np.stack(values) for name, values in rows.items()}


def estimate(draws: Floats, metric: str = "") -> Estimate:
    value, resampled = draws[0], draws[1:][np.isfinite(draws[1:])]
    if not np.isfinite(value) or not len(resampled):
        return {"mean": defined(value), "low": None, "high": None}
    if metric in _CALIBRATION:
        # Resampling adds noise to every bin, and noise only ever raises a sum of absolute values.
        resampled = np.clip(resampled + value - np.median(resampled), 0, 1)
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    return {"mean": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


class Resampler:
    """One set of resamples for all methods, so that their differences are paired."""

    def __init__(self, groups: Ints, tested: Ints, seed: int) -> None:
        self._seed = derive_seed("resamples", seed)
        random, known = np.random.default_rng(self._seed), np.unique(groups[tested])
        self._group = np.searchsorted(known, groups)
        self._times = np.ones((RESAMPLES + 1, len(known)), np.uint8)
        for row in self._times[1:]:
            row[:] = np.bincount(random.integers(len(known), size=len(known)), minlength=len(known))
        self._swaps = random.integers(2, size=self._times.shape, dtype=np.uint8)
        self._swaps[0] = 0

    def _sums(self, weights: NDArray[np.uint8], items: Ints, terms: Tally) -> Tally:
        groups, places = np.unique(self._group[items], return_inverse=True)
        columns = np.column_stack(list(terms.values()))
        table = np.zeros((len(groups), columns.shape[1]))
        np.add.at(table, places, columns)
        sums = np.vstack([weights[at : at + _CHUNK].take(groups, 1) @ table for at in range(0, len(weights), _CHUNK)])
        edges = np.cumsum([term[0].size for term in terms.values()])
        parts = zip(terms.items(), np.split(sums, edges[:-1], axis=1), strict=True)
        return {name: part.reshape(len(weights), *term.shape[1:]) for (name, term), part in parts}

    def draws(self, runs: Runs) -> Draws:
        found = _by_seed((seed, self._sums(self._times, run.items, run.terms)) for (seed, _), run in runs.items())
        seeds = len({seed for seed, _ in runs})
        drawn = np.random.default_rng(self._seed).multinomial(seeds, [1 / seeds] * seeds, RESAMPLES)
        times = np.vstack([np.ones(seeds), drawn]).T
        return {name: _mean(values, times) for name, values in found.items()}

    def p_values(self, one: Runs, other: Runs) -> dict[str, float | None]:
        """Two-sided: how often swapping at random gives a gap as wide as the real one."""
        sides: tuple[list[tuple[int, Tally]], list[tuple[int, Tally]]] = ([], [])
        for key, run in one.items():
            ours, theirs = run.terms, other[key].terms
            moved = self._sums(self._swaps, run.items, {name: theirs[name] - ours[name] for name in ours})
            sides[0].append((key[0], {name: ours[name].sum(axis=0) + moved[name] for name in ours}))
            sides[1].append((key[0], {name: theirs[name].sum(axis=0) - moved[name] for name in ours}))
        left, right = map(_by_seed, sides)
        gaps = {name: np.abs(_mean(left[name]) - _mean(right[name])) for name in left}
        return {
            name: None if np.isnan(gap[0]) else float((gap[~np.isnan(gap)] >= gap[0] - _ROUNDING).mean())
            for name, gap in gaps.items()
        }


def difference(metric: str, ours: Floats, theirs: Floats, swapped: float | None) -> Difference:
    """Its p is the larger of the swapping test's and the resamples'.

    Swapping is exact however few the items, but takes the trained models as given. Resampling varies the seeds too.
    """
    gaps = ours - theirs
    resampled = gaps[1:][np.isfinite(gaps[1:])]
    if swapped is None or not len(resampled):
        return {**estimate(gaps), "p": None, "outcome": "noise"}
    beyond_zero = min((resampled <= _ROUNDING).sum(), (resampled >= -_ROUNDING).sum())
    p = min(1.0, max(swapped, 2 * (int(beyond_zero) + 1) / (len(resampled) + 1)))
    side: Direction = "better" if (gaps[0] > 0) == METRICS[metric].higher_is_better else "worse"
    return {**estimate(gaps), "p": p, "outcome": side if p < ALPHA else "noise"}
