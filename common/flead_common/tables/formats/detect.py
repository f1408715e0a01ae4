"""Reads a file's bytes, and chooses the parser by their content."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from flead_common.errors import UserError
from flead_common.install import require_full
from flead_common.tables import limits
from flead_common.tables.exports.recognise import as_export
from flead_common.tables.formats import archive
from flead_common.tables.formats.conll import conll_table
from flead_common.tables.formats.records import is_json_lines, json_table, looks_like_json
from flead_common.tables.formats.text_files import Text, decode, delimited_table, streamed
from flead_common.tables.phrases import listed
from flead_common.tables.table import ReadContext, Table

_LARGE = 2**20
"""In bytes. A larger file of items is read line by line where its format allows that."""
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old Excel or Word file, or one with a password",
    b"%PDF-": "a PDF",
    b"{\\rtf": "a rich-text document",
    b"\x1f\x8b": "a gzip archive",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
}


def file_tables(path: Path, context: ReadContext) -> list[tuple[Table, ReadContext]]:
    """The file's table with its context, or one for each tab of a workbook that holds labels."""

    def lines() -> Iterator[str]:
        with _unchanged(path, status), path.open(encoding="utf-8-sig", newline="") as file:
            yield from file

    with _unchanged(path) as status:
        may_stream = not context.needs_labels and context.options.task != "token_tagging" and status.st_size > _LARGE
        text = streamed(path, lines, context) if may_stream else None
        if text and not text.utf8.startswith(tuple(_UNREAD)) and (not looks_like_json(text) or is_json_lines(text)):
            return [(_text_table(text, context), context)]
        data = path.read_bytes()
    return _tables(data, context)


@contextmanager
def _unchanged(path: Path, before: os.stat_result | None = None) -> Iterator[os.stat_result]:
    """Explain a failure to read `path` in the block, or a change to it since `before` or since the block began."""
    try:
        before = before or path.stat()
        if not stat.S_ISREG(before.st_mode):
            raise UserError("this is a device or a pipe. Give the path of a file.")
        limits.FILE_BYTES.check(before.st_size)
        yield before
        after = path.stat()
    except FileNotFoundError:
        raise UserError("there is no such file. Check the name and the folder.") from None
    except PermissionError:
        raise UserError(
            "it is locked, or you may not read it. Close the program that has it open, or check its permissions."
        ) from None
    except (OSError, ValueError) as error:
        raise UserError(f"it cannot be read ({getattr(error, 'strerror', error)}). Check the path.") from None
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise UserError("it changed while it was being read. Try again once it is saved.")


def _tables(data: bytes, context: ReadContext, *, in_archive: bool = False) -> list[tuple[Table, ReadContext]]:
    for signature, kind in _UNREAD.items():
        if data.startswith(signature):
            raise UserError(f"this is {kind}, which FLEAD does not read. Save the table as .xlsx or as CSV.")
    if data.startswith(b"PAR1"):
        require_full("Reading Parquet")
        from flead_common.tables.formats.parquet import parquet_table

        return [(parquet_table(data, context), context)]
    if not data.startswith(b"PK\x03\x04"):
        return [(_text_table(decode(data, context), context), context)]
    if "xl/workbook.xml" in archive.members(data):
        from flead_common.tables.formats.workbook import workbook_tables

        return [(as_export(table, of_tab), of_tab) for table, of_tab in workbook_tables(data, context)]
    if in_archive:
        raise UserError("it is an archive inside an archive. Unpack it, and give the file inside.")
    table = archive.archive_table(data, lambda name, content: _member_table(name, content, context), context)
    return [(table, context)]


def _member_table(name: str, data: bytes, context: ReadContext) -> Table:
    tables = _tables(data, replace(context, name=name), in_archive=True)
    if len(tables) > 1:
        sheets = [of_tab.report.sheet or "" for _, of_tab in tables]
        raise UserError(f"the sheets {listed(sheets)} could each hold the table. Choose one with --sheet.")
    return tables[0][0]


def _text_table(text: Text, context: ReadContext) -> Table:
    if looks_like_json(text):
        return json_table(text, context)
    if context.options.task == "token_tagging" and (table := conll_table(text, context)):
        return table
    return as_export(delimited_table(text, context), context)
