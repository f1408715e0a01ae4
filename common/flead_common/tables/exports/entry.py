"""What every export comes down to."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from flead_common.tables.formats.rows import JsonRecord

Numbered = tuple[int, JsonRecord]


class Response(NamedTuple):
    """One person's answers about one item, by question. With a `skip_reason` they are not labels."""

    annotator: object
    values: JsonRecord
    skip_reason: str = ""


class Entry(NamedTuple):
    id: object
    fields: JsonRecord
    answers: Sequence[Response]
    gold: object = None


class Tool(NamedTuple):
    name: str
    recognises: Callable[[JsonRecord], bool]
    entry: Callable[[JsonRecord], Entry]
    main_question: str | None = None
    in_order: Callable[[Iterable[Numbered]], Iterable[Numbered]] = iter
    """The records in the order in which they were labelled."""


def having(*keys: str) -> Callable[[JsonRecord], bool]:
    """The signature of records that have all these keys."""
    return lambda record: record.keys() >= set(keys)


def prefixed(record: JsonRecord, prefix: str) -> dict[str, Any]:
    """The values whose names start with a prefix in any case, under the rest of their names."""
    return {name[len(prefix) :]: value for name, value in record.items() if name.lower().startswith(prefix)}


def mapping(value: object) -> dict[str, Any]:
    """Exports hold null where a part is missing."""
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[dict[str, Any]]:
    return [inner for inner in value if isinstance(inner, dict)] if isinstance(value, list) else []
