"""Any predictions, scored against any annotations."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flead_common.annotations import Choice, Picture, Span, Word, shown
from flead_common.errors import UserError
from flead_common.labels import label_key
from flead_common.reading import Pooled, limits
from flead_common.reading.phrases import counted, listed, quoted
from flead_lab.inference import Resampler, Scored, estimate, groups_of
from flead_lab.joining import Join, Joined, join, join_scores
from flead_lab.metrics import CLIP, Reference, defined, ratio, require_numbers, tally, totals
from flead_lab.predictions import Predictions, distributions, read_predictions
from flead_lab.results import NO_GOLD, Corpus, Ints, SoftTarget

_TASKS = {Span: "span_classification", Word: "token_tagging", Choice: "preference", Picture: "images"}


@dataclass(frozen=True)
class LabelScore:
    items: int
    precision: float | None
    recall: float | None
    f1: float | None
    predicted_as: dict[str, int]
    """This label's row of the confusion matrix."""


@dataclass(frozen=True, kw_only=True)
class Score:
    """docs/metrics.md has the formulas."""

    accuracy: float
    macro_f1: float
    weighted_f1: float
    cross_entropy: float
    dist_ce: float
    wasserstein: float | None = None
    ece: float
    soft_ece: float
    any_annotator: float | None = None
    intervals: dict[str, tuple[float | None, float | None]]
    by_label: dict[str, LabelScore]
    items: int
    missing: int
    """Labelled items that have no prediction, and are left out."""
    unmatched: int
    """Predictions for items that the annotations do not have."""
    joined_on: Join
    soft_target: SoftTarget
    clip: float = CLIP
    warnings: tuple[str, ...]


def _labels(pooled: Pooled, predictions: Predictions, joined: Joined, warnings: list[str]) -> list[str]:
    """The annotations' labels, and then any that only the predictions have."""
    spellings = dict.fromkeys([*predictions.labels, *(row.label for row in joined.rows.values() if row.label)])
    ours, theirs = ({label_key(label): label for label in labels} for labels in (pooled.labels, spellings))
    extra = [label for key, label in theirs.items() if key not in ours]
    limits.INFERRED_LABELS.check(len(extra), "the predictions")
    remedy = "If they are the same under other names, read the annotators' as the predictions' with --alias=FROM=TO."
    if len(extra) == len(theirs):
        raise UserError(f"The predictions are {listed(extra)}, but the labels are {listed(pooled.labels)}. {remedy}")
    if extra:
        warnings.append(f"The predictions have {listed(extra)}, which the annotations do not. {remedy}")
    if not predictions.labels:
        warnings.append(
            "There are no p_ columns of probabilities, so each label counts as certain, and cross-entropy mostly "
            f"reflects the clip at {CLIP:g}."
        )
    elif absent := [label for key, label in ours.items() if key not in map(label_key, predictions.labels)]:
        warnings.append(f"There is no probability for {listed(absent)}, so it is taken to be 0.")
    return [*pooled.labels, *extra]


def _by_label(labels: Sequence[str], truth: Ints, predicted: Ints) -> dict[str, LabelScore]:
    confusion = np.bincount(truth * len(labels) + predicted, minlength=len(labels) ** 2).reshape(len(labels), -1)
    hits, true, said = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    rows = zip(
        labels, confusion.tolist(), ratio(hits, said), ratio(hits, true), ratio(2 * hits, true + said), strict=True
    )
    return {
        label: LabelScore(
            sum(row), defined(precision), defined(recall), defined(f1), dict(zip(labels, row, strict=True))
        )
        for label, row, precision, recall, f1 in rows
    }


def score(
    predictions: str | os.PathLike[str],
    pooled: Pooled,
    *,
    ordered: bool = False,
    soft_target: SoftTarget = "votes",
    seed: int = 0,
    join_on: Join | None = None,
    prediction_column: str | None = None,
    task: str | None = None,
) -> Score:
    """Score a file of predictions. `seed` breaks tied votes. Of the tasks, only `features` has to be named."""
    if not pooled.labels or not pooled.items:
        raise UserError("The annotations hold no labels. Check the file, or name the column with --label-column.")
    task = task or _TASKS.get(type(pooled.items[0].texts), "text_classification")
    read = read_predictions(Path(predictions), task, pooled.account.columns.get("text", ()), prediction_column)
    joined = join_scores(read, pooled) if read.are_scores else join(read, pooled, join_on)
    read = replace(read, labels=pooled.labels) if read.are_scores else read
    labelled = Corpus.of(pooled).truth(seed) != NO_GOLD
    items = np.array([at for at in joined.rows if labelled[at]], np.int64)
    if not len(items):
        hint = ", or pass --join text" if joined.on == "id" else ", and that --text-column names the same texts"
        raise UserError(
            f"No prediction is for a labelled item, when the files are joined on {joined.on}. Check that {predictions} "
            f"was made from these items{hint}."
        )
    warnings = [*pooled.warnings, *read.warnings, *joined.warnings]
    labels = _labels(pooled, read, joined, warnings)
    if ordered and len(labels) > len(pooled.labels):
        require_numbers(labels)
    if missing := sorted(set(np.flatnonzero(labelled).tolist()) - set(joined.rows)):
        warnings.append(
            f"There is no prediction for {len(missing):,} of {counted(int(labelled.sum()), 'labelled item')}, such as "
            f"{quoted(shown(pooled.items[missing[0]].texts)[-1])}. The scores leave these out."
        )
    corpus, rows = Corpus.of(pooled, labels=labels, ordered=ordered), [joined.rows[at] for at in items.tolist()]
    reference, probabilities = Reference.of(corpus, seed, soft_target).at(items), distributions(read, rows, labels)
    place = {label_key(label): at for at, label in enumerate(labels)}
    likeliest = zip(rows, probabilities.argmax(axis=1), strict=True)
    predicted = np.array([place[label_key(row.label)] if row.label else top for row, top in likeliest])
    if overruled := int((probabilities[np.arange(len(rows)), predicted] < probabilities.max(axis=1)).sum()):
        warnings.append(f"On {counted(overruled, 'item')}, the predicted label is not the likeliest. The label counts.")
    terms = tally(probabilities, reference, predicted)
    draws = Resampler(groups_of(corpus), items, seed).draws({(0, 0): Scored(items, probabilities, terms)})
    spans = {name: estimate(values, name) for name, values in draws.items()}
    return Score(
        **{name: value for name, value in totals(terms).items() if value is not None},
        intervals={name: (span["low"], span["high"]) for name, span in spans.items()},
        by_label=_by_label(labels, reference.truth, predicted),
        items=len(items),
        missing=len(missing),
        unmatched=joined.unmatched,
        joined_on=joined.on,
        soft_target=soft_target,
        warnings=tuple(warnings),
    )
