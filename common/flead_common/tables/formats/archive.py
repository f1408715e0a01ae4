"""Zip archives: opens them, xlsx too, unless they are zip bombs, and joins one file for each annotator into a table."""

import copy
import io
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.formats.rows import NamedCells, flat_table
from flead_common.tables.mapping import names
from flead_common.tables.table import ReadContext, Table

DAMAGED = "it is damaged or only half saved. Save it again, and wait for the saving to finish."
_ALWAYS_SAFE_BYTES = 20_000_000
_OTHER_DOCUMENTS = {
    "mimetype": "an OpenDocument",
    "[Content_Types].xml": "an Office",
    "Index/Document.iwa": "a Numbers",
}
_BROKEN = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, OverflowError, RuntimeError)


@contextmanager
def _opened(data: bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield archive
    except _BROKEN:
        raise UserError(DAMAGED) from None


def members(data: bytes) -> list[str]:
    """The names in the archive `data`, once its declared sizes have passed the limits."""
    with _opened(data) as archive:
        entries = archive.infolist()
    limits.ARCHIVE_MEMBERS.check(len(entries))
    unpacked = sum(entry.file_size for entry in entries)
    limits.UNPACKED_BYTES.check(unpacked)
    if unpacked > _ALWAYS_SAFE_BYTES:
        limits.PACKING_RATIO.check(unpacked // len(data))
    if any(entry.flag_bits & 1 for entry in entries):
        raise UserError("it has a password. Save it without one.")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise UserError("it is packed in an unusual way. Unpack it, and give the file inside.")
    return [entry.filename for entry in entries]


def contents(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each member's name and bytes. A member that is larger than it declares is refused."""
    with _opened(data) as archive:
        for entry in archive.infolist():
            roomy = copy.copy(entry)
            roomy.file_size += 1
            with archive.open(roomy) as file:
                content = file.read(roomy.file_size)
            if len(content) != entry.file_size:
                raise UserError(DAMAGED)
            yield entry.filename, content


def archive_table(data: bytes, parse: Callable[[str, bytes], Table], context: ReadContext) -> Table:
    """The table of a zip's one file, or of one file for each annotator, named after them, as doccano exports.

    Args:
        data: The archive, which `members` has passed.
        parse: Makes the table of one file, from its name and its bytes.
        context: The reading's flags and report.
    """
    files = {}
    for name, content in contents(data):
        if kind := _OTHER_DOCUMENTS.get(name):
            raise UserError(f"this is {kind} file that FLEAD does not read. Save the table as .xlsx or as CSV.")
        if content.strip() and not any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts):
            files[name] = content
    if not files:
        raise UserError("this archive holds no file with anything in it. Export the labels again.")
    table = parse(*files.popitem()) if len(files) == 1 else flat_table(_by_file(files, parse, context))
    context.report.format += " in a zip"
    return table


def _by_file(files: dict[str, bytes], parse: Callable[[str, bytes], Table], context: ReadContext) -> NamedCells:
    """The records of all files, with the file's name as 'annotator' unless a column of theirs says who it is."""
    records: dict[str, list[tuple[int, dict[str, str]]]] = {}
    for name, data in files.items():
        try:
            if (table := parse(name, data)).export:
                raise UserError("it is a whole export, beside other files. Unpack the archive, and give one file.")
            records[name] = [(number, dict(zip(table.header, cells, strict=False))) for number, cells in table.rows()]
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    columns = dict.fromkeys(column for rows in records.values() for _, record in rows[:1] for column in record)
    own = [column for column in columns if names.ANNOTATOR.fullmatch(names.name_key(column))]
    # doccano adds 'Comments', and copies into every file whatever columns the texts were imported with.
    is_copied = own and ("Comments" in columns or _repeats_across_files(list(records.values()), own[0]))
    renamed = {key: f"{key} (in the files)" for key in own if is_copied and context.options.annotator_column not in own}
    stems = Counter(PurePosixPath(name).stem for name in files)
    for name in files:
        owner = stem if stems[stem := PurePosixPath(name).stem] == 1 else name
        for number, record in records.pop(name):
            yield number, [("annotator", owner), *((renamed.get(key, key), cell) for key, cell in record.items())]


def _repeats_across_files(files: list[list[tuple[int, dict[str, str]]]], column: str) -> bool:
    """Whether the column would have one person label the same items in file after file. A text is the longest cell."""
    held = [{(record.get(column), max(record.values(), key=len)) for _, record in rows} for rows in files]
    return 4 * len(set().union(*held)) <= 3 * sum(map(len, held))
