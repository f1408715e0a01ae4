"""Reading a file of predictions, from `flead predict` or any other system, and joining it to the annotated items."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import Choice, Picture, Span, Texts, Word, item_key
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
from flead_lab.evaluation.label_types import Floats, LabelType
from flead_lab.evaluation.metrics import for_any_label

_PROBABILITY = re.compile(r"(?:p|prob|probs|proba|probability|probabilities)[_.](.+)", re.IGNORECASE | re.DOTALL)
# Beside a column of predictions, one called 'label' is the annotators' own.
_PREDICTED = ("prediction", "predicted", "predicted_label", "pred", "pred_label", "y_pred", "label")
_ROUNDING = 0.005
"""Each probability may be rounded by this much."""
_BATCH_NOISE = 0.05
"""Two predictions for one item may differ by this much, as between batches, and count as the same."""
_TASKS = {Span: "span_classification", Word: "token_tagging", Choice: "preference", Picture: "images"}

Join = Literal["id", "text"]


@dataclass(frozen=True)
class Predictions:
    """A table of predictions. `items`, `named` and `probabilities` have an entry for each of its rows."""

    items: Sequence[Item]
    """Their texts are empty if the table has only ids."""
    named: Sequence[tuple[str, ...] | None]
    """The labels that a row predicts. None if it has only probabilities."""
    labels: tuple[str, ...]
    """The labels that have a column of probabilities."""
    probabilities: Floats
    warnings: list[str]

    def differ(self, row: int, other: int) -> bool:
        """Whether two rows make different predictions."""
        if not self.labels:
            return self.named[row] != self.named[other]
        return bool(np.abs(self.probabilities[row] - self.probabilities[other]).max() > _BATCH_NOISE)


def _number(table: Table, cells: list[str], column: int, place: str) -> float:
    try:
        value = float(cells[column].replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(
            f"{place}, column {quoted(table.name(column))}: {quoted(cells[column])} is not a number. Correct it."
        )
    return value


def _rescaled(values: Floats, places: Sequence[str], label_type: LabelType) -> Floats:
    """Validate the probabilities of the rows at `places`. Rounded ones may miss 1 by a little, and are rescaled."""
    choices = label_type.by_choice(values, no=1 - values)
    totals = choices.sum(axis=-1)
    is_bad = (choices.min(axis=-1) < 0) | (totals == 0) | (np.abs(totals - 1) > _ROUNDING * choices.shape[-1] + 1e-9)
    if is_bad.any():
        at = int(for_any_label(is_bad).argmax())
        raise UserError(
            f"{places[at]}: its probabilities run from {values[at].min():g} to {values[at].max():g} and add up to "
            f"{values[at].sum():g}. Give figures from 0 to 1, and not logits or percentages. Where an item has one "
            "label, give a column for every label, so that they add up to 1."
        )
    return np.asarray(label_type.by_label(choices / totals[..., None]))


def _text_key(texts: Texts) -> bytes:
    """In a table of pairs, a single text has a blank second cell."""
    return item_key(texts[:1] if len(texts) == 2 and not texts[1] else texts)


def _of_pairs(texts: Sequence[Item], scores: Floats, pooled: Pooled, warnings: list[str]) -> Predictions:
    """Turn the `scores` of single `texts` into the Bradley-Terry probabilities of the pairs in `pooled`.

    A text that is in no pair keeps a row, so that the join counts it as unmatched.
    """
    rows = {_text_key(texts[row].texts): row for row in reversed(range(len(texts)))}
    sides = {item.texts: [rows.get(item_key((text,))) for text in item.texts] for item in pooled.items}
    gaps = {pair: scores[a] - scores[b] for pair, (a, b) in sides.items() if a is not None and b is not None}
    gaps |= {texts[row].texts: 0.0 for row in set(rows.values()).difference(*sides.values())}
    lean, items = np.tanh(np.array(list(gaps.values())) / 2), [Item(None, each) for each in gaps]
    return Predictions(items, [None] * len(items), pooled.labels, (1 + np.outer(lean, [1, -1])) / 2, warnings)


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
    source: Source, pooled: Pooled, label_type: LabelType, column: str | None = None, *, are_vectors: bool = False
) -> Predictions:
    """Read and validate a table of predictions.

    Args:
        source: A file, a DataFrame or a list of dicts.
        pooled: The annotations. The table has the same kind of item, and may use the same text columns.
        label_type: That of the annotations.
        column: The column of predicted labels, if it has none of the usual names.
        are_vectors: Whether the task is `features`, whose items look like texts.
    """
    task = _TASKS.get(type(pooled.items[0].texts), "features" if are_vectors else "text_classification")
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
        layout, unit = _layout(table, request, answers, pooled.account.columns.get("text", ())), request.report.unit
        rows, numeric = [], list(shares) if score is None else [score]
        for number, cells in layout.table.rows():
            if any(cells[at].strip() for at in answers):
                texts: Texts = tuple(clean_text(cells[at]) for at in layout.columns.texts)
                texts = layout.item(cells, unit, number) if layout.build and any(texts) else texts
                place, label = f"{unit} {number}", "" if said is None else unguard(cells[said].strip())
                item, given = Item(item_id(cells, layout.columns.id), texts), label_type.parse(label) if label else None
                rows.append((place, item, given, [_number(table, cells, at, place) for at in numeric]))
        if not rows:
            raise UserError("it has no row with a prediction. Check the file.")
        places, items, named, numbers = zip(*rows, strict=True)
        values = _rescaled(np.array(numbers), places, label_type) if shares else np.array(numbers)
    if score is not None:
        return _of_pairs(items, values[:, 0], pooled, request.report.warnings)
    return Predictions(items, named, tuple(shares.values()), values, request.report.warnings)


def _grouped(keys: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    """The indices at which each of `keys` occurs."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for at, key in enumerate(keys):
        groups[key].append(at)
    return groups


def join(predictions: Predictions, items: Sequence[Item], on: Join | None = None) -> tuple[Join, dict[int, int], int]:
    """Match `predictions` to annotated `items`, and add to their warnings if the match is doubtful.

    `on` defaults to id if both sides have one, and otherwise to text. A blank id, or one that several items share as a
    conversation's turns may, is joined on the text too.

    Returns:
        What they were joined on, the row for each item that has one, and how many rows are for none of the items.
    """
    rows, ids = predictions.items, Counter(item.id for item in items if item.id)
    both_have_ids = bool(ids) and any(row.id for row in rows)
    on = on or ("id" if both_have_ids else "text")
    if not (both_have_ids if on == "id" else all(row.texts for row in rows)):
        raise UserError(
            f"The two files cannot be joined on {on}, which one of them lacks. Give both the items' texts, or both "
            "their ids. --id-column names the annotations' column."
        )
    if unclear := next((row.id for row in rows if row.id and ids[row.id] > 1 and not row.texts), None):
        raise UserError(
            f"The id {quoted(unclear)} stands for several annotated items. Add the texts to the predictions, or name "
            "a column of unique ids with --id-column."
        )

    def key(item: Item) -> Hashable:
        identity = item.id if on == "id" else None
        return identity if identity and ids[identity] < 2 else (identity, _text_key(item.texts))

    offered, found, clashes = _grouped(map(key, rows)), dict[int, int](), 0
    for name, places in _grouped(map(key, items)).items():
        if len(given := offered.pop(name, [])) == len(places):
            found.update(zip(places, given, strict=True))
        elif given:
            found.update(dict.fromkeys(places, given[0]))
            clashes += any(predictions.differ(given[0], other) for other in given)
    if clashes:
        predictions.warnings.append(
            f"There are differing predictions for {counted(clashes, 'item')}. The first counts."
        )
    both = ((items[at].texts, rows[row].texts) for at, row in found.items())
    if others := sum(a != b and len(a) == len(b) and _text_key(a) != _text_key(b) for a, b in both):
        predictions.warnings.append(
            f"For {counted(others, 'id')} of {len(found):,}, the two files have different texts. An id means something "
            "only within its file: check that these are the right files, or pass --join text."
        )
    return on, found, sum(map(len, offered.values()))
