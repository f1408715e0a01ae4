"""Records that each list their annotations, as doccano did before 1.3. Its later exports are ordinary tables."""

from typing import Any

from flead_common.tables import names
from flead_common.tables.exports.entry import Entry, Response, Tool, mappings
from flead_common.tables.formats.records import JsonRecord

_LISTS = ("annotations", "labels")


def _annotations(record: JsonRecord) -> list[dict[str, Any]]:
    return [annotation for key in _LISTS for annotation in mappings(record.get(key))]


def _recognises(record: JsonRecord) -> bool:
    return bool(_annotations(record)) or (record.get("annotations") == [] and "annotation_approver" in record)


def _is_who(name: str) -> bool:
    return names.is_annotator_name(names.name_key(name))


def _answer(annotation: dict[str, Any], place: int) -> Response:
    # With no name, two annotations of one item are still two people.
    who = next((value for name, value in annotation.items() if _is_who(name)), f"annotator {place}")
    return Response(who, {name: value for name, value in annotation.items() if not _is_who(name)})


def _entry(record: JsonRecord) -> Entry:
    fields = {name: value for name, value in record.items() if name not in (*_LISTS, "id", "annotation_approver")}
    gold = next((value for name, value in record.items() if names.GOLD.fullmatch(name)), None)
    answers = [_answer(annotation, place) for place, annotation in enumerate(_annotations(record), 1)]
    return Entry(record.get("id"), fields, answers, gold)


EXPORT = Tool("doccano", _recognises, _entry)
