"""The files of the LeWiDi shared tasks, 2023 and 2025: each item lists its annotators and, in step, their labels."""

import json

from flead_common.errors import UserError
from flead_common.tables.exports.convabuse import TURNS, conversation
from flead_common.tables.exports.entry import Entry, Response, Tool
from flead_common.tables.formats.records import JsonRecord


def _recognises(record: JsonRecord) -> bool:
    return "annotators" in record and "text" in record and not {"annotations", "labels"}.isdisjoint(record)


def _split(value: object) -> list[object]:
    if isinstance(value, str):
        return [part.strip(" '\"") for part in value.strip().strip("[]").split(",")] if value.strip() else []
    return value if isinstance(value, list) else [] if value is None else [value]


def _answers(record: JsonRecord) -> list[Response]:
    given = record.get("annotations", record.get("labels"))
    if isinstance(given, dict):
        return [Response(who, {"annotations": label}) for who, label in given.items()]
    annotators, labels = _split(record.get("annotators")), _split(given)
    if labels and len(annotators) != len(labels):
        raise UserError(f"it lists {len(annotators)} annotators but {len(labels)} annotations. Give one for each.")
    return [Response(who, {"annotations": label}) for who, label in zip(annotators, labels, strict=False)]


def _turns(text: object) -> JsonRecord | None:
    try:
        turns = json.loads(text) if isinstance(text, str) and text.startswith("{") else None
    except ValueError:
        return None
    return turns if isinstance(turns, dict) and turns.keys() == set(TURNS) else None


def _entry(record: JsonRecord) -> Entry:
    text, answers = record.get("text"), _answers(record)
    if turns := _turns(text):
        # ConvAbuse's hard_label is on another scale: 1 is abusive there, and harmless in the annotations.
        return Entry(record.get("id"), conversation(turns), answers)
    fields = text if isinstance(text, dict) else {"text": text}
    return Entry(record.get("id"), fields, answers, record.get("hard_label"))


EXPORT = Tool("LeWiDi", _recognises, _entry)
