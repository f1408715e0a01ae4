"""`flead score`: any system's predictions, scored against annotators' votes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import shown
from flead_common.scoring.sums import CLIP, defined, ratio
from flead_common.study.labels import label_key
from flead_common.tables import Pooled, ReadReport, Source, limits
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.sources import source_name
from flead_lab.evaluation.inference import Resampler, ScoredRun, estimate, groups_of
from flead_lab.evaluation.label_types import Floats, Ints
from flead_lab.evaluation.metrics import Reference, cross_entropy, for_any_label, gather, item_terms, totals
from flead_lab.evaluation.predictions import Join, Predictions, join, read_predictions
from flead_lab.evaluation.results import Corpus, SoftTarget
from flead_lab.files import Labels, read_for, require_numbers


@dataclass(frozen=True)
class LabelScore:
    """The scores of one label."""

    items: int
    precision: float | None
    recall: float | None
    f1: float | None
    predicted_as: dict[str, int]
    """This label's row of the confusion matrix. For sets, how often each label was predicted on its items."""
    cross_entropy: float | None = None
    """For sets: against this label's share of the votes."""


@dataclass(frozen=True, kw_only=True)
class Score:
    """What `score` returns. docs/methods.md has the formulas."""

    accuracy: float
    macro_f1: float | None = None
    micro_f1: float | None = None
    weighted_f1: float | None = None
    cross_entropy: float
    dist_ce: float
    wasserstein: float | None = None
    ece: float
    soft_ece: float
    any_annotator: float | None = None
    intervals: dict[str, tuple[float | None, float | None]] = field(repr=False)
    by_label: dict[str, LabelScore] = field(repr=False)
    items: int
    missing: int
    """Labelled items that have no prediction, and are left out."""
    unmatched: int
    """Predictions for items that the annotations do not have."""
    joined_on: Join
    soft_target: SoftTarget
    clip: float = CLIP
    reading: ReadReport = field(repr=False, compare=False)
    warnings: tuple[str, ...]


def _all_labels(pooled: Pooled, predictions: Predictions, rows: Sequence[int]) -> tuple[str, ...]:
    """The annotations' labels, and then any that only these `rows` of `predictions` have. A mismatch gets a warning."""
    spellings = dict.fromkeys([*predictions.labels, *(label for row in rows for label in predictions.named[row] or ())])
    ours, theirs = ({label_key(label): label for label in labels} for labels in (pooled.labels, spellings))
    extra = [label for key, label in theirs.items() if key not in ours]
    limits.INFERRED_LABELS.check(len(extra), "the predictions")
    remedy = "If they are the same under other names, read the annotators' as the predictions' with --alias=FROM=TO."
    if extra and len(extra) == len(theirs):
        raise UserError(f"The predictions are {listed(extra)}, but the labels are {listed(pooled.labels)}. {remedy}")
    if extra:
        found = f"The predictions have {listed(extra)}, which the annotations do not."
        predictions.warnings.append(f"{found} {remedy}" if ours.keys() - theirs.keys() else found)
    if not predictions.labels:
        predictions.warnings.append(
            "There are no p_ columns of probabilities, so each label counts as certain, and cross-entropy mostly "
            f"reflects the clip at {CLIP:g}."
        )
    elif absent := [label for key, label in ours.items() if key not in map(label_key, predictions.labels)]:
        predictions.warnings.append(f"There is no probability for {listed(absent)}, so it is taken to be 0.")
    return (*pooled.labels, *extra)


def _by_label(labels: Sequence[str], run: ScoredRun, reference: Reference) -> dict[str, LabelScore]:
    hits, true, said = (run.terms[name].sum(axis=0) for name in ("hits", "true", "predicted"))
    confusion = (run.terms["true"].T @ run.terms["predicted"]).astype(np.int64).tolist()
    rates = np.column_stack([ratio(hits, said), ratio(hits, true), ratio(2 * hits, true + said)])
    losses = cross_entropy(run.probabilities, reference.targets).mean(axis=0).ravel().tolist()
    by_question = dict(zip(reference.label_type.questions(labels), losses, strict=False))
    return {
        label: LabelScore(
            int(true[at]),
            *(defined(rates[at, 0]), defined(rates[at, 1]), defined(rates[at, 2])),
            dict(zip(labels, confusion[at], strict=True)),
            by_question.get(label),
        )
        for at, label in enumerate(labels)
    }


def _as_arrays(predictions: Predictions, rows: Sequence[int], corpus: Corpus) -> tuple[Floats, Ints]:
    """The probabilities and the predicted labels in these `rows`, in the shapes that `corpus` uses.

    A row that names no label predicts its likeliest. In a table without probabilities, the named labels are certain.
    """
    place, label_type = {label_key(label): at for at, label in enumerate(corpus.labels)}, corpus.label_type
    named = [predictions.named[row] for row in rows]
    multi_hot = {
        own: np.isin(range(len(corpus.labels)), [place[label_key(each)] for each in own or ()]) for own in set(named)
    }
    marks = np.array([multi_hot[own] for own in named], np.float64)
    shares = np.zeros_like(marks) if predictions.labels else marks
    shares[:, [place[label_key(label)] for label in predictions.labels]] = predictions.probabilities[rows]
    decisive = np.where([[own is None] for own in named], shares, marks)
    return label_type.by_choice(shares, no=1 - shares), label_type.predict(
        label_type.by_choice(decisive, no=1 - decisive)
    )


def score(
    predictions: Source,
    pooled: Labels,
    *,
    ordered: bool = False,
    soft_target: SoftTarget = "votes",
    seed: int = 0,
    join_on: Join | None = None,
    prediction_column: str | None = None,
    task: str | None = None,
) -> Score:
    """Score predictions against the annotators' votes, with confidence intervals.

    Args:
        predictions: A table with each item's id or text, and its label or probabilities.
        pooled: Every annotator's labels: anything that `read` takes or returns.
        ordered: Whether the labels are a scale, which adds the Wasserstein distance.
        soft_target: Score against each item's share of the "votes", or their "softmax".
        seed: Breaks tied votes, and draws the resamples.
        join_on: "id" or "text". By default, id if both tables have one.
        prediction_column: The column of predicted labels, if it has none of the usual names.
        task: The labels' task. For the result of `read`, only `features` needs naming.
    """
    pooled = read_for({"task": task} if task else {}, pooled)
    if not pooled.labels or not pooled.items:
        raise UserError("The annotations hold no labels. Check the file, or name the column with --label-column.")
    corpus = Corpus.of(pooled, ordered=ordered)
    read = read_predictions(predictions, pooled, corpus.label_type, prediction_column, are_vectors=task == "features")
    joined_on, row_of, unmatched = join(read, pooled.items, join_on)
    labelled = np.flatnonzero(corpus.labelled).tolist()
    items, missing = np.array([at for at in labelled if at in row_of]), [at for at in labelled if at not in row_of]
    if not len(items):
        hint = ", or pass --join text" if joined_on == "id" else ", and that --text-column names the same texts"
        raise UserError(
            f"No prediction is for a labelled item, when the files are joined on {joined_on}. Check that "
            f"{source_name(predictions)} came from these items{hint}."
        )
    corpus = replace(corpus, labels=_all_labels(pooled, read, [row_of[at] for at in sorted(row_of)]))
    if ordered and len(corpus.labels) > len(pooled.labels):
        require_numbers(corpus.labels)
    if missing:
        read.warnings.append(
            f"There is no prediction for {len(missing):,} of {counted(len(labelled), 'labelled item')}, such as "
            f"{quoted(shown(corpus.texts[missing[0]])[-1])}. The scores leave these out."
        )
    reference = Reference.of(corpus, seed, soft_target).at(items)
    probabilities, predicted = _as_arrays(read, [row_of[at] for at in items.tolist()], corpus)
    if overruled := int(for_any_label(gather(probabilities, predicted) < probabilities.max(axis=-1)).sum()):
        read.warnings.append(
            f"On {counted(overruled, 'item')}, the predicted label is not the likeliest. The label counts."
        )
    run = ScoredRun(items, probabilities, item_terms(probabilities, reference, predicted))
    draws = Resampler(groups_of(corpus), items, seed).draws({(0, 0): run})
    spans = {name: estimate(values, name) for name, values in draws.items()}
    return Score(
        **{name: value for name, value in totals(run.terms).items() if value is not None},
        intervals={name: (span["low"], span["high"]) for name, span in spans.items()},
        by_label=_by_label(corpus.labels, run, reference),
        items=len(items),
        missing=len(missing),
        unmatched=unmatched,
        joined_on=joined_on,
        soft_target=soft_target,
        reading=pooled.account,
        warnings=(*pooled.warnings, *read.warnings),
    )
