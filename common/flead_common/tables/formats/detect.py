"""Reads a file's bytes, and chooses the parser by their content."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from flead_common.errors import UserError
from flead_common.install import require_full
from flead_common.tables import limits
from flead_common.tables.exports.recognise import as_export
from flead_common.tables.formats import archive
from flead_common.tables.formats.conll import conll_table
from flead_common.tables.formats.records import is_json_lines, json_table, looks_like_json
from flead_common.tables.formats.rows import flat_table
from flead_common.tables.formats.text_files import Text, decode, delimited_table, streamed
from flead_common.tables.mapping import names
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
    with _unchanged(path) as status:
        is_streamed = not context.needs_labels and context.options.task != "token_tagging" and status.st_size > _LARGE
        text = streamed(path, lambda: _lines(path, status), context) if is_streamed else None
        if text and (text.utf8.startswith(tuple(_UNREAD)) or (looks_like_json(text) and not is_json_lines(text))):
            text = None
        data = b"" if text else path.read_bytes()
    return [(_text_table(text, context), context)] if text else _tables(data, context)


def _lines(path: Path, status: os.stat_result) -> Iterator[str]:
    with _unchanged(path, status), path.open(encoding="utf-8-sig", newline="") as file:
        yield from file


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
    if not data.startswith(b"PK\x03\x04"):
        return [(_unpacked_table(data, context), context)]
    members = archive.members(data)
    if "xl/workbook.xml" in members:
        from flead_common.tables.formats.workbook import workbook_tables

        return [(as_export(table, of_tab), of_tab) for table, of_tab in workbook_tables(data, context)]
    if in_archive:
        raise UserError("it is an archive inside an archive. Unpack it, and give the file inside.")
    return [(_archive_table(archive.data_files(data, members), context), context)]


def _member_table(name: str, data: bytes, context: ReadContext) -> Table:
    tables = _tables(data, replace(context, name=name), in_archive=True)
    if len(tables) > 1:
        sheets = [of_tab.report.sheet or "" for _, of_tab in tables]
        raise UserError(f"the sheets {listed(sheets)} could each hold the table. Choose one with --sheet.")
    return tables[0][0]


def _unpacked_table(data: bytes, context: ReadContext) -> Table:
    if data.startswith(b"PAR1"):
        require_full("Reading Parquet")
        from flead_common.tables.formats.parquet import parquet_table

        return parquet_table(data, context)
    for signature, kind in _UNREAD.items():
        if data.startswith(signature):
            raise UserError(f"this is {kind}, which FLEAD does not read. Save the table as .xlsx or as CSV.")
    return _text_table(decode(data, context), context)


def _text_table(text: Text, context: ReadContext) -> Table:
    if looks_like_json(text):
        return json_table(text, context)
    if context.options.task == "token_tagging" and (table := conll_table(text, context)):
        return table
    return as_export(delimited_table(text, context), context)


def _archive_table(files: dict[str, bytes], context: ReadContext) -> Table:
    """The table of a zip: its one file, or one file for each annotator, named after them, as doccano exports."""
    if len(files) == 1:
        [(name, data)] = files.items()
        table = _member_table(name, data, context)
    else:
        table = flat_table(_labelled_by_file(files, context))
    context.report.format += " in a zip"
    return table


def _labelled_by_file(files: dict[str, bytes], context: ReadContext) -> Iterator[tuple[int, dict[str, str]]]:
    """The records of all files, with the file's name as 'annotator' unless a column of theirs says who it is."""
    stems = [PurePosixPath(name).stem for name in files]
    owners = {name: stem if stems.count(stem) == 1 else name for stem, name in zip(stems, files, strict=True)}
    records: dict[str, list[tuple[int, dict[str, str]]]] = {}
    for name, data in files.items():
        try:
            table = _member_table(name, data, context)
            if table.export:
                raise UserError("it is a whole export, beside other files. Unpack the archive, and give one file.")
            records[name] = [(number, dict(zip(table.header, cells, strict=False))) for number, cells in table.rows()]
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    columns = dict.fromkeys(column for rows in records.values() for _, record in rows[:1] for column in record)
    own = [column for column in columns if names.ANNOTATOR.fullmatch(names.name_key(column))]
    # doccano adds 'Comments', and copies into every file whatever columns the texts were imported with.
    is_by_file = not own or "Comments" in columns or _repeats_across_files(list(records.values()), own[0])
    is_by_file = is_by_file and context.options.annotator_column not in own
    for name in files:
        for number, record in records.pop(name):
            kept = {f"{key} (in the files)" if is_by_file and key in own else key: cell for key, cell in record.items()}
            yield number, {"annotator": owners[name]} | kept


def _repeats_across_files(files: list[list[tuple[int, dict[str, str]]]], column: str) -> bool:
    """Whether the column would have one person label the same items in file after file. A text is the longest cell."""
    held = [{(record.get(column), max(record.values(), key=len)) for _, record in rows} for rows in files]
    return 4 * len(set().union(*held)) <= 3 * sum(map(len, held))
