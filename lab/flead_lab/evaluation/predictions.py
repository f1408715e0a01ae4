"""A file of predictions, from `flead predict` or from any other system."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.study.label_sets import NONE, SEPARATOR
from flead_common.study.labels import label_key
from flead_common.study.tasks import DEFAULT_TASK, MULTI_LABEL
from flead_common.tables import ReadOptions, Source
from flead_common.tables.annotations.items import item_id
from flead_common.tables.cells import clean_text
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ItemLayout, first_named, flagged, item_columns, layout_of
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.sheets import unguard
from flead_common.tables.sources import reading
from flead_common.tables.table import Request, Table
from flead_lab.evaluation.results import Floats

_PROBABILITY = re.compile(r"(?:p|prob|probs|proba|probability|probabilities)[_.](.+)", re.IGNORECASE | re.DOTALL)
# Beside a column of predictions, one called 'label' is the annotators' own.
_PREDICTED = ("prediction", "predicted", "predicted_label", "pred", "pred_label", "y_pred", "label")
_ROUNDING = 0.005


@dataclass(frozen=True, slots=True)
class Prediction:
    id: str | None
    texts: Texts
    """Empty if the file has only ids."""
    labels: tuple[str, ...] | None
    """The predicted one, or a set's. None if the file has only probabilities."""
    values: tuple[float, ...]
    """A probability for each of the file's labels; or a single text's score; or nothing."""


@dataclass(frozen=True)
class Predictions:
    labels: tuple[str, ...]
    """Those that have a column of probabilities."""
    rows: Sequence[Prediction]
    are_scores: bool
    warnings: Sequence[str]


def _number(table: Table, cells: list[str], column: int, place: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(cells[column].replace(",", "."))):
            return value
    raise UserError(
        f"{place}, column {quoted(table.name(column))}: {quoted(cells[column])} is not a number. Correct it."
    )


def _distribution(values: tuple[float, ...], place: str) -> tuple[float, ...]:
    """Figures that were rounded to two places may miss 1 by a little, and are scaled to make it up."""
    if min(values) < 0 or not sum(values) or abs(sum(values) - 1) > _ROUNDING * len(values) + 1e-9:
        raise UserError(
            f"{place}: its probabilities run from {min(values):g} to {max(values):g} and add up to {sum(values):g}. "
            "Give a column for every label, with figures from 0 to 1 that add up to 1, and not logits or percentages."
        )
    return tuple(value / sum(values) for value in values)


def _chances(values: tuple[float, ...], place: str) -> tuple[float, ...]:
    if min(values) < 0 or max(values) > 1:
        raise UserError(
            f"{place}: its probabilities run from {min(values):g} to {max(values):g}. Give figures from 0 to 1, and "
            "not logits or percentages."
        )
    return values


def _layout(table: Table, request: Request, answers: list[int], text_columns: Sequence[str]) -> ItemLayout:
    """The texts may be under the names that the annotations have them under, or missing where there are ids."""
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
    source: Source, task: str, text_columns: Sequence[str] = (), column: str | None = None
) -> Predictions:
    """`column` names the predicted labels' column, where it has none of the usual names."""
    are_sets = task == MULTI_LABEL
    with reading(source, None, ReadOptions(task=DEFAULT_TASK if are_sets else task), needs_labels=False) as parts:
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
            named = (part.strip() for part in label.split(SEPARATOR))
            labels = tuple(part for part in named if label_key(part) not in ("", NONE)) if are_sets else (label,)
            values = (_chances if are_sets else _distribution)(values, place) if shares else values
            rows.append(Prediction(item_id(cells, layout.columns.id), texts, labels if label else None, values))
        if not rows:
            raise UserError("it has no row with a prediction. Check the file.")
    return Predictions(tuple(shares.values()), rows, score is not None, request.report.warnings)


def distributions(predictions: Predictions, rows: Sequence[Prediction], labels: Sequence[str]) -> Floats:
    """With a column for each of `labels`. A prediction without probabilities is certain of its label."""
    place = {label_key(label): at for at, label in enumerate(labels)}
    table = np.zeros((len(rows), len(labels)))
    if predictions.labels:
        table[:, [place[label_key(label)] for label in predictions.labels]] = [row.values for row in rows]
    else:
        for at, row in enumerate(rows):
            table[at, [place[label_key(label)] for label in row.labels or ()]] = 1
    return table
