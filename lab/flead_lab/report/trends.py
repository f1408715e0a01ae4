"""The figures behind the report's charts of learning, of calibration, and of gain against agreement."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from flead_lab.evaluation.inference import Runs
from flead_lab.evaluation.metrics import BINS, Reference, confidence_bins, for_any_label, picked, totals
from flead_lab.evaluation.results import Run
from flead_lab.evaluation.summary import Comparison, Summary
from flead_lab.report.charts import Panel, Points, panels

FEWEST_IN_BIN = 5


def curves(runs: Sequence[Run], metric: Literal["cross_entropy", "accuracy"]) -> list[Panel]:
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for point in run.curve:
            if (value := getattr(point, metric)) is not None and np.isfinite(value):
                values[run.method][int(point.round)].append(value)
    return panels({method: [(at, fmean(own[at])) for at in sorted(own)] for method, own in values.items()})


def reliability(methods: Mapping[str, Runs], reference: Reference, *, is_soft: bool) -> list[Panel]:
    def points(runs: Runs) -> Points:
        probabilities = np.concatenate([run.probabilities for run in runs.values()])
        against = reference.at(np.concatenate([run.items for run in runs.values()]))
        top, confidence = probabilities.argmax(axis=-1), probabilities.max(axis=-1)
        right = picked(against.targets, top) if is_soft else top == against.truth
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


class Team(NamedTuple):
    name: str
    kappa: float | None
    gains: dict[str, float | None]
    """Each method's macro-F1 over the vote's."""


def gains(found: Summary) -> list[Team]:
    """Of everyone and of each subset, from the least agreement to the most. Empty if no subset was run."""
    subsets = [subset for subset in found["subsets"] if subset["variant"] == found["variant"]]
    methods = dict.fromkeys(method for subset in subsets for method in subset["against_vote"])

    def team(name: str, kappa: float | None, part: Comparison) -> Team:
        known = {method: part["methods"][method]["relative_gain"]["mean"] for method in part["against_vote"]}
        return Team(name, kappa, {method: known.get(method) for method in methods})

    teams = [team(", ".join(subset["annotators"]), subset["cohen_kappa"], subset) for subset in subsets]
    everyone = [team("Everyone", found["data"]["cohen_kappa"], found)] if teams else []
    return sorted([*everyone, *teams], key=lambda each: each.kappa or 0)


def gain_panels(teams: Sequence[Team]) -> list[Panel]:
    series: dict[str, Points] = {
        method: [(team.kappa, gain) for team in teams if team.kappa is not None and (gain := team.gains[method])]
        for method in teams[0].gains
    }
    return panels(series, [(kappa, y) for points in series.values() for kappa, gain in points for y in (gain, 1.0)])
