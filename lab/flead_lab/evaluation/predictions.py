"""Reading a file of predictions, from `flead predict` or any other system, and joining it to the annotated items."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import Choice, Texts, item_key
from flead_common.study.labels import label_key
from flead_common.tables import Item, Pooled, ReadOptions, Source
from flead_common.tables.annotations.items import item_id
from flead_common.tables.cells import clean_text
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ItemLayout, first_named, flagged, item_columns, layout_of
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.sheets import unguard
from flead_common.tables.sources import reading
from flead_common.tables.table import ReadContext, Table
from flead_lab.evaluation.label_types import LabelType
from flead_lab.evaluation.results import Floats

_PROBABILITY = re.compile(r"(?:p|prob|probs|proba|probability|probabilities)[_.](.+)", re.IGNORECASE | re.DOTALL)
# Beside a column of predictions, one called 'label' is the annotators' own.
_PREDICTED = ("prediction", "predicted", "predicted_label", "pred", "pred_label", "y_pred", "label")


@dataclass(frozen=True, slots=True)
class Prediction:
    """One row of the file."""

    id: str | None
    texts: Texts
    """Empty if the file has only ids."""
    labels: tuple[str, ...] | None
    """The labels that the row names. None if it has only probabilities."""
    values: tuple[float, ...]
    """A probability for each of the file's labels; or a single text's score; or nothing."""


@dataclass(frozen=True)
class Predictions:
    labels: tuple[str, ...]
    """The labels that have a column of probabilities."""
    rows: Sequence[Prediction]
    are_scores: bool
    """Whether rows score single texts, from which preferences between pairs follow."""
    warnings: Sequence[str]


def _number(table: Table, cells: list[str], column: int, place: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(cells[column].replace(",", "."))):
            return value
    raise UserError(
        f"{place}, column {quoted(table.name(column))}: {quoted(cells[column])} is not a number. Correct it."
    )


def _layout(table: Table, request: ReadContext, answers: list[int], text_columns: Sequence[str]) -> ItemLayout:
    """Find the items' columns. Texts may be under the annotations' column names, or be absent if there are ids."""
    same_names = request.options.task == "text_classification" and set(text_columns) <= set(table.header)
    options = replace(
        request.options, label_columns=tuple(table.names(answers)), text_columns=tuple(text_columns) * same_names
    )
    request = replace(request, options=options)
    try:
        return layout_of(table, request)
    except UserError:
        columns = item_columns(table, request, lambda *_: [])
        if columns.id is None:
            raise UserError(
                f"it is not clear which item a row is about; the columns are {listed(table.header, 30)}. Add a column "
                "called 'id', or name the items' columns as 'flead predict' does, such as 'text' and 'text_pair'."
            ) from None
        return ItemLayout(table, columns)


def read_predictions(
    source: Source, label_type: LabelType, task: str, text_columns: Sequence[str] = (), column: str | None = None
) -> Predictions:
    """Read and validate a table of predictions.

    Args:
        source: A file, a DataFrame or a list of dicts.
        label_type: That of the annotations.
        task: A single-label task, which says what an item is.
        text_columns: The annotations' text columns, which this table may use too.
        column: The column of predicted labels, if it has none of the usual names.
    """
    with reading(source, None, ReadOptions(task=task), needs_labels=False) as parts:
        (table, request), *others = parts
        if others:
            raise UserError("it holds several tables. Give one table of predictions.")
        every = range(len(table.header))
        shares = {at: match[1] for at in every if (match := _PROBABILITY.fullmatch(table.header[at].strip()))}
        said = first_named(table, every, (*_PREDICTED, *sorted(names.LABEL)))
        said = said if column is None else flagged(table, "--prediction-column", column)
        score = first_named(table, every, ["score"]) if task == "preference" and not shares and said is None else None
        if not (answers := [at for at in (*shares, said, score) if at is not None]):
            raise UserError(
                f"it holds no predictions; the columns are {listed(table.header, 30)}. Call the predicted label "
                "'label', or name it with --prediction-column, and call each probability p_ and then its label."
            )
        if len(set(map(label_key, shares.values()))) < len(shares):
            raise UserError(f"two of {listed(table.names(list(shares)))} are for the same label. Remove one.")
        layout, rows = _layout(table, request, answers, text_columns), []
        for number, cells in layout.table.rows():
            if not any(cells[at].strip() for at in answers):
                continue
            place, unit = f"{request.report.unit} {number}", request.report.unit
            texts: Texts = tuple(clean_text(cells[at]) for at in layout.columns.texts)
            texts = layout.item(cells, unit, number) if layout.build and any(texts) else texts
            values = tuple(_number(table, cells, at, place) for at in (shares if score is None else [score]))
            label = "" if said is None else unguard(cells[said].strip())
            labels = label_type.parse(label) if label else None
            values = label_type.checked(values, place) if shares else values
            rows.append(Prediction(item_id(cells, layout.columns.id), texts, labels, values))
        if not rows:
            raise UserError("it has no row with a prediction. Check the file.")
    return Predictions(tuple(shares.values()), rows, score is not None, request.report.warnings)


def distributions(predictions: Predictions, rows: Sequence[Prediction], labels: Sequence[str]) -> Floats:
    """The probabilities in `rows`, with a column for each of `labels`. A row without any is certain of its label."""
    place = {label_key(label): at for at, label in enumerate(labels)}
    table = np.zeros((len(rows), len(labels)))
    if predictions.labels:
        table[:, [place[label_key(label)] for label in predictions.labels]] = [row.values for row in rows]
    else:
        for at, row in enumerate(rows):
            table[at, [place[label_key(label)] for label in row.labels or ()]] = 1
    return table


Join = Literal["id", "text"]


_BATCH_NOISE = 0.05
"""Two predictions for one item may differ by this much, as between batches, and count as the same."""


@dataclass(frozen=True)
class Joined:
    """The predictions that match annotated items."""

    on: Join
    rows: dict[int, Prediction]
    """By the item's index."""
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
    """The ids that several items share, such as a conversation's turns. Those items are joined on text too."""
    reused = {name for name, places in _grouped(items, lambda item: item.id).items() if name and len(places) > 1}
    if unclear := next((row.id for row in rows if row.id in reused and not row.texts), None):
        raise UserError(
            f"The id {quoted(unclear)} stands for several annotated items. Add the texts to the predictions, or name "
            "a column of unique ids with --id-column."
        )
    return reused


def join(predictions: Predictions, pooled: Pooled, on: Join | None = None) -> Joined:
    """Match `predictions` to the items of `pooled`.

    `on` defaults to id if both files have one, and otherwise to text. A row with a blank id is joined on its text.
    """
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
    """Turn a score for each text into the Bradley-Terry probability that the first text of each pair is preferred."""
    scores = {_text_key(row.texts): row.values[0] for row in reversed(predictions.rows)}
    found, used = {}, set[bytes]()
    for at, item in enumerate(pooled.items):
        keys = [item_key((text,)) for text in item.texts]
        used.update(keys)
        if isinstance(item.texts, Choice) and all(key in scores for key in keys):
            lean = math.tanh((scores[keys[0]] - scores[keys[1]]) / 2)
            found[at] = Prediction(item.id, item.texts, None, ((1 + lean) / 2, (1 - lean) / 2))
    return Joined("text", found, len(scores.keys() - used), [])
