"""Records: JSON and JSON Lines as tools and pandas write them, and a DataFrame or a list that is in memory.

A frame is known by its methods, so pandas is not imported.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from flead_common.errors import UserError
from flead_common.tables.exports.entry import Numbered
from flead_common.tables.exports.recognise import records_table
from flead_common.tables.formats.rows import JsonRecord, cell_text, grid_table
from flead_common.tables.formats.text_files import Text
from flead_common.tables.mapping.names import VECTOR, WORDS, is_text_name, name_key
from flead_common.tables.phrases import quoted
from flead_common.tables.table import ReadContext, Table

# A file with comments is still meant as JSON, and the error then says that they are the trouble.
_GAP = rb"(?:\s++|//[^\r\n]*+|/\*(?s:.*?)\*/)*+"
_START = re.compile(rb"""%b(\{%b(["'}]|\Z)|\[%b([\[{"]|\]\s*+\Z|\Z))""" % (_GAP, _GAP, _GAP))
_MARKED = re.compile(rb"""\s*+\[\[[^\[\]\r\n]*+\]\][^\r\n]*+""")
_DECODER = json.JSONDecoder(strict=False)
_SPACES = re.compile(r"\s*+", re.ASCII)
_WHOLE_LIST = {"features": "vector", "token_tagging": "tokens"}
_EXPECTED = "Give a path, a pandas DataFrame, or a list of records such as {'text': 'Fine', 'label': 'positive'}."


def looks_like_json(text: Text) -> bool:
    """Whether the text starts as JSON does. '[[Paris]] is a city' is a text with a marked span."""
    if marked := _MARKED.match(text.utf8):
        return _is_json(marked[0].decode())
    return bool(_START.match(text.utf8))


def json_table(text: Text, context: ReadContext) -> Table:
    """The table in a JSON or JSON Lines `text`, which holds records, texts, or rows as lists."""
    is_lines = is_json_lines(text)
    context.report.format, context.report.unit = ("JSONL", "line") if is_lines else ("JSON", "record")

    def records(values: Iterable[tuple[int, Any]]) -> Iterator[Numbered]:
        return ((number, value if isinstance(value, dict) else {"text": value}) for number, value in values)

    try:
        values = _line_values(text) if is_lines else enumerate(_elements(text, context.options.task), 1)
        first = list(islice(values, 1))
        if first and isinstance(first[0][1], list):
            rows = [
                (at, list(map(cell_text, row if isinstance(row, list) else [row]))) for at, row in chain(first, values)
            ]
            return grid_table(lambda: iter(rows), context)
        again = (lambda: records(_line_values(text))) if text.from_disk else None
        return records_table(records(chain(first, values)), context, again)
    except ValueError:
        raise UserError("it holds a number with thousands of digits. Put that number in quotation marks.") from None


def _elements(text: Text, task: str) -> Iterator[Any]:
    """The records of a list, of one object, or of indented objects that follow each other."""
    found = top_values(text)
    top = list(islice(found, 2))
    if len(top) == 1 and not re.match(rb"\s*+\[", text.utf8) and not _is_one_item(top[0], task):
        return iter(_unwrapped(top[0]))
    return chain(top, found)


def top_values(text: Text) -> Iterator[Any]:
    """The elements of a list, or the objects that follow each other. A comma after a list's last is forgiven.

    They are decoded one at a time, because `json.loads` on 100,000 short records takes 30% more memory at its peak.
    """
    # As Latin-1 the text takes one byte a character, and JSON's own signs are the same.
    signs, at = text.utf8.decode("latin-1"), 0

    def passes(sign: str) -> bool:
        nonlocal at
        at = gap.end() if (gap := _SPACES.match(signs, at)) else at
        is_next = signs.startswith(sign, at)
        at += len(sign) * is_next
        return is_next

    try:
        in_list = passes("[")
        while not passes("]") if in_list else passes("") and at < len(signs):
            start, (value, at) = at, _DECODER.raw_decode(signs, at)
            written = text.utf8[start:at]
            yield value if written.isascii() else _DECODER.decode(written.decode())
            if in_list and not passes(",") and not signs.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", signs, at)
        if passes("") and at < len(signs):
            raise json.JSONDecodeError("Extra data after the list", signs, at)
    except json.JSONDecodeError as error:
        raise _broken(error, error.lineno) from None


def _is_one_item(whole: dict[str, Any], task: str) -> bool:
    """Whether the object's lists are a sentence's words or a vector's numbers, and so not columns."""
    known, kind = (WORDS, str) if task == "token_tagging" else (VECTOR if task == "features" else (), int | float)
    lists = [value for key, value in whole.items() if name_key(key) in known and isinstance(value, list)]
    return any(isinstance(entry, kind) for value in lists for entry in value[:1])


def _unwrapped(whole: dict[str, Any]) -> list[Any]:
    """The records of a file that is one object: a list under a key, one of pandas's layouts, or records by id."""
    values = list(whole.values())
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        return [whole["columns"], *whole["data"]]
    texts = [value for key, value in whole.items() if is_text_name(name_key(key))]
    if any(isinstance(value, str) for value in texts) or {"data", "annotations"} <= whole.keys() or "fields" in whole:
        return [whole]
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1 and not any(isinstance(value, list) and value and isinstance(value[0], str) for value in texts):
        return lists[0]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values) and not lists:
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [whole]
    if texts and all(value.keys() == values[0].keys() for value in values):
        return [{name: column[row] for name, column in whole.items()} for row in values[0]]
    return [{"id": key} | record for key, record in whole.items()]


def _broken(error: json.JSONDecodeError, line: int) -> UserError:
    if error.doc.startswith(("//", "/*"), error.pos):
        return UserError(f"line {line} has a comment, which JSON does not allow. Delete the file's comments.")
    return UserError(
        f"line {line} is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')}). If the file is "
        "only half saved, save or export it again. Otherwise correct that line."
    )


def _is_json(line: str) -> bool:
    try:
        _DECODER.decode(line)
    except (ValueError, RecursionError):
        return False
    return True


def is_json_lines(text: Text) -> bool:
    """A whole value on the first line, and more after it."""
    lines = (line for line in text.lines() if not line.isspace())
    first = next(lines, "")
    return next(lines, None) is not None and _is_json(first)


def _line_values(text: Text) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.lines(), 1):
        if not line.isspace():
            try:
                # Files that were joined end to end keep their byte-order marks.
                yield number, _DECODER.decode(line.lstrip("\ufeff"))
            except json.JSONDecodeError as error:
                raise _broken(error, number) from None


def memory_table(source: Any, context: ReadContext) -> Table:
    """The table in a `source` that is a DataFrame, a dict of columns, or an iterable of records or of texts."""
    context.report.format, context.report.unit = "records", "record"
    if hasattr(source, "itertuples"):
        context.report.format = "DataFrame"
        return _frame_table(source, context)
    if isinstance(source, Mapping):
        source = _unwrapped({str(name): value for name, value in source.items()})
    if isinstance(source, bytes) or not (isinstance(source, Iterable) or hasattr(source, "__getitem__")):
        raise UserError(f"a value of type {type(source).__name__} cannot be read. {_EXPECTED}")
    return records_table(((at, _memory_record(entry, at, context)) for at, entry in enumerate(source, 1)), context)


def _frame_table(frame: Any, context: ReadContext) -> Table:
    """An index that has a name, as `set_index("id")` makes it, is a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [".".join(map(str, name)).strip(".") if isinstance(name, tuple) else str(name) for name in frame.columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"several columns are called {quoted(twice[0])}. Give each a name of its own.")
    return rows_table(names, (dict(zip(names, row, strict=True)) for row in frame.itertuples(False, None)), context)


def rows_table(names: list[str], records: Iterable[JsonRecord], context: ReadContext) -> Table:
    """The table of a frame's `records`. Its columns' `names` are the header even if it has none."""
    table = records_table(enumerate(records, 1), context)
    return table if table.header else Table(names, table.rows)


def _memory_record(entry: Any, number: int, context: ReadContext) -> JsonRecord:
    if hasattr(entry, "_asdict"):
        entry = entry._asdict()
    if isinstance(entry, Mapping):
        return {str(name): value for name, value in entry.items()}
    if context.needs_labels:
        raise UserError(f"record {number} is of type {type(entry).__name__}, and names no columns. {_EXPECTED}")
    task = context.options.task
    if isinstance(entry, str) or not isinstance(entry, Iterable):
        return {"text": entry}
    if task in _WHOLE_LIST:
        return {_WHOLE_LIST[task]: list(entry)}
    if len(texts := list(entry)) > 2:
        raise UserError(f"record {number} has {len(texts):,} texts. An item is one text or a pair.")
    return dict(zip(("text", "text_pair"), texts, strict=False))
