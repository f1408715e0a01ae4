"""Argilla: nested records, the flattened columns of its datasets, and version 1. Suggestions are never read."""

import re
from itertools import zip_longest

from flead_common.tables.exports.entry import Entry, Response, Tool, having, mapping, mappings
from flead_common.tables.formats.records import JsonRecord
from flead_common.tables.joined import list_entries

_USERS = ".responses.users"
_NOT_A_FIELD = re.compile(
    r"id|_server_id|status|inserted_at|updated_at|external_id|metadata|.*[.-](responses|suggestion).*"
)


def _answer(user: object, question: str, value: object, status: object) -> Response:
    reason = f"{status} in Argilla" if status in ("discarded", "draft") else ""
    return Response(user, {question: value}, reason)


def _by_user(answers: list[Response]) -> list[Response]:
    """Argilla lists responses by question, and a row holds all that one person said."""
    merged: dict[tuple[str, str], Response] = {}
    for at, answer in enumerate(answers):
        key = (str(answer.annotator), answer.skip_reason)
        if key in merged and not merged[key].values.keys().isdisjoint(answer.values):
            key = (str(at), "again")
        earlier = merged[key].values if key in merged else {}
        merged[key] = answer._replace(values={**earlier, **answer.values})
    return list(merged.values())


def _responses(question: str, responses: object) -> list[Response]:
    return [_answer(one.get("user_id"), question, one.get("value"), one.get("status")) for one in mappings(responses)]


def _is_nested(record: JsonRecord) -> bool:
    return isinstance(record.get("fields"), dict) and "responses" in record


def _nested(record: JsonRecord) -> Entry:
    responses = record.get("responses")
    answers = [answer for question, given in mapping(responses).items() for answer in _responses(question, given)]
    answers += [
        _answer(response.get("user_id"), question, mapping(given).get("value"), response.get("status"))
        for response in mappings(responses)
        for question, given in mapping(response.get("values")).items()
    ]
    return Entry(record.get("external_id") or record.get("id"), mapping(record.get("fields")), _by_user(answers))


def _as_list(value: object) -> list[object]:
    """A dataset saved as CSV has its lists as Python or NumPy prints them."""
    if isinstance(value, str) and value.startswith("["):
        return [*list_entries(value)]
    return value if isinstance(value, list) else [value] if value not in (None, "") else []


def _is_response_list(value: object) -> bool:
    return any({"user_id", "value", "status"} <= response.keys() for response in mappings(value))


def _is_flat(record: JsonRecord) -> bool:
    return any(
        name.endswith((_USERS, ".suggestion.agent", "-suggestion-metadata")) or _is_response_list(value)
        for name, value in record.items()
    )


def _flat(record: JsonRecord) -> Entry:
    answers, fields = [], {}
    for name, value in record.items():
        if name.endswith(_USERS):
            question = name.removesuffix(_USERS)
            given, statuses = record.get(f"{question}.responses"), record.get(f"{question}.responses.status")
            for user, one, status in zip_longest(_as_list(value), _as_list(given), _as_list(statuses)):
                answers.append(_answer(user, question, one, status))
        elif _is_response_list(value):
            answers += _responses(name, value)
        elif not _NOT_A_FIELD.fullmatch(name) and value != []:
            fields[name] = value
    return Entry(record.get("external_id") or record.get("id"), fields, _by_user(answers))


def _legacy(record: JsonRecord) -> Entry:
    status = str(record.get("status")).lower()
    answer = _answer(
        record.get("annotation_agent"),
        "annotation",
        record.get("annotation"),
        "draft" if status == "edited" else status,
    )
    return Entry(record.get("id"), mapping(record.get("inputs")) or {"text": record.get("text")}, [answer])


NESTED = Tool("Argilla", _is_nested, _nested)
FLAT = Tool("Argilla", _is_flat, _flat)
LEGACY = Tool("Argilla", having("annotation", "annotation_agent", "prediction"), _legacy)
