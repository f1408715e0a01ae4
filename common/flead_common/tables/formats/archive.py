"""Opens zip archives, xlsx among them, and refuses zip bombs."""

import copy
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from flead_common.errors import UserError
from flead_common.tables import limits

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


def data_files(data: bytes, names: list[str]) -> dict[str, bytes]:
    """The archive's files by name, less empty and hidden ones. `names` is what `members` returned."""
    for name, kind in _OTHER_DOCUMENTS.items():
        if name in names:
            raise UserError(f"this is {kind} file that FLEAD does not read. Save the table as .xlsx or as CSV.")
    files = {
        name: content
        for name, content in contents(data)
        if content.strip() and not any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)
    }
    if not files:
        raise UserError("this archive holds no file with anything in it. Export the labels again.")
    return files
