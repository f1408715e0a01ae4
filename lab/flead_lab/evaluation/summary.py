"""A comparison as JSON: each method's scores with their intervals, the paired tests, and the verdict."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from flead_common.errors import UserError
from flead_common.scoring.sums import CLIP, defined, ratio
from flead_lab.evaluation.agreement import Agreement, Pairs
from flead_lab.evaluation.inference import (
    LEVEL,
    RESAMPLES,
    Difference,
    Estimate,
    Resampler,
    Runs,
    ScoredRun,
    difference,
    estimate,
    groups_of,
    paired,
)
from flead_lab.evaluation.label_types import Ints
from flead_lab.evaluation.metrics import Reference
from flead_lab.evaluation.results import VOTE, Corpus, Results, Run
from flead_lab.evaluation.wording import SOFT, contrast, subject_of, verdict

VERSION = 1


class SharedMistakes(TypedDict):
    """any_annotator on the items that both a method and the vote get wrong (the FLEAD paper's Table 10)."""

    mistakes: int
    """Summed over seeds."""
    method: float | None
    vote: float | None


class Training(TypedDict):
    """What one method's training took, over all its runs."""

    runs: int
    seconds: float
    chosen_rounds: list[int]


class Comparison(TypedDict):
    """The methods' scores and paired tests, for one variant of the settings and one subset of the annotators."""

    verdict: str
    methods: dict[str, dict[str, Estimate]]
    against_vote: dict[str, dict[str, Difference]]
    against_soft: dict[str, dict[str, Difference]]
    soft_verdict: str | None
    shared_mistakes: dict[str, SharedMistakes]
    training: dict[str, Training]
    test_items: int
    seeds: int
    folds: int


class Subset(Comparison):
    annotators: list[str]
    variant: str
    cohen_kappa: float | None


class Data(TypedDict):
    items: int
    annotators: int
    labels: list[str]
    ordered: bool
    multi_label: bool
    cohen_kappa: float | None
    krippendorff_alpha: float | None


class Summary(Comparison):
    version: int
    name: str
    variant: str
    """The variant of the settings that the top level describes."""
    variants: dict[str, Comparison]
    """Empty unless there was a sweep."""
    subsets: list[Subset]
    data: Data
    scoring: dict[str, object]
    settings: dict[str, object]
    descriptions: dict[str, str]
    notes: list[str]
    reading: dict[str, object] | None
    test_reading: dict[str, object] | None


def scored(runs: Sequence[Run], reference: Reference) -> dict[str, Runs]:
    """Score `runs` against `reference`, and group them by method. Raises `UserError` if one diverged."""
    methods: dict[str, dict[tuple[int, int], ScoredRun]] = defaultdict(dict)
    for run in runs:
        if not np.isfinite(run.probabilities).all():
            raise UserError(f"{run.method} diverged: its predictions are not numbers. Lower learning_rate.")
        if reference.known[run.items].any():
            methods[run.method][run.seed, run.fold] = ScoredRun.of(run, reference)
    return dict(methods)


def _shared_mistakes(ours: Runs, theirs: Runs) -> SharedMistakes:
    total = np.zeros(3)
    for key, run in ours.items():
        both = run.terms["mistakes"] * theirs[key].terms["mistakes"]
        total += both.sum(), both @ run.terms["backed"], both @ theirs[key].terms["backed"]
    method, vote = ratio(total[1:], total[0])
    return {"mistakes": int(total[0]), "method": defined(method), "vote": defined(vote)}


def _comparison(results: Results, corpus: Corpus, groups: Ints, runs: Sequence[Run]) -> Comparison:
    methods = scored(runs, Reference.of(corpus, results.seed, results.soft_target))
    tested = np.unique([item for own in methods.values() for run in own.values() for item in run.items.tolist()])
    resampler = Resampler(groups, tested.astype(np.int64), results.seed)
    draws = {method: resampler.draws(own) for method, own in methods.items()}
    scores = {method: {name: estimate(own[name], name) for name in own} for method, own in draws.items()}
    subject = subject_of(methods)
    gaps: dict[str, dict[str, dict[str, Difference]]] = {VOTE: {}, SOFT: {}}
    shared = {}
    for method, rival in [*((method, VOTE) for method in methods if method != VOTE), (subject or "", SOFT)]:
        ours, theirs = paired(methods.get(method, {}), methods.get(rival, {}))
        if not ours:
            continue
        left = draws[method] if len(ours) == len(methods[method]) else resampler.draws(ours)
        right = draws[rival] if len(ours) == len(methods[rival]) else resampler.draws(theirs)
        tests = resampler.p_values(ours, theirs)
        gaps[rival][method] = {name: difference(name, left[name], right[name], p) for name, p in tests.items()}
        if rival == VOTE:
            # Equation 5 of the FLEAD paper.
            scores[method]["relative_gain"] = estimate(ratio(left["macro_f1"], right["macro_f1"]))
            shared[method] = _shared_mistakes(ours, theirs)
    return {
        "verdict": verdict(scores, gaps[VOTE]),
        "methods": scores,
        "against_vote": gaps[VOTE],
        "against_soft": gaps[SOFT],
        "soft_verdict": contrast(scores, subject, SOFT, gaps[SOFT][subject]) if subject and gaps[SOFT] else None,
        "shared_mistakes": shared,
        "training": {method: _training([run for run in runs if run.method == method]) for method in methods},
        "test_items": len(tested),
        "seeds": len({run.seed for run in runs}),
        "folds": len({run.fold for run in runs}),
    }


def _training(runs: Sequence[Run]) -> Training:
    chosen = [int(run.chosen_round) for run in runs if run.chosen_round is not None]
    return {"runs": len(runs), "seconds": float(sum(run.seconds for run in runs)), "chosen_rounds": chosen}


def summary(results: Results) -> Summary:
    """Score the `results` of `compare`, as `flead compare --json` prints them. docs/methods.md explains each key."""
    corpus, groups = results.corpus, groups_of(results.corpus)
    parts: dict[tuple[str, tuple[str, ...]], list[Run]] = defaultdict(list)
    for run in results.runs:
        parts[run.variant, run.annotators].append(run)
    variants: dict[str, Comparison] = {}
    subsets: list[Subset] = []
    for (variant, names), runs in parts.items():
        if names:
            few = corpus.only(names)
            found = _comparison(results, few, groups, runs)
            subsets.append(
                {"annotators": list(names), "variant": variant, "cohen_kappa": Pairs.of(few).mean_kappa, **found}
            )
        else:
            variants[variant] = _comparison(results, corpus, groups, runs)
    first, agreement = next(iter(variants), ""), Agreement.of(corpus, Pairs.of(corpus))
    return {
        "version": VERSION,
        "name": results.name,
        **(variants.get(first) or _comparison(results, corpus, groups, [])),
        "variant": first,
        "variants": variants if len(variants) > 1 else {},
        "subsets": subsets,
        "data": {
            "items": len(corpus.texts),
            "annotators": 0 if corpus.anonymous else len(corpus.annotators),
            "labels": list(corpus.labels),
            "ordered": corpus.ordered,
            "multi_label": corpus.label_type.is_multi_label,
            "cohen_kappa": agreement.cohen_kappa,
            "krippendorff_alpha": agreement.krippendorff_alpha,
        },
        "scoring": {"soft_target": results.soft_target, "clip": CLIP, "level": LEVEL, "resamples": RESAMPLES},
        "settings": dict(results.settings),
        "descriptions": dict(results.descriptions),
        "notes": list(results.notes),
        "reading": results.reading.as_json() if results.reading else None,
        "test_reading": results.test_reading.as_json() if results.test_reading else None,
    }
