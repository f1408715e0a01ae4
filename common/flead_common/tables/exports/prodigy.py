"""Prodigy's db-out. A yes-or-no task gives the labels accept and reject; a choice task gives the chosen option."""

import re

from flead_common.tables.exports.entry import Entry, Response, Tool
from flead_common.tables.formats.records import JsonRecord, cell_text

_OWN_KEYS = {"answer", "accept", "label", "options", "config", "spans", "tokens", "score", "priority", "versions", "id"}
_SIGNS = {"_input_hash", "_task_hash", "_annotator_id", "_session_id", "_view_id"}
# Without ?session=NAME, each start of Prodigy is a session that is named after its time.
_SITTING = re.compile(r"(.*-)?\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")


def _recognises(record: JsonRecord) -> bool:
    if "answer" not in record:
        return False
    is_verdict = record["answer"] in ("accept", "reject", "ignore")
    return not _SIGNS.isdisjoint(record) or (is_verdict and ("label" in record or "accept" in record))


def _session(record: JsonRecord) -> str:
    return cell_text(record.get("_annotator_id") or record.get("_session_id"))


def _answer(record: JsonRecord) -> Response:
    who, verdict = "unnamed" if _SITTING.fullmatch(_session(record)) else _session(record), record.get("answer")
    if verdict == "ignore":
        return Response(who, {}, "ignored in Prodigy")
    if isinstance(record.get("accept"), list) or record.get("options"):
        if verdict == "reject":
            return Response(who, {}, "rejected in Prodigy")
        return Response(who, {"accept": record.get("accept") if verdict else None})
    # Each suggested label is a question of its own: rejecting one says nothing about another.
    return Response(who, {cell_text(record.get("label")) or "answer": verdict})


def _entry(record: JsonRecord) -> Entry:
    fields = {name: value for name, value in record.items() if name not in _OWN_KEYS and not name.startswith("_")}
    if _SITTING.fullmatch(_session(record)):
        fields["session"] = f"session {_session(record)}"
    return Entry(record.get("id"), fields, [_answer(record)])


EXPORT = Tool("Prodigy", _recognises, _entry)
