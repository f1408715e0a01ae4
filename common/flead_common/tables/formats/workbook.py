"""Excel workbooks: checks their size before calamine opens them, and picks the tabs that hold the table."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.formats import archive
from flead_common.tables.formats.archive import DAMAGED
from flead_common.tables.formats.rows import cell_text, find_header, grid_table, top_rows
from flead_common.tables.mapping.names import named_roles
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.report import ReadReport
from flead_common.tables.table import ReadContext, Row, Table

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


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (UserError, KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError):
        raise
    except BaseException:
        # A panic in the Rust parser is not an Exception, and its class cannot be imported.
        raise UserError(DAMAGED) from None


def workbook_tables(data: bytes, context: ReadContext) -> list[tuple[Table, ReadContext]]:
    """A table for each tab of the xlsx `data` that is to be read, each with a report of its own."""
    report = context.report
    report.format = "xlsx"
    _inspect(data, report)
    with _parsing(), CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        sheets = [_named_sheet(book, context.options.sheet)] if context.options.sheet else _likeliest(book, context)
    tables, source = [], report.source
    for sheet in sheets:
        report.sheet = sheet.name
        report.source = f"{source}, sheet {quoted(sheet.name)}" if len(sheets) > 1 else source
        of_tab = replace(context, report=report)
        tables.append((grid_table(partial(_rows, sheet), of_tab), of_tab))
        report = ReadReport(format="xlsx")
    return tables


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is None:
        return
    left = [""] * sheet.start[1]
    with _parsing():
        for number, values in enumerate(sheet.iter_rows(), 1):
            yield number, left + [value if type(value) is str else cell_text(value) for value in values]


def _named_sheet(book: CalamineWorkbook, wanted: str) -> CalamineSheet:
    for name in book.sheet_names:
        if name.strip().casefold() == wanted.strip().casefold():
            return book.get_sheet_by_name(name, load_merged_cells=False)
    raise UserError(f"--sheet: there is no sheet {quoted(wanted)}. Use one of {listed(book.sheet_names)}.")


def _likeliest(book: CalamineWorkbook, context: ReadContext) -> list[CalamineSheet]:
    """The visible tabs that look most like a table of labels."""
    options, vocabulary = context.options, context.vocabulary
    # Past two known names a sheet is a table of labels, whatever other columns it has.
    enough = 2 * max(1, sum(not name.isdigit() for name in options.named_columns)) + bool(options.named_columns)
    sheets, ranks, known = dict[str, CalamineSheet](), dict[str, tuple[int, bool, bool]](), dict[str, int]()
    for tab in book.sheets_metadata:
        if tab.typ == SheetTypeEnum.WorkSheet and tab.visible == SheetVisibleEnum.Visible:
            sheets[tab.name] = book.get_sheet_by_name(tab.name, load_merged_cells=False)
            if top := top_rows(_rows(sheets[tab.name])):
                at, score = find_header(top, context)
                known[tab.name] = sum(vocabulary.knows(cell) for _, cells in top[at:] for cell in cells[:100])
                has_labels = known[tab.name] > 0 or "label" in named_roles(top[at][1], options.task)
                ranks[tab.name] = min(score, enough), len(top[at][1]) > 1, context.needs_labels and has_labels
    if not ranks:
        raise UserError("every visible sheet is empty. Fill one in, or name a hidden one with --sheet.")
    best = max(ranks.values())
    chosen, others = [name for name in ranks if ranks[name] == best], [name for name in ranks if ranks[name] < best]
    if len(chosen) > 1 and not best[2]:
        raise UserError(f"the sheets {listed(chosen)} could each hold the table. Choose one with --sheet.")
    context.report.passed_over += others
    # A tab that explains the labels has each of them once.
    if labelled := [name for name in others if known[name] > len(vocabulary.labels)]:
        context.report.warn(
            f"Labels also stand in the sheet {listed(labelled)}, and are not read. To have them count, give that sheet "
            f"the header of {quoted(chosen[0])}."
        )
    return [sheets[name] for name in chosen]


def _inspect(data: bytes, report: ReadReport) -> None:
    """Refuse a workbook that is past the limits, and warn of cells that will be read as blank.

    The parser lays a sheet out as one rectangle and copies a shared text into every cell that uses it. A few bytes can
    therefore ask for more memory than there is, which would end the process with no message.
    """
    lengths, values, unread = [0], 0, list[bytes]()
    for _, xml in archive.contents(data):
        if strings := _STRINGS.search(xml, 0, 2000):
            if any(int(count) > limits.SHEET_CELLS.most for count in _STRING_COUNT.findall(xml, 0, 2000)):
                raise UserError(DAMAGED)
            lengths = list(map(len, xml.split(b"</%bsi>" % strings[1])))
        elif sheet := _SHEET.search(xml):
            _check_extent(xml, sheet[1])
            values += xml.count(b"</%bv>" % sheet[1])
            unread += _ERROR_CELL.findall(xml) if b' t="e"' in xml else []
            unread += _BARE_FORMULA.findall(xml) if b"<f>" in xml else []
    if max(lengths) * values > limits.UNPACKED_BYTES.most:
        uses = (int(use[1]) for _, xml in archive.contents(data) for use in _SHARED_USE.finditer(xml))
        limits.UNPACKED_BYTES.check(sum(lengths[use] for use in uses if use < len(lengths)))
    if places := listed([place.decode() for place in unread], 5):
        report.warn(
            f"A spreadsheet error such as #N/A, or a formula with no saved result, is read as blank: see {places}."
        )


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
    """A is 1, Z is 26 and AA is 27."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0)
