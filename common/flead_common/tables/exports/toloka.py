"""Toloka's results: INPUT:* is what the worker saw, OUTPUT:* what they said, and GOLDEN:* a control task's answer."""

from flead_common.tables.exports.entry import Entry, Response, Tool, prefixed
from flead_common.tables.formats.records import JsonRecord, cell_text
from flead_common.tables.names import name_key


def _recognises(record: JsonRecord) -> bool:
    return bool(prefixed(record, "input:") and prefixed(record, "output:"))


def _entry(record: JsonRecord) -> Entry:
    assignment = {name_key(name): cell for name, cell in prefixed(record, "assignment:").items()}
    status = cell_text(assignment.get("status")).strip().lower()
    reason = f"{status} on Toloka" if status in ("rejected", "skipped", "expired") else ""
    answer = Response(assignment.get("worker_id"), prefixed(record, "output:"), reason)
    golds = list(prefixed(record, "golden:").values())
    return Entry(None, prefixed(record, "input:"), [answer], golds[0] if len(golds) == 1 else None)


EXPORT = Tool("Toloka", _recognises, _entry)
