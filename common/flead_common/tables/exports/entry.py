"""The form to which each tool's adapter converts its records, and helpers for the adapters."""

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
    """One item of an export: its id, the `fields` that annotators saw, their `answers`, and any gold label."""

    id: object
    fields: JsonRecord
    answers: Sequence[Response]
    gold: object = None


class Tool(NamedTuple):
    """An adapter: a test that `recognises` one of the tool's records, and a function that makes an `Entry` of it."""

    name: str
    recognises: Callable[[JsonRecord], bool]
    entry: Callable[[JsonRecord], Entry]
    main_question: str | None = None
    in_order: Callable[[Iterable[Numbered]], Iterable[Numbered]] = iter
    """The records in the order in which they were labelled."""


def having(*keys: str) -> Callable[[JsonRecord], bool]:
    """A test for records that have all the `keys`."""
    return lambda record: record.keys() >= set(keys)


def prefixed(record: JsonRecord, prefix: str) -> dict[str, Any]:
    """The values whose names start with a prefix in any case, under the rest of their names."""
    return {name[len(prefix) :]: value for name, value in record.items() if name.lower().startswith(prefix)}


def mapping(value: object) -> dict[str, Any]:
    """The `value` if it is a dict, and otherwise an empty one, since exports hold null for a missing part."""
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[dict[str, Any]]:
    """The dicts in `value`, if it is a list."""
    return [inner for inner in value if isinstance(inner, dict)] if isinstance(value, list) else []
