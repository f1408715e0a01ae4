"""Toloka's results: INPUT:* is what the worker saw, OUTPUT:* what they said, and GOLDEN:* a control task's answer."""

from flead_common.tables.exports.entry import Entry, Response, Tool
from flead_common.tables.formats.records import JsonRecord, cell_text
from flead_common.tables.names import name_key


def _prefixed(record: JsonRecord, prefix: str) -> dict[str, object]:
    return {name[len(prefix) :]: cell for name, cell in record.items() if name.upper().startswith(prefix)}


def _recognises(record: JsonRecord) -> bool:
    return bool(_prefixed(record, "INPUT:") and _prefixed(record, "OUTPUT:"))


def _entry(record: JsonRecord) -> Entry:
    assignment = {name_key(name): cell for name, cell in _prefixed(record, "ASSIGNMENT:").items()}
    status = cell_text(assignment.get("status")).strip().lower()
    reason = f"{status} on Toloka" if status in ("rejected", "skipped", "expired") else ""
    answer = Response(assignment.get("worker_id"), _prefixed(record, "OUTPUT:"), reason)
    golds = list(_prefixed(record, "GOLDEN:").values())
    return Entry(None, _prefixed(record, "INPUT:"), [answer], golds[0] if len(golds) == 1 else None)


EXPORT = Tool("Toloka", _recognises, _entry)
