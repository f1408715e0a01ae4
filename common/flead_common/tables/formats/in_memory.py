"""A pandas DataFrame, or a list of records or of texts. A frame is known by its methods, so pandas is not imported."""

from collections.abc import Iterable, Mapping
from typing import Any

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.exports.recognise import records_table
from flead_common.tables.formats.json_text import unwrapped
from flead_common.tables.formats.records import JsonRecord
from flead_common.tables.phrases import quoted
from flead_common.tables.table import Request, Table

_WHOLE_LIST = {"features": "vector", "token_tagging": "tokens"}
_EXPECTED = "Give a path, a pandas DataFrame, or a list of records such as {'text': 'Fine', 'label': 'positive'}."


def memory_table(source: Any, request: Request) -> Table:
    is_frame = hasattr(source, "itertuples")
    request.account.format, request.account.unit = "DataFrame" if is_frame else "records", "record"
    if is_frame and source.empty:
        return Table([str(name) for name in source.columns], lambda: iter(()))
    if isinstance(source, Mapping):
        source = unwrapped({str(name): value for name, value in source.items()})
    if isinstance(source, bytes) or not (isinstance(source, Iterable) or hasattr(source, "__getitem__")):
        raise UserError(f"a value of type {type(source).__name__} cannot be read. {_EXPECTED}")
    entries = _frame_records(source) if is_frame else source
    try:
        return records_table(((at, _record(entry, at, request)) for at, entry in enumerate(entries, 1)), request)
    except RecursionError:
        raise limits.NESTING.error() from None


def _frame_records(frame: Any) -> Iterable[JsonRecord]:
    """An index that has a name, as `set_index("id")` makes it, is a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [".".join(map(str, name)).strip(".") if isinstance(name, tuple) else str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise UserError(f"several columns are called {quoted(twice)}. Give each a name of its own.")
    return (dict(zip(names, row, strict=True)) for row in frame.itertuples(index=False, name=None))


def _record(entry: Any, number: int, request: Request) -> JsonRecord:
    if hasattr(entry, "_asdict"):
        entry = entry._asdict()
    if isinstance(entry, Mapping):
        return {str(name): value for name, value in entry.items()}
    if request.needs_labels:
        raise UserError(f"record {number} is of type {type(entry).__name__}, and names no columns. {_EXPECTED}")
    task = request.options.task
    if isinstance(entry, str) or not isinstance(entry, Iterable):
        return {"text": entry}
    if task in _WHOLE_LIST:
        return {_WHOLE_LIST[task]: list(entry)}
    if len(texts := list(entry)) > 2:
        raise UserError(f"record {number} has {len(texts):,} texts. An item is one text or a pair.")
    return dict(zip(("text", "text_pair"), texts, strict=False))
