"""A look at a workbook's XML before it is parsed.

The parser lays a sheet out as one rectangle and copies a shared text into every cell that uses it. A few bytes can
therefore ask for more memory than there is, which would end the process with no message.
"""

import re

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.formats import archive
from flead_common.tables.phrases import listed

_SHEET = re.compile(rb"<(\w{1,20}:|)sheetData[\s>]")
_STRINGS = re.compile(rb"<(\w{1,20}:|)sst[\s>]")
_STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["'](\d{1,30})""")
_SHARED_USE = re.compile(rb"""t=["']s["'][^<]{0,200}<(?:\w{1,20}:)?v>(\d{1,9})<""")
# Within columns A to T and 1,099,999 rows a sheet is under the limit, and one quick search shows that.
_FAR_PLACE = re.compile(rb"""r=["'][A-T]?+(?:[A-Za-z]{1,20}+\d|\d{8}|(?!10)\d{7})""")
# A cell that closes its own tag has only a style, and takes no room.
_PLACE = re.compile(rb"""r=["']([A-Za-z]{0,20})(\d{1,30})["'][^<>/]{0,300}>(?!</)""")
_ERROR_CELL = re.compile(rb'<c r="([A-Z]{1,3}\d{1,7})"[^<>]{0,200} t="e"')
_BARE_FORMULA = re.compile(rb'<c r="([A-Z]{1,3}\d{1,7})"(?: s="\d+")?><f>[^<]*+</f>(?:<v ?/>|<v></v>)?</c>')


def inspect_workbook(data: bytes) -> list[str]:
    """Refuses a workbook that is past the limits, and returns warnings about cells that will be read as blank."""
    lengths = [0]
    values = 0
    unread: list[bytes] = []
    for _, xml in archive.contents(data):
        if strings := _STRINGS.search(xml, 0, 2000):
            lengths = _string_lengths(xml, strings[1])
        elif sheet := _SHEET.search(xml):
            _check_extent(xml, sheet[1])
            values += xml.count(b"</%bv>" % sheet[1])
            unread += _ERROR_CELL.findall(xml) if b' t="e"' in xml else []
            unread += _BARE_FORMULA.findall(xml) if b"<f>" in xml else []
    if max(lengths) * values > limits.UNPACKED_BYTES.most:
        uses = (int(use[1]) for _, xml in archive.contents(data) for use in _SHARED_USE.finditer(xml))
        limits.UNPACKED_BYTES.check(sum(lengths[use] for use in uses if use < len(lengths)))
    if not unread:
        return []
    places = listed([place.decode() for place in unread], 5)
    return [f"A spreadsheet error such as #N/A, or a formula with no saved result, is read as blank: see {places}."]


def _string_lengths(xml: bytes, prefix: bytes) -> list[int]:
    declared = _STRING_COUNT.search(xml, 0, 2000)
    if declared and int(declared[1]) > limits.SHEET_CELLS.most:
        raise UserError(archive.DAMAGED)
    return list(map(len, xml.split(b"</%bsi>" % prefix)))


def _check_extent(xml: bytes, prefix: bytes) -> None:
    cell = b"<%bc" % prefix
    all_placed = xml.count(cell + b" r=") == xml.count(cell + b" ") + xml.count(cell + b">")
    if all_placed and not _FAR_PLACE.search(xml):
        return
    columns, height = {b"A"}, xml.count(b"</%brow>" % prefix)
    for place in _PLACE.finditer(xml):
        columns.add(place[1])
        height = max(height, int(place[2]))
    width = max(map(_column_number, columns))
    if not all_placed:
        width = max(width, *(row.count(cell) for row in xml.split(b"</%brow>" % prefix)))
    limits.SHEET_CELLS.check(width * height, "a sheet")


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + letter - ord("A") + 1
    return number
