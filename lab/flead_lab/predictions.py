"""A file of predictions, from `flead predict` or from any other system."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flead_common.annotations import Texts
from flead_common.errors import UserError
from flead_common.labels import label_key
from flead_common.reading import ReadOptions, names
from flead_common.reading.cells import clean_text
from flead_common.reading.columns import first_named, flagged, item_columns
from flead_common.reading.formats.detect import opened
from flead_common.reading.inputs.by_task import layout_of, request_for
from flead_common.reading.inputs.layout import Layout
from flead_common.reading.items import item_id
from flead_common.reading.phrases import listed, quoted
from flead_common.reading.table import Request, Table
from flead_common.sheets import unguard
from flead_lab.results import Floats

_PROBABILITY = re.compile(r"(?:p|prob|probs|proba|probability|probabilities)[_.](.+)", re.IGNORECASE | re.DOTALL)
# Beside a column of predictions, one called 'label' is the annotators' own.
_PREDICTED = ("prediction", "predicted", "predicted_label", "pred", "pred_label", "y_pred", "label")
_ROUNDING = 0.005


@dataclass(frozen=True, slots=True)
class Prediction:
    id: str | None
    texts: Texts
    """Empty if the file has only ids."""
    label: str
    """Empty if the file has only probabilities."""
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


def _layout(table: Table, request: Request, answers: list[int], text_columns: Sequence[str]) -> Layout:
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
        return Layout(table, columns)


def read_predictions(path: Path, task: str, text_columns: Sequence[str] = (), column: str | None = None) -> Predictions:
    """`column` names the predicted labels' column, where it has none of the usual names."""
    request = request_for(path, None, ReadOptions(task=task), needs_labels=False)
    with opened(path, request) as table:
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
            place, unit = f"{request.account.unit} {number}", request.account.unit
            texts: Texts = tuple(clean_text(cells[at]) for at in layout.columns.texts)
            texts = layout.item(cells, unit, number) if layout.build and any(texts) else texts
            values = tuple(_number(table, cells, at, place) for at in (shares if score is None else [score]))
            label = "" if said is None else unguard(cells[said].strip())
            values = _distribution(values, place) if shares else values
            rows.append(Prediction(item_id(cells, layout.columns.id), texts, label, values))
        if not rows:
            raise UserError("it has no row with a prediction. Check the file.")
    return Predictions(tuple(shares.values()), rows, score is not None, request.account.warnings)


def distributions(predictions: Predictions, rows: Sequence[Prediction], labels: Sequence[str]) -> Floats:
    """With a column for each of `labels`. A prediction without probabilities is certain of its label."""
    place = {label_key(label): at for at, label in enumerate(labels)}
    table = np.zeros((len(rows), len(labels)))
    if predictions.labels:
        table[:, [place[label_key(label)] for label in predictions.labels]] = [row.values for row in rows]
    else:
        table[np.arange(len(rows)), [place[label_key(row.label)] for row in rows]] = 1
    return table
