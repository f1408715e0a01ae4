"""Any predictions, scored against any annotations."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import Choice, Picture, Span, Texts, Word, item_key, shown
from flead_common.study.labels import label_key
from flead_common.study.tasks import MULTI_LABEL
from flead_common.tables import Item, Pooled, ReadReport, Source, limits
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.sources import source_name
from flead_lab.evaluation.inference import Resampler, Scored, estimate, groups_of
from flead_lab.evaluation.metrics import (
    CLIP,
    Reference,
    chosen,
    cross_entropy,
    defined,
    for_any_label,
    picked,
    ratio,
    require_numbers,
    tally,
    totals,
)
from flead_lab.evaluation.predictions import Prediction, Predictions, distributions, read_predictions
from flead_lab.evaluation.results import Corpus, Floats, Ints, SoftTarget
from flead_lab.files import Labels, read_for

Join = Literal["id", "text"]
_BATCH_NOISE = 0.05


@dataclass(frozen=True)
class Joined:
    on: Join
    rows: dict[int, Prediction]
    """By the item's place."""
    unmatched: int
    """Predictions that are for none of the items."""
    warnings: list[str]


def _text_key(texts: Texts) -> bytes:
    """In a table of pairs, a single text has a blank second cell."""
    return item_key(texts[:1] if len(texts) == 2 and not texts[1] else texts)


def _grouped(
    things: Sequence[Item | Prediction], key: Callable[[Item | Prediction], Hashable]
) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for at, thing in enumerate(things):
        groups[key(thing)].append(at)
    return groups


def _differ(one: Prediction, other: Prediction) -> bool:
    if not one.values:
        return one.labels != other.labels
    return any(abs(ours - theirs) > _BATCH_NOISE for ours, theirs in zip(one.values, other.values, strict=True))


def _reused_ids(items: Sequence[Item], rows: Sequence[Prediction]) -> set[Hashable]:
    """Those that stand for several items, such as a conversation's for its turns. The text tells these apart."""
    reused = {name for name, places in _grouped(items, lambda item: item.id).items() if name and len(places) > 1}
    if unclear := next((row.id for row in rows if row.id in reused and not row.texts), None):
        raise UserError(
            f"The id {quoted(unclear)} stands for several annotated items. Add the texts to the predictions, or name "
            "a column of unique ids with --id-column."
        )
    return reused


def join(predictions: Predictions, pooled: Pooled, on: Join | None = None) -> Joined:
    """On id if both files have one, and otherwise on text. A row whose id is blank is joined on its text."""
    items, rows = pooled.items, predictions.rows
    both_have_ids = any(item.id for item in items) and any(row.id for row in rows)
    on = on or ("id" if both_have_ids else "text")
    if not (both_have_ids if on == "id" else rows[0].texts):
        raise UserError(
            f"The two files cannot be joined on {on}, which one of them lacks. Give both the items' texts, or both "
            "their ids. --id-column names the annotations' column."
        )
    reused = _reused_ids(items, rows) if on == "id" else set()

    def key(thing: Item | Prediction) -> Hashable:
        identity = thing.id if on == "id" else None
        return identity if identity and identity not in reused else (identity, _text_key(thing.texts))

    offered, found, clashes = _grouped(rows, key), dict[int, Prediction](), 0
    for name, places in _grouped(items, key).items():
        given = [rows[at] for at in offered.pop(name, [])]
        if len(given) == len(places):
            found.update(zip(places, given, strict=True))
        elif given:
            found.update(dict.fromkeys(places, given[0]))
            clashes += any(_differ(given[0], other) for other in given)
    warnings = [f"There are differing predictions for {counted(clashes, 'item')}. The first counts."] * bool(clashes)
    if others := sum(
        len(row.texts) == len(items[at].texts) and _text_key(row.texts) != _text_key(items[at].texts)
        for at, row in found.items()
    ):
        warnings.append(
            f"For {counted(others, 'id')} of {len(found):,}, the two files have different texts. An id means something "
            "only within its file: check that these are the right files, or pass --join text."
        )
    return Joined(on, dict(sorted(found.items())), sum(map(len, offered.values())), warnings)


def join_scores(predictions: Predictions, pooled: Pooled) -> Joined:
    """From a score for each text, Bradley and Terry's chance that the first of a pair is preferred."""
    scores = {_text_key(row.texts): row.values[0] for row in reversed(predictions.rows)}
    found, used = {}, set[bytes]()
    for at, item in enumerate(pooled.items):
        keys = [item_key((text,)) for text in item.texts]
        used.update(keys)
        if isinstance(item.texts, Choice) and all(key in scores for key in keys):
            lean = math.tanh((scores[keys[0]] - scores[keys[1]]) / 2)
            found[at] = Prediction(item.id, item.texts, None, ((1 + lean) / 2, (1 - lean) / 2))
    return Joined("text", found, len(scores.keys() - used), [])


_TASKS = {Span: "span_classification", Word: "token_tagging", Choice: "preference", Picture: "images"}


@dataclass(frozen=True)
class LabelScore:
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
    """docs/methods.md has the formulas."""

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


def _labels(pooled: Pooled, predictions: Predictions, joined: Joined, warnings: list[str]) -> list[str]:
    """The annotations' labels, and then any that only the predictions have."""
    spellings = dict.fromkeys(
        [*predictions.labels, *(label for row in joined.rows.values() for label in row.labels or ())]
    )
    ours, theirs = ({label_key(label): label for label in labels} for labels in (pooled.labels, spellings))
    extra = [label for key, label in theirs.items() if key not in ours]
    limits.INFERRED_LABELS.check(len(extra), "the predictions")
    remedy = "If they are the same under other names, read the annotators' as the predictions' with --alias=FROM=TO."
    if extra and len(extra) == len(theirs):
        raise UserError(f"The predictions are {listed(extra)}, but the labels are {listed(pooled.labels)}. {remedy}")
    if extra:
        found = f"The predictions have {listed(extra)}, which the annotations do not."
        warnings.append(f"{found} {remedy}" if ours.keys() - theirs.keys() else found)
    if not predictions.labels:
        warnings.append(
            "There are no p_ columns of probabilities, so each label counts as certain, and cross-entropy mostly "
            f"reflects the clip at {CLIP:g}."
        )
    elif absent := [label for key, label in ours.items() if key not in map(label_key, predictions.labels)]:
        warnings.append(f"There is no probability for {listed(absent)}, so it is taken to be 0.")
    return [*pooled.labels, *extra]


def _by_label(labels: Sequence[str], run: Scored, reference: Reference) -> dict[str, LabelScore]:
    hits, true, said = (run.terms[name].sum(axis=0) for name in ("hits", "true", "predicted"))
    confusion = (run.terms["true"].T @ run.terms["predicted"]).astype(np.int64).tolist()
    rates = np.column_stack([ratio(hits, said), ratio(hits, true), ratio(2 * hits, true + said)])
    losses = cross_entropy(run.probabilities, reference.targets).mean(axis=0)
    return {
        label: LabelScore(
            int(true[at]),
            *(defined(rates[at, 0]), defined(rates[at, 1]), defined(rates[at, 2])),
            dict(zip(labels, confusion[at], strict=True)),
            float(losses[at]) if reference.are_sets else None,
        )
        for at, label in enumerate(labels)
    }


def _predicted(rows: Sequence[Prediction], probabilities: Floats, labels: Sequence[str]) -> Ints:
    """A row's own labels, and otherwise the likeliest."""
    keys, predicted = [label_key(label) for label in labels], chosen(probabilities)
    for at, row in enumerate(rows):
        if row.labels is not None:
            said = [keys.index(label_key(label)) for label in row.labels]
            predicted[at] = np.isin(range(len(keys)), said) if predicted.ndim == 2 else said[0]
    return predicted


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
    """`seed` breaks tied votes. `task` is the labels' task: where `read` has read them, only `features` needs it."""
    pooled = read_for({"task": task} if task else {}, pooled)
    if not pooled.labels or not pooled.items:
        raise UserError("The annotations hold no labels. Check the file, or name the column with --label-column.")
    task = MULTI_LABEL if pooled.are_sets else task or _TASKS.get(type(pooled.items[0].texts), "text_classification")
    read = read_predictions(predictions, task, pooled.report.columns.get("text", ()), prediction_column)
    joined = join_scores(read, pooled) if read.are_scores else join(read, pooled, join_on)
    read = replace(read, labels=pooled.labels) if read.are_scores else read
    labelled = Reference.of(Corpus.of(pooled)).known
    items = np.array([at for at in joined.rows if labelled[at]], np.int64)
    if not len(items):
        hint = ", or pass --join text" if joined.on == "id" else ", and that --text-column names the same texts"
        raise UserError(
            f"No prediction is for a labelled item, when the files are joined on {joined.on}. Check that "
            f"{source_name(predictions)} came from these items{hint}."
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
    probabilities = np.stack([1 - probabilities, probabilities], axis=-1) if corpus.sets else probabilities
    predicted = _predicted(rows, probabilities, labels)
    if overruled := int(for_any_label(picked(probabilities, predicted) < probabilities.max(axis=-1)).sum()):
        warnings.append(f"On {counted(overruled, 'item')}, the predicted label is not the likeliest. The label counts.")
    run = Scored(items, probabilities, tally(probabilities, reference, predicted))
    draws = Resampler(groups_of(corpus), items, seed).draws({(0, 0): run})
    spans = {name: estimate(values, name) for name, values in draws.items()}
    return Score(
        **{name: value for name, value in totals(run.terms).items() if value is not None},
        intervals={name: (span["low"], span["high"]) for name, span in spans.items()},
        by_label=_by_label(labels, run, reference),
        items=len(items),
        missing=len(missing),
        unmatched=joined.unmatched,
        joined_on=joined.on,
        soft_target=soft_target,
        reading=pooled.report,
        warnings=tuple(warnings),
    )
