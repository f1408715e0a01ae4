"""The data and the axes of the report's charts. The templates draw them as SVG."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Literal, NamedTuple, Self, cast

import numpy as np

from flead_lab.evaluation.inference import Difference, Runs
from flead_lab.evaluation.metrics import BINS, Reference, confidence_bins, for_any_label, gather, totals
from flead_lab.evaluation.results import VOTE, Run
from flead_lab.evaluation.summary import Comparison, Subset, Summary
from flead_lab.evaluation.wording import subject_of

WIDTH, TOP, BOTTOM = 400, 10, 44
_HEIGHT, _LEFT, _RIGHT, _NAMES = 270, 58, 14, 128
_PER_PANEL = 3
Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels: the first tick lies at `start`, and the last at `end`."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Sequence[float], start: float, end: float, least_step: float = 0.001) -> Self:
        """An axis from pixel `start` to `end`, with round ticks at least `least_step` apart that cover `values`."""
        low, high = min(values), max(values)
        rough = max((high - low) / 5, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough * 0.999)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([at * step for at in range(first - (first == last), last + 1 + (first == last))], start, end)

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    def at(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def labelled(self) -> Iterator[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.ticks[1] - self.ticks[0]) + 1e-6))
        return ((self.at(tick), f"{tick:z.{digits}f}") for tick in self.ticks)


class Panel(NamedTuple):
    """One line chart."""

    x: Axis
    y: Axis
    series: dict[str, tuple[str, Points]]
    """A method and its points, by colour."""


def panels(series: Mapping[str, Points], extent: Points = ()) -> list[Panel]:
    """Spread `series` over charts of a few lines each. FLEAD and the vote are in every chart, in fixed colours.

    The axes cover `extent`, or else the chart's own points.
    """
    drawn = {method: points for method, points in series.items() if points}
    fixed = {"subject": subject_of(drawn), "vote": VOTE}
    anchors = {colour: (method, drawn.pop(method)) for colour, method in fixed.items() if method in drawn}
    others, found = list(drawn.items()), []
    for start in range(0, max(len(others), bool(anchors)), _PER_PANEL):
        own = anchors | {f"other{at}": one for at, one in enumerate(others[start : start + _PER_PANEL])}
        xs, ys = zip(*(extent or [point for _, points in own.values() for point in points]), strict=True)
        x = Axis.over(xs, _LEFT, WIDTH - _RIGHT, 1 if all(isinstance(value, int) for value in xs) else 0.001)
        found.append(Panel(x, Axis.over(ys, _HEIGHT - BOTTOM, TOP), own))
    return found


def differences(found: Comparison, metric: str) -> tuple[Axis, dict[str, Difference]]:
    """Each method's difference from the vote in `metric`, and an axis that covers their intervals."""
    gaps = {method: own[metric] for method, own in found["against_vote"].items()}
    # The majority class is so far behind that its scale would hide the differences between the others.
    gaps = {method: gap for method, gap in gaps.items() if method != "majority-class"} or gaps
    ends = [end or 0 for gap in gaps.values() for end in (gap["low"], gap["mean"], gap["high"])]
    return Axis.over([0, *ends], _NAMES, WIDTH - _RIGHT - 4), gaps


FEWEST_IN_BIN = 5


def curves(runs: Sequence[Run], metric: Literal["cross_entropy", "accuracy"]) -> list[Panel]:
    """Learning curves: each method's held-out `metric` by round, as a mean over its `runs`."""
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for point in run.curve:
            if (value := getattr(point, metric)) is not None and np.isfinite(value):
                values[run.method][int(point.round)].append(value)
    return panels({method: [(at, fmean(own[at])) for at in sorted(own)] for method, own in values.items()})


def reliability(methods: Mapping[str, Runs], reference: Reference, *, is_soft: bool) -> list[Panel]:
    """Reliability diagrams: confidence against accuracy or, if `is_soft`, against the label's share of the votes."""

    def points(runs: Runs) -> Points:
        probabilities = np.concatenate([run.probabilities for run in runs.values()])
        against = reference.at(np.concatenate([run.items for run in runs.values()]))
        top, confidence = probabilities.argmax(axis=-1), probabilities.max(axis=-1)
        right = gather(against.targets, top) if is_soft else top == against.truth
        bins = [confidence_bins(confidence) == at for at in range(BINS)]
        fewest = FEWEST_IN_BIN * len({seed for seed, _ in runs})
        return [(float(confidence[own].mean()), float(right[own].mean())) for own in bins if own.sum() >= fewest]

    return panels({method: points(runs) for method, runs in methods.items()}, [(0.0, 0.0), (1.0, 1.0)])


def by_dispute(runs: Runs, reference: Reference) -> list[float | None]:
    """Accuracy on the items whose annotators all agree and on the rest, and then cross-entropy on the same."""
    disputed, found = for_any_label((reference.counts > 0).sum(axis=-1) > 1), []
    for chosen in (for_any_label(reference.counts.sum(axis=-1) > 1) & ~disputed, disputed):
        parts = [{name: term[chosen[run.items]] for name, term in run.terms.items()} for run in runs.values()]
        found.append(totals({name: np.concatenate([part[name] for part in parts]) for name in parts[0]}))
    # Not macro-F1, which jumps when a single prediction brings a rare label into one of the two parts.
    return [part[metric] for metric in ("accuracy", "cross_entropy") for part in found]


def gains(found: Summary) -> tuple[list[Subset], list[Panel]]:
    """Relative gain against agreement: the subsets of annotators and the whole, by rising kappa, and scatter plots."""
    everyone: Subset = {
        **cast(Comparison, found),
        "annotators": [],
        "variant": found["variant"],
        "cohen_kappa": found["data"]["cohen_kappa"],
    }
    subsets = sorted(
        (subset for subset in (everyone, *found["subsets"]) if subset["variant"] == found["variant"]),
        key=lambda subset: subset["cohen_kappa"] or 0,
    )
    series: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for method, subset in product(found["against_vote"], subsets):
        gain = subset["methods"].get(method, {}).get("relative_gain")
        if gain and gain["mean"] and subset["cohen_kappa"] is not None:
            series[method].append((subset["cohen_kappa"], gain["mean"]))
    return subsets, panels(
        series, [(kappa, y) for points in series.values() for kappa, gain in points for y in (gain, 1.0)]
    )
