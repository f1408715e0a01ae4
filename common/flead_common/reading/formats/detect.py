"""Opens a file once, and hands its bytes to the format that they show."""

import gc
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from flead_common.errors import UserError
from flead_common.reading import limits
from flead_common.reading.exports.recognise import as_export
from flead_common.reading.formats import archive, json_text
from flead_common.reading.formats.conll import conll_table
from flead_common.reading.formats.delimited import delimited_table
from flead_common.reading.formats.encoding import decode
from flead_common.reading.formats.records import flat_table
from flead_common.reading.table import Request, Table

_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old Excel or Word file, or one with a password",
    b"%PDF-": "a PDF",
    b"{\\rtf": "a rich-text document",
    b"\x1f\x8b": "a gzip archive",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
}


@contextmanager
def opened(path: Path, request: Request) -> Iterator[Table]:
    """Rows are parsed as they are used, so the file's name is put on any error that the block raises."""
    # A reading makes millions of objects and no cycles, so the collector would only walk them again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield _table(_read(path), request)
    except UserError as error:
        # A guess that was made on the way is often the cause.
        notes = "".join(f"\nNote: {warning}" for warning in request.account.warnings)
        raise UserError(f"{path}: {error}{notes}") from None
    except MemoryError:
        raise UserError(f"{path}: it does not fit in memory. Close other programs, or split the file.") from None
    finally:
        if was_collecting:
            gc.enable()


def _read(path: Path) -> bytes:
    try:
        before = path.stat()
        if not stat.S_ISREG(before.st_mode):
            kind = "a folder" if stat.S_ISDIR(before.st_mode) else "a device or a pipe"
            raise UserError(f"this is {kind}. Give the path of a file.")
        limits.FILE_BYTES.check(before.st_size)
        data = path.read_bytes()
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
    return data


def _table(data: bytes, request: Request, *, in_archive: bool = False) -> Table:
    if data.startswith(b"PK\x03\x04"):
        members = archive.members(data)
        if "xl/workbook.xml" in members:
            from flead_common.reading.formats.workbook import workbook_table

            return as_export(workbook_table(data, request), request)
        if in_archive:
            raise UserError("it is an archive inside an archive. Unpack it, and give the file inside.")
        return _archive_table(archive.data_files(data, members), request)
    if data.startswith(b"PAR1"):
        from flead_common.reading.formats.parquet import parquet_table

        return parquet_table(data, request)
    for signature, kind in _UNREAD.items():
        if data.startswith(signature):
            raise UserError(f"this is {kind}, which FLEAD does not read. Save the table as .xlsx or as CSV.")
    text = decode(data, request)
    if json_text.looks_like_json(text):
        return json_text.json_table(text, request)
    if request.options.task == "token_tagging" and (table := conll_table(text, request)):
        return table
    return as_export(delimited_table(text, request), request)


def _archive_table(files: dict[str, bytes], request: Request) -> Table:
    """doccano exports a zip that holds one file for each annotator, named after them."""
    if len(files) == 1:
        [(name, data)] = files.items()
        table = _table(data, replace(request, name=name), in_archive=True)
    else:
        table = flat_table(_labelled_by_file(files, request))
    request.account.format += " in a zip"
    return table


def _labelled_by_file(files: dict[str, bytes], request: Request) -> Iterator[tuple[int, dict[str, str]]]:
    stems = [PurePosixPath(name).stem for name in files]
    for stem, (name, data) in zip(stems, files.items(), strict=True):
        annotator = stem if stems.count(stem) == 1 else name
        try:
            table = _table(data, replace(request, name=name), in_archive=True)
            if table.export:
                raise UserError("it is a whole export, beside other files. Unpack the archive, and give one file.")
            for number, cells in table.rows():
                yield number, {"annotator": annotator} | dict(zip(table.header, cells, strict=False))
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
