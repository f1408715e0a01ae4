"""Label Studio: the full JSON export, and the flat JSON-MIN, CSV and TSV. Predictions and drafts are never read."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from flead_common.tables.exports.entry import Entry, Numbered, Response, Tool, having, mapping, mappings, prefixed
from flead_common.tables.formats.records import JsonRecord, cell_text

_KINDS = ("choices", "rating", "taxonomy", "number")
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
_WRAPPED = re.compile(rf'\[?\{{"({"|".join(_KINDS)})":')


def _is_task(record: JsonRecord) -> bool:
    return isinstance(record.get("data"), dict) and not {"annotations", "completions", "predictions"}.isdisjoint(record)


def _choice(value: dict[str, Any]) -> object:
    if isinstance(paths := value.get("taxonomy"), list):
        return [path[-1] if isinstance(path, list) and path else path for path in paths]
    return next((value[kind] for kind in _KINDS if kind in value), None)


def _answer(annotation: dict[str, Any]) -> Response:
    who = annotation.get("completed_by")
    if isinstance(who, dict):
        who = who.get("email") or who.get("id")
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return Response(who, {}, "skipped or cancelled in Label Studio")
    choices: dict[str, list[object]] = {}
    for result in mappings(annotation.get("result")):
        if (choice := _choice(mapping(result.get("value")))) is not None:
            choices.setdefault(str(result.get("from_name", "label")), []).append(choice)
    return Response(who, choices)


def _when(annotation: JsonRecord) -> str:
    return str(annotation.get("updated_at") or annotation.get("created_at") or "")


def _task(record: JsonRecord) -> Entry:
    annotations = mappings(record.get("annotations", record.get("completions")))
    # The last label wins, and an export does not promise to list annotations in the order they were made.
    annotations.sort(key=_when)
    return Entry(record.get("id"), mapping(record.get("data")), [_answer(annotation) for annotation in annotations])


def _unwrapped(value: object) -> object:
    """A CSV holds as JSON whatever is more than one choice."""
    if isinstance(value, str) and _WRAPPED.match(value):
        with suppress(ValueError):
            value = json.loads(value)
    wrapped = [value] if isinstance(value, dict) else mappings(value)
    if not wrapped or any(inner.keys().isdisjoint(_KINDS) for inner in wrapped):
        return value
    return [_choice(inner) for inner in wrapped]


def _flat(record: JsonRecord) -> Entry:
    """Nothing marks which columns were shown and which were answered, so each may be either."""
    cells = {name: _unwrapped(value) for name, value in record.items() if name not in _BOOKKEEPING}
    # Where a question has the name of a field, newer CSV exports keep the field as _data_NAME.
    renamed = prefixed(cells, "_data_")
    answers = {name: value for name, value in cells.items() if not name.startswith("_data_")}
    who = record.get("annotator")
    return Entry(record.get("id"), answers | renamed, [Response(None if who == "None" else who, answers)])


def _oldest_first(records: Iterable[Numbered]) -> Iterator[Numbered]:
    """A flat export lists the annotations of a task from the newest to the oldest."""
    for _, task in groupby(records, key=lambda record: record[1].get("id")):
        annotations = list(task)
        if len({str(record.get("annotator")) for _, record in annotations}) < len(annotations):
            annotations.sort(key=lambda record: (_when(record[1]), cell_text(record[1].get("annotation_id")).zfill(20)))
        yield from annotations


FULL = Tool("Label Studio", _is_task, _task)
FLAT = Tool("Label Studio", having("annotator", "annotation_id", "lead_time"), _flat, in_order=_oldest_first)
