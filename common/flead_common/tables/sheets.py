"""Writes CSV and xlsx files for people to open. A text never becomes a formula there, and reads back as it was."""

import codecs
import csv
import re
import tempfile
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flead_common.errors import UserError
from flead_common.files import PARTIAL, replacing
from flead_common.items.annotations import Texts, shown

ITEMS_TAB = "Items"
# Apostrophes that the text already had are guarded too, so that removing one is always right.
_FORMULA = re.compile(r"['\s]*[-=+@]")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# A click opens the image. Only a relative path to an image gets a link, so that none can start a program.
_LINKABLE = re.compile(r"(?i)[\w.][\w ./()-]{0,200}\.(jpe?g|png|webp|gif|bmp|tiff?)")
_HEADING = re.compile(r"#{1,6} +(.+)")
_TEXT_HEADER = ("text", "text_pair")
_PROSE = (*_TEXT_HEADER, "first", "second", "sentence")
_XLSX_LINKS = 65_530
_XLSX_ROWS = 1_048_575
XLSX_CELL = 32_767


def text_header(count: int) -> list[str]:
    """Names for one text column or two that the reader finds with no flags."""
    return list(_TEXT_HEADER[:count])


def guard(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run as a formula (CSV injection)."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _csv_cell(value: object, is_text: bool = False) -> object:
    if isinstance(value, str) and (is_text or not _NUMBER.fullmatch(value)):
        return guard(value)
    return value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV in UTF-8, with the byte-order mark that Excel needs.

    Args:
        path: The file to write. It is replaced only once the new one is whole.
        header: The columns' names.
        rows: The cells. Formulas are guarded, but outside the `text_header` columns a number such as -1 stays as it is.
    """
    is_text = [name in _TEXT_HEADER for name in header]
    with replacing(path) as file:
        file.write(codecs.BOM_UTF8)
        writer = csv.writer(codecs.getwriter("utf-8")(file, "replace"))
        writer.writerow(map(_csv_cell, header))
        writer.writerows([_csv_cell(*cell) for cell in zip(row, is_text, strict=True)] for row in rows)


def fits_a_cell(text: str) -> bool:
    """Whether an xlsx cell can hold the text. Excel counts UTF-16 units."""
    return len(text) < XLSX_CELL // 2 or len(text.encode("utf-16-le", "replace")) // 2 < XLSX_CELL


def fits_a_sheet(texts: Texts) -> bool:
    """Whether each of an item's texts fits a cell."""
    return all(map(fits_a_cell, shown(texts)))


def _check_fits(number: int, cell: str) -> None:
    if number > _XLSX_ROWS:
        raise UserError(f"A spreadsheet holds {_XLSX_ROWS:,} texts at most, and these are more. Split the file.")
    if not fits_a_cell(cell):
        raise UserError(
            f"The text that starts '{cell[:40]}' does not fit the {XLSX_CELL:,} characters of a "
            "spreadsheet's cell. Shorten it."
        )


def _unmarked(text: str) -> str:
    """XlsxWriter would take <r>...</r> for its own rich-text markup. The reader drops the space."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    """Its rows wait on disk. They are private, so that is beside `path`, and not in the system's temporary folder."""
    import xlsxwriter  # type: ignore[import-untyped]

    with replacing(path) as file, tempfile.TemporaryDirectory(PARTIAL, ".", path.parent) as scratch:
        try:
            with xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch}) as book:
                yield book
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def write_label_sheet(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    choices: Sequence[str],
    *,
    answer: str = "label",
    guidelines: str = "",
    several: str = "",
) -> None:
    """Write an xlsx whose last column is a drop-down to fill in.

    Args:
        path: The file to write.
        header: The names of the columns before the last.
        rows: Their cells. A row with one more cell has its answer filled in.
        choices: What the drop-down offers.
        answer: The name of the last column.
        guidelines: Markdown, for a tab of its own.
        several: A hint on how to join choices. With one, a cell takes whatever is typed.
    """
    with _workbook(path) as book:
        # The text format and the quote prefix keep a cell text even after someone edits it.
        plain = {"num_format": "@", "valign": "top", "text_wrap": True}
        as_text, as_quoted = book.add_format(plain), book.add_format(plain | {"quote_prefix": True})
        bold = book.add_format({"bold": True, "bottom": 1})
        sheet = book.add_worksheet(ITEMS_TAB)
        names = [*header, answer]
        for column, name in enumerate(names):
            sheet.set_column(column, column, 70 if name in _PROSE else 22, as_text)
            sheet.write_string(0, column, _unmarked(name), bold)
        sheet.freeze_panes(1, 0)
        last = 0
        for last, row in enumerate(rows, 1):
            for column, cell in enumerate(row):
                _check_fits(last, cell)
                text = guard(cell) if cell.startswith("'") else cell
                style = as_quoted if _FORMULA.match(cell) else as_text
                if names[column] == "image" and last <= _XLSX_LINKS and _LINKABLE.fullmatch(cell):
                    sheet.write_url(last, column, f"external:{cell}", string=text)
                elif text:
                    sheet.write_string(last, column, _unmarked(text), style)

        if guidelines.strip():
            page = book.add_worksheet("Guidelines")
            page.set_column(0, 0, 110, as_text)
            # A row grows to fit about 25 lines at most.
            lines = (part for line in guidelines.splitlines() for part in textwrap.wrap(line, 2000) or [""])
            for number, line in enumerate(lines):
                heading = _HEADING.fullmatch(line)
                page.write_string(number, 0, _unmarked(heading[1] if heading else line), bold if heading else as_quoted)

        # A list written into the rule itself could hold no comma, and only 255 characters.
        source = book.add_worksheet("Choices")
        for number, choice in enumerate(choices):
            source.write_string(number, 0, choice, as_text)
        source.hide()
        rule: dict[str, object] = {
            "validate": "list",
            "source": f"=Choices!$A$1:$A${len(choices)}",
            "error_title": "Not one of the labels",
            "error_message": "Choose a label from the list, or leave the cell empty.",
        }
        if several:
            rule |= {"show_error": False, "input_title": "Any number of labels", "input_message": several}
        sheet.data_validation(1, len(header), max(last, 1), len(header), rule)
        sheet.ignore_errors({"number_stored_as_text": f"A1:XFD{last + 1}"})
