"""The exports of Label Studio, Prodigy, doccano and Argilla. Predictions, suggestions and drafts are never read."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, zip_longest
from typing import Any

from flead_common.tables.cells import list_entries
from flead_common.tables.exports.entry import Entry, Numbered, Response, Tool, having, mapping, mappings, prefixed
from flead_common.tables.formats.rows import JsonRecord, cell_text
from flead_common.tables.mapping import names

_STUDIO_KINDS = ("choices", "rating", "taxonomy", "number")
_STUDIO_KEYS = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history"}
_WRAPPED = re.compile(rf'\[?\{{"({"|".join(_STUDIO_KINDS)})":')
_PRODIGY_KEYS = {
    "answer",
    "accept",
    "label",
    "options",
    "config",
    "spans",
    "tokens",
    "score",
    "priority",
    "versions",
    "id",
}
_PRODIGY_SIGNS = {"_input_hash", "_task_hash", "_annotator_id", "_session_id", "_view_id"}
# Without ?session=NAME, each start of Prodigy is a session that is named after its time.
_TIMED_SESSION = re.compile(r"(.*-)?\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
_DOCCANO_LISTS = ("annotations", "labels")
_ARGILLA_USERS = ".responses.users"
_ARGILLA_KEYS = re.compile(
    r"id|_server_id|status|inserted_at|updated_at|external_id|metadata|.*[.-](responses|suggestion).*"
)


def _is_studio_task(record: JsonRecord) -> bool:
    return isinstance(record.get("data"), dict) and not {"annotations", "completions", "predictions"}.isdisjoint(record)


def _choice(value: dict[str, Any]) -> object:
    if isinstance(paths := value.get("taxonomy"), list):
        return [path[-1] if isinstance(path, list) and path else path for path in paths]
    return next((value[kind] for kind in _STUDIO_KINDS if kind in value), None)


def _studio_answer(annotation: dict[str, Any]) -> Response:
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


def _studio_entry(record: JsonRecord) -> Entry:
    """A task of Label Studio's full JSON export."""
    # The last label wins, and an export does not promise to list annotations in the order they were made.
    annotations = sorted(mappings(record.get("annotations", record.get("completions"))), key=_when)
    return Entry(record.get("id"), mapping(record.get("data")), list(map(_studio_answer, annotations)))


def _unwrapped(value: object) -> object:
    """A CSV holds as JSON whatever is more than one choice."""
    if isinstance(value, str) and _WRAPPED.match(value):
        with suppress(ValueError):
            value = json.loads(value)
    wrapped = [value] if isinstance(value, dict) else mappings(value)
    if not wrapped or any(inner.keys().isdisjoint(_STUDIO_KINDS) for inner in wrapped):
        return value
    return [_choice(inner) for inner in wrapped]


def _studio_flat_entry(record: JsonRecord) -> Entry:
    """JSON-MIN, CSV and TSV do not mark which columns were shown and which were answered, so each may be either."""
    cells = {name: _unwrapped(value) for name, value in record.items() if name not in _STUDIO_KEYS}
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


def _is_prodigy(record: JsonRecord) -> bool:
    is_verdict = record.get("answer") in ("accept", "reject", "ignore") and ("label" in record or "accept" in record)
    return is_verdict or ("answer" in record and not _PRODIGY_SIGNS.isdisjoint(record))


def _prodigy_entry(record: JsonRecord) -> Entry:
    """A yes-or-no task gives the labels accept and reject, and a choice task gives the chosen option."""
    fields = {name: value for name, value in record.items() if name not in _PRODIGY_KEYS and not name.startswith("_")}
    who, verdict = cell_text(record.get("_annotator_id") or record.get("_session_id")), record.get("answer")
    if _TIMED_SESSION.fullmatch(who):
        who, fields["session"] = "unnamed", f"session {who}"
    is_choice = isinstance(record.get("accept"), list) or record.get("options")
    if verdict == "ignore" or (is_choice and verdict == "reject"):
        answer = Response(who, {}, "ignored in Prodigy" if verdict == "ignore" else "rejected in Prodigy")
    elif is_choice:
        answer = Response(who, {"accept": record.get("accept") if verdict else None})
    else:
        # Each suggested label is a question of its own: rejecting one says nothing about another.
        answer = Response(who, {cell_text(record.get("label")) or "answer": verdict})
    return Entry(record.get("id"), fields, [answer])


def _annotations(record: JsonRecord) -> list[dict[str, Any]]:
    return [annotation for key in _DOCCANO_LISTS for annotation in mappings(record.get(key))]


def _is_doccano(record: JsonRecord) -> bool:
    """Records that each list their annotations, as before doccano 1.3. Its later exports are ordinary tables."""
    return bool(_annotations(record)) or (record.get("annotations") == [] and "annotation_approver" in record)


def _doccano_answer(annotation: dict[str, Any], place: int) -> Response:
    people = [name for name in annotation if names.is_annotator_name(names.name_key(name))]
    # With no name, two annotations of one item are still two people.
    who = annotation[people[0]] if people else f"annotator {place}"
    return Response(who, {name: value for name, value in annotation.items() if name not in people})


def _doccano_entry(record: JsonRecord) -> Entry:
    fields = {
        name: value for name, value in record.items() if name not in (*_DOCCANO_LISTS, "id", "annotation_approver")
    }
    gold = next((value for name, value in record.items() if names.GOLD.fullmatch(name)), None)
    answers = [_doccano_answer(annotation, place) for place, annotation in enumerate(_annotations(record), 1)]
    return Entry(record.get("id"), fields, answers, gold)


def _by_user(responses: Iterable[tuple[str, JsonRecord]]) -> list[Response]:
    """Argilla lists `responses` by question, each with a user_id, value and status. A row holds all of one person's."""
    merged: dict[tuple[str, str], Response] = {}
    for at, (question, response) in enumerate(responses):
        user, status = response.get("user_id"), response.get("status")
        reason = f"{status} in Argilla" if status in ("discarded", "draft") else ""
        key = (str(user), reason)
        if key in merged and question in merged[key].values:
            key = (str(at), "again")
        earlier = merged[key].values if key in merged else {}
        merged[key] = Response(user, {**earlier, question: response.get("value")}, reason)
    return list(merged.values())


def _is_argilla(record: JsonRecord) -> bool:
    return isinstance(record.get("fields"), dict) and "responses" in record


def _argilla_entry(record: JsonRecord) -> Entry:
    """A nested record has its responses by question, or in version 1 by user."""
    given = record.get("responses")
    responses = [(question, one) for question, own in mapping(given).items() for one in mappings(own)]
    responses += [
        (question, one | {"value": mapping(answer).get("value")})
        for one in mappings(given)
        for question, answer in mapping(one.get("values")).items()
    ]
    return Entry(record.get("external_id") or record.get("id"), mapping(record.get("fields")), _by_user(responses))


def _as_list(value: object) -> list[object]:
    """A dataset saved as CSV has its lists as Python or NumPy prints them."""
    if isinstance(value, str) and value.startswith("["):
        return [*list_entries(value)]
    return value if isinstance(value, list) else [value] if value not in (None, "") else []


def _is_response_list(value: object) -> bool:
    return any({"user_id", "value", "status"} <= response.keys() for response in mappings(value))


def _is_argilla_flat(record: JsonRecord) -> bool:
    return any(
        name.endswith((_ARGILLA_USERS, ".suggestion.agent", "-suggestion-metadata")) or _is_response_list(value)
        for name, value in record.items()
    )


def _argilla_flat_entry(record: JsonRecord) -> Entry:
    """The flattened columns of an Argilla dataset."""
    responses, fields = list[tuple[str, JsonRecord]](), {}
    for name, value in record.items():
        if (question := name.removesuffix(_ARGILLA_USERS)) != name:
            lists = (_as_list(record.get(f"{question}.responses{part}")) for part in (".users", "", ".status"))
            for user, one, status in zip_longest(*lists):
                responses.append((question, {"user_id": user, "value": one, "status": status}))
        elif _is_response_list(value):
            responses += [(name, one) for one in mappings(value)]
        elif not _ARGILLA_KEYS.fullmatch(name) and value != []:
            fields[name] = value
    return Entry(record.get("external_id") or record.get("id"), fields, _by_user(responses))


def _argilla_1_entry(record: JsonRecord) -> Entry:
    """A text classification record of version 1, which calls a draft 'edited'."""
    reason = {"discarded": "discarded in Argilla", "draft": "draft in Argilla", "edited": "draft in Argilla"}
    status = str(record.get("status")).lower()
    answer = Response(record.get("annotation_agent"), {"annotation": record.get("annotation")}, reason.get(status, ""))
    return Entry(record.get("id"), mapping(record.get("inputs")) or {"text": record.get("text")}, [answer])


TOOLS = (
    Tool("Label Studio", _is_studio_task, _studio_entry),
    Tool("Label Studio", having("annotator", "annotation_id", "lead_time"), _studio_flat_entry, in_order=_oldest_first),
    Tool("Prodigy", _is_prodigy, _prodigy_entry),
    Tool("Argilla", _is_argilla, _argilla_entry),
    Tool("Argilla", _is_argilla_flat, _argilla_flat_entry),
    Tool("Argilla", having("annotation", "annotation_agent", "prediction"), _argilla_1_entry),
)
DOCCANO = Tool("doccano", _is_doccano, _doccano_entry)
