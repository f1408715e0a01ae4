"""The report's charts of learning, of calibration, and of gain against agreement."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from flead_lab.inference import Runs
from flead_lab.metrics import BINS, METRICS, Reference, confidence_bins, totals
from flead_lab.report.charts import Series, plot
from flead_lab.report.markup import Html, figures, section, table, tag
from flead_lab.results import VOTE, Run
from flead_lab.summary import Comparison, Summary
from flead_lab.verdict import figure, subject_of, title

_PER_PANEL = 3
_FEWEST_IN_BIN = 5


def _panels(series: Sequence[Series]) -> Iterator[tuple[list[Series], list[str]]]:
    """Many lines in one chart cannot be told apart. FLEAD and the vote are in each, in colours of their own."""
    found = {one.method: one for one in series if one.points}
    fixed = [(subject_of(found), "subject"), (VOTE, "vote")]
    anchors = {colour: found.pop(method) for method, colour in fixed if method in found}
    others = list(found.values())
    for start in range(0, max(len(others), bool(anchors)), _PER_PANEL):
        panel = anchors | {f"other{at}": one for at, one in enumerate(others[start : start + _PER_PANEL])}
        yield list(panel.values()), list(panel)


def _points(series: Sequence[Series]) -> list[tuple[float, float]]:
    return [point for one in series for point in one.points]


def _curves(runs: Sequence[Run], metric: Literal["cross_entropy", "accuracy"]) -> list[Series]:
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for point in run.curve:
            if (value := getattr(point, metric)) is not None and np.isfinite(value):
                values[run.method][int(point.round)].append(value)
    return [Series(method, [(at, fmean(own[at])) for at in sorted(own)]) for method, own in values.items()]


def curves_section(runs: Sequence[Run]) -> Html:
    loss, accuracy = _curves(runs, "cross_entropy"), _curves(runs, "accuracy")
    if not loss:
        return section("Learning curves", "No items were held out in training, so there are no curves.")
    charts = [
        plot(f"Held-out {name.lower()}", ("Round", name), *panel, _points(panel[0]))
        for name, series in (("Cross-entropy", loss), ("Accuracy", accuracy))
        for panel in _panels(series)
    ]
    lead = "Scores on the items held out of training, not on the test items, as a mean over folds and seeds."
    return section("Learning curves", lead, figures(charts))


def _reliability(runs: Runs, reference: Reference, soft: bool) -> list[tuple[float, float]]:
    probabilities = np.concatenate([run.probabilities for run in runs.values()])
    against = reference.at(np.concatenate([run.items for run in runs.values()]))
    top, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    right = against.targets[np.arange(len(top)), top] if soft else top == against.truth
    bins = [confidence_bins(confidence) == at for at in range(BINS)]
    fewest = _FEWEST_IN_BIN * len({seed for seed, _ in runs})
    return [(float(confidence[own].mean()), float(right[own].mean())) for own in bins if own.sum() >= fewest]


def calibration_section(methods: Mapping[str, Runs], reference: Reference) -> Html:
    kinds = {
        True: ("Against the annotators (soft ECE)", "Annotators' share for that label"),
        False: ("Against the gold label (ECE)", "Accuracy"),
    }
    charts = [
        plot(caption, ("Probability of the predicted label", name), *panel, [(0.0, 0.0), (1.0, 1.0)], guide=(1, 0))
        for soft, (caption, name) in kinds.items()
        for panel in _panels([Series(method, _reliability(runs, reference, soft)) for method, runs in methods.items()])
    ]
    lead = (
        "A method on the dashed line is as sure as it should be, and one below it is too sure. A bin with fewer than "
        f"{_FEWEST_IN_BIN} test items is not drawn."
    )
    return section("Calibration", lead, figures(charts))


def _by_dispute(methods: Mapping[str, Runs], reference: Reference) -> Html:
    """Scores on the items whose annotators all agree, and on the rest."""
    given = (reference.counts > 0).sum(axis=1)
    kinds = {"unanimous": (given == 1) & (reference.counts.sum(axis=1) > 1), "disputed": given > 1}

    def scores(runs: Runs, chosen: NDArray[np.bool_]) -> dict[str, float | None]:
        parts = [{name: term[chosen[run.items]] for name, term in run.terms.items()} for run in runs.values()]
        return totals({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    # Not macro-F1, which jumps when a single prediction brings a rare label into one of the two parts.
    metrics = ("accuracy", "cross_entropy")
    found = {method: [scores(runs, chosen) for chosen in kinds.values()] for method, runs in methods.items()}
    rows = ([title(method), *(figure(part[name]) for name in metrics for part in own)] for method, own in found.items())
    return table(["Method", *(f"{METRICS[name].title}, {kind}" for name in metrics for kind in kinds)], rows)


def _gain(part: Comparison, method: str) -> float | None:
    return own["mean"] if (own := part["methods"].get(method, {}).get("relative_gain")) else None


def _by_subset(found: Summary) -> list[Html]:
    subsets = [subset for subset in found["subsets"] if subset["variant"] == found["variant"]]
    if not subsets:
        return []
    parts: list[tuple[str, float | None, Comparison]] = [("Everyone", found["data"]["cohen_kappa"], found)]
    parts += [(", ".join(subset["annotators"]), subset["cohen_kappa"], subset) for subset in subsets]
    parts.sort(key=lambda part: part[1] or 0)
    methods = list(dict.fromkeys(method for subset in subsets for method in subset["against_vote"]))
    series = [
        Series(
            method, [(kappa, gain) for _, kappa, part in parts if kappa is not None and (gain := _gain(part, method))]
        )
        for method in methods
    ]
    extent = [*_points(series), *((kappa, 1.0) for kappa, _ in _points(series))]
    names = ("Mean Cohen's kappa", "Relative gain in macro-F1")
    charts = [plot("A dot for each subset", names, *one, extent, guide=(0, 1), lines=False) for one in _panels(series)]
    rows = ([name, figure(kappa), *(figure(_gain(part, method)) for method in methods)] for name, kappa, part in parts)
    lead = (
        "Relative gain is a method's macro-F1 over the vote's, so above 1 the method is ahead. Each subset is trained "
        "on, and scored against, its own annotators alone. The subsets share items and people, so the dots are not "
        "independent, and a slope among them is only a hint."
    )
    listing = tag("details", tag("summary", "The figures"), table(["Annotators", "Kappa", *map(title, methods)], rows))
    return [tag("h3", "Subsets of the annotators"), tag("p", lead, class_="lead"), figures(charts), listing]


def gain_section(found: Summary, methods: Mapping[str, Runs], reference: Reference) -> Html:
    parts = _by_subset(found)
    if found["against_vote"]:
        parts += [tag("h3", "Unanimous and disputed test items"), _by_dispute(methods, reference)]
    return section("Gain against agreement", "", *parts) if parts else Html()
