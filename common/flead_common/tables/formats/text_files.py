"""Text files: their encoding as chardet names it, and then their rows as CSV, TSV or one item a line."""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from flead_common.errors import UserError
from flead_common.tables import limits
from flead_common.tables.formats.rows import find_header, grid_table, top_rows
from flead_common.tables.mapping.names import TASK_INPUTS, TEXT, name_key, named_roles
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.table import ReadContext, Row, Table

# What spreadsheets save. With the DOS code pages among them, English with one accent is often taken for one.
_ENCODINGS = (
    *(f"cp{page}" for page in (1252, 1250, 1251, *range(1253, 1259), 874, 932, 949, 950, 866)),
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "euc_jp", "mac-roman", "koi8-r", "iso8859-2"),
)
_BLOCK = 2**19
_FENCED = re.compile(rb"\s*```\w*[ \t]*(\r\n|\r|\n)")
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]{0,40}")
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
_EXCEL_HINT = re.compile(rb'\s*"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(\r\n|\r|\n)', re.IGNORECASE)
_STRAY_QUOTE = re.compile(r'(?:^|\t)"(?!(?:[^"\t]|"")*+"[\t\r\n]).*[\r\n]')


class Text(NamedTuple):
    """A file's text, kept as UTF-8, because one emoji makes a Python string take four bytes a character."""

    utf8: bytes
    line_count: int = 0
    from_disk: Callable[[], Iterator[str]] | None = None
    """For a large file, reads its lines anew. `utf8` then has only the first of them and the last."""

    def lines(self) -> Iterator[str]:
        return self.from_disk() if self.from_disk else io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", newline="")

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        """Each line after its number, for the formats in which none may be longer than a cell."""
        for number, line in enumerate(self.lines(), 1):
            if len(line) > limits.CELL_LENGTH.most:
                raise limits.CELL_LENGTH.error(f"line {number}")
            yield number, line


def streamed(path: Path, from_disk: Callable[[], Iterator[str]], context: ReadContext) -> Text | None:
    """The large file at `path`. None unless it is UTF-8, with nothing around its text that has to be removed."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            first = file.readlines(_BLOCK)
            [(count, last)] = deque(enumerate(file, len(first) + 1), maxlen=1)
    except ValueError:
        # It is in another encoding, or has no line after those first ones.
        return None
    utf8 = "".join([*first, last]).encode()
    if context.options.encoding or b"\x00" in utf8 or utf8.isspace() or _FENCED.match(utf8) or _EXCEL_HINT.match(utf8):
        return None
    limits.ROWS.check(count)
    context.report.encoding, context.report.encoding_sample = "utf-8", _foreign_words(utf8)
    return Text(utf8, count, from_disk)


def decode(data: bytes, context: ReadContext) -> Text:
    """The text in `data`, by --encoding or else by chardet, without a Markdown code fence around it."""
    if data.endswith(b"\x00" * 16):
        raise UserError("it ends in empty bytes, so it is only half saved, or not a table. Save it again.")
    given, report = context.options.encoding, context.report
    report.encoding = encoding = given or _detected(data)
    utf8 = _as_utf8(data, encoding).removeprefix(codecs.BOM_UTF8)
    report.encoding_sample = _foreign_words(utf8)
    if not given and not encoding.startswith("utf") and report.encoding_sample:
        report.warn(
            f"The file does not say how its letters are encoded. It was read as {encoding}, which gives words such as "
            f"{listed(report.encoding_sample)}. If they look wrong, save it as CSV UTF-8, or pass --encoding."
        )
    if (fence := _FENCED.match(utf8)) and utf8.rstrip().endswith(b"```"):
        utf8 = b"\n" + utf8[fence.end() :].rstrip().removesuffix(b"```")
    if not utf8 or utf8.isspace():
        raise UserError("it is empty. If it is being saved, try again; a file with no labels yet still has a header.")
    limits.ROWS.check(count := max(utf8.count(b"\n"), utf8.count(b"\r")))
    return Text(utf8, count)


def _foreign_words(utf8: bytes) -> list[str]:
    lines = islice((line for line in io.BytesIO(utf8) if not line.isascii()), 50)
    words = (word.decode("utf-8", "ignore") for line in lines for word in _FOREIGN_WORD.findall(line[:5000]))
    return list(dict.fromkeys(word for word in words if word.strip()))[:4]


def _detected(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise UserError("this is not a table or a text. FLEAD reads CSV, TSV, xlsx, JSON, JSONL and Parquet.")
    return "utf-8" if found == "ascii" else found


def _as_utf8(data: bytes, encoding: str) -> bytes:
    try:
        text = data.decode(encoding)
        # Encoding it again would be the peak of a reading's memory.
        return data if encoding == "utf-8" else text.encode("utf-8", "replace")
    except UnicodeError:
        line = data.decode(encoding, "replace").partition("\ufffd")[0].count("\n") + 1
        raise UserError(
            f"line {line} is not valid {encoding}, so the file is half saved or in another encoding. Save it again "
            "as CSV UTF-8, or give the right --encoding."
        ) from None
    except (LookupError, ValueError):
        raise UserError(f"--encoding: {quoted(encoding)} is not known. Use a name such as utf-8 or cp1252.") from None


class _Cut(NamedTuple):
    """The top of a file as one separator cuts it. The fields before `separator` rank it among the others."""

    score: int
    has_columns: bool
    regular_share: float
    width: int
    separator: str
    header: list[str]
    is_first: bool


def _cut(text: Text, separator: str, context: ReadContext) -> _Cut:
    lines = io.StringIO(text.utf8[:300_000].decode("utf-8", "ignore"), newline="")
    top = top_rows(enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "), 1))
    if not top:
        return _Cut(0, False, 0, 0, separator, [], True)
    at, score = find_header(top, context)
    widths = [len(cells) for _, cells in top[at:]]
    has_columns = 2 * sum(1 < width <= widths[0] for width in widths) >= len(widths)
    return _Cut(score, has_columns, widths.count(widths[0]) / len(widths), widths[0], separator, top[at][1], at == 0)


def delimited_table(text: Text, context: ReadContext) -> Table:
    """The table in a CSV, a TSV or a plain text, cut by the separator that gives the best header and rows."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_LENGTH.most))
    separators, report = ",;\t|", context.report
    if hint := _EXCEL_HINT.match(text.utf8):
        separators, text = hint[1].decode(), text._replace(utf8=b"\n" + text.utf8[hint.end() :])
    if given := context.options.separator:
        separators = _SEPARATOR_NAMES.get(given.lower(), given)
        if len(separators) != 1 or separators in '"\r\n\x00':
            raise UserError(
                f"--separator: {quoted(given)} is not allowed. Use one character, or comma, semicolon or tab."
            )
    best = max((_cut(text, separator, context) for separator in separators), key=lambda cut: cut[:4])
    if _is_plain_text(best, context):
        report.format, report.unit = "plain text", "line"
        return Table(["text"], lambda: ((at, [line]) for at, line in text.numbered_lines() if not line.isspace()))
    limits.CELLS.check(best.width * text.line_count)
    report.format, report.separator = "TSV" if best.separator == "\t" else "CSV", best.separator
    last = text.utf8[max(text.utf8.rfind(b"\n"), text.utf8.rfind(b"\r")) + 1 :].decode().strip(" ")
    if last and '"' not in last and last.count(best.separator) + 1 < best.width:
        report.warn("The last row stops short. If the file was cut off while it was saved, save it again.")
    if best.separator == "\t" and _is_unquoted(text, context):
        return grid_table(lambda: enumerate((line.rstrip("\r\n").split("\t") for line in text.lines()), 1), context)
    return grid_table(lambda: _rows(text.lines(), best.separator), context)


def _is_plain_text(best: _Cut, context: ReadContext) -> bool:
    """Whether the file is one item a line. Prose has commas too, so a table needs a header, even rows or .csv."""
    options, name = context.options, context.name.lower()
    if context.needs_labels or options.named_columns or options.separator or name.endswith((".csv", ".tsv")):
        return False
    names_roles = best.score > 1 and "text" in named_roles(best.header, options.task)
    names_texts = not TEXT.union(TASK_INPUTS.get(options.task, ())).isdisjoint(map(name_key, best.header))
    is_even = best.width > 1 and best.regular_share == 1 and (best.separator == "\t" or not name.endswith(".txt"))
    return not names_roles and not (best.is_first and (names_texts or is_even))


def _is_unquoted(text: Text, context: ReadContext) -> bool:
    """Whether a TSV was written with no quoting.

    It then has even rows and a stray quotation mark, on which `csv` fails or takes later labels into one quoted cell.
    """
    if not (text.from_disk or b'"' in text.utf8) or not any(
        '"' in at and _STRAY_QUOTE.search(at) for at in text.lines()
    ):
        return False
    tabs, vocabulary = {line.count("\t") for line in text.lines() if line.strip()}, context.vocabulary
    if len(tabs) > 1 or 0 in tabs:
        return False
    cells = (cell for row in csv.reader(text.lines(), delimiter="\t", strict=True) for cell in row if "\t" in cell)
    try:
        return any(not vocabulary.is_fixed or any(map(vocabulary.knows, re.split(r"[\t\r\n]", cell))) for cell in cells)
    except csv.Error:
        return True


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows by `csv`, numbered as a spreadsheet shows them, however many lines a text takes."""
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    number = 0
    while True:
        try:
            for cells in reader:
                number += 1
                taken.clear()
                yield number, cells
            return
        except csv.Error as error:
            number += 1
            yield number, _repaired(taken, separator, str(error), number)
            taken.clear()


def _repaired(lines: list[str], separator: str, problem: str, number: int) -> list[str]:
    """The cells of a typed row that `csv` refused: a space follows a closing quote, or a text starts with one."""
    if "field limit" in problem:
        raise limits.CELL_LENGTH.error(f"row {number}")
    if "end of data" not in problem:
        tight = re.sub(rf'" +(?={re.escape(separator)}|\r?\n?\Z)', '"', "".join(lines))
        try:
            return next(csv.reader([tight], delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            cells = lines[0].rstrip("\r\n").split(separator)
            if len(lines) == 1 and all(cell.count('"') % 2 == 0 for cell in cells):
                return cells
    raise UserError(
        f"row {number} opens a quotation mark that is not closed where its cell ends: {quoted(lines[0])}. If the file "
        'is only half saved, save it again. Otherwise put the whole text in quotation marks, and write "" inside it.'
    )
