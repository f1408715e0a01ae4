"""Text files: their encoding as chardet names it, and then their rows as CSV, TSV or one item a line."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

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
_SEPARATORS = (",", ";", "\t", "|")
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
_EXCEL_HINT = re.compile(rb'\s*"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(\r\n|\r|\n)', re.IGNORECASE)
_WELL_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


@dataclass(frozen=True)
class Text:
    """A file's text, kept as UTF-8, because one emoji makes a Python string take four bytes a character."""

    utf8: bytes

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", newline="")

    @property
    def line_count(self) -> int:
        return max(self.utf8.count(b"\n"), self.utf8.count(b"\r"))


@dataclass(frozen=True)
class StreamedText(Text):
    """A large file, of which `utf8` has only the first lines and the last. Its lines are read from disk each time."""

    read_lines: Callable[[], Iterator[str]]
    count: int

    def lines(self) -> Iterator[str]:
        return self.read_lines()

    @property
    def line_count(self) -> int:
        return self.count


def streamed(path: Path, read_lines: Callable[[], Iterator[str]], context: ReadContext) -> StreamedText | None:
    """The large file at `path`. None unless it is UTF-8, with nothing around its text that `decode` would remove."""
    decoder, feeds, returns = codecs.getincrementaldecoder("utf-8")(), 0, 0
    with path.open("rb") as file:
        try:
            for block in iter(lambda: file.read(_BLOCK), b""):
                if "\x00" in decoder.decode(block):
                    return None
                feeds, returns = feeds + block.count(b"\n"), returns + block.count(b"\r")
            decoder.decode(b"", final=True)
        except UnicodeError:
            return None
        file.seek(0)
        start = file.read(_BLOCK).removeprefix(codecs.BOM_UTF8).rpartition(b"\n")[0]
        file.seek(-_BLOCK, io.SEEK_END)
        end = file.read().partition(b"\n")[2]
    if context.options.encoding or not (start.strip() and end) or _FENCED.match(start) or _EXCEL_HINT.match(start):
        return None
    limits.ROWS.check(count := max(feeds, returns))
    context.report.encoding, context.report.encoding_sample = "utf-8", _foreign_words(start)
    return StreamedText(start + b"\n" + end, read_lines, count)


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
    text = Text(utf8)
    limits.ROWS.check(text.line_count)
    return text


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


@dataclass(frozen=True)
class _SeparatorFit:
    """The top of the file, as one separator would cut it."""

    separator: str
    score: int = 0
    header: tuple[str, ...] = ()
    is_first: bool = True
    regular_share: float = 0.0
    fitting_share: float = 0.0

    @property
    def rank(self) -> tuple[int, bool, float, int]:
        return self.score, len(self.header) > 1 and self.fitting_share >= 0.5, self.regular_share, len(self.header)


def delimited_table(text: Text, context: ReadContext) -> Table:
    """The table in a CSV, a TSV or a plain text, cut by the separator that gives the best header and rows."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_LENGTH.most))
    separators: Iterable[str] = _SEPARATORS
    if hint := _EXCEL_HINT.match(text.utf8):
        separators, text = [hint[1].decode()], Text(b"\n" + text.utf8[hint.end() :])
    if context.options.separator:
        separators = [_given_separator(context.options.separator)]
    best = max((_fit(text, separator, context) for separator in separators), key=lambda fit: fit.rank)
    if _is_plain_text(best, context):
        context.report.format, context.report.unit = "plain text", "line"
        return Table(["text"], lambda: _plain_lines(text))
    limits.CELLS.check(len(best.header) * text.line_count)
    context.report.format = "TSV" if best.separator == "\t" else "CSV"
    context.report.separator = best.separator
    if _ends_inside_a_row(text, best):
        context.report.warn("The last row stops short. If the file was cut off while it was saved, save it again.")
    if best.separator == "\t" and _is_unquoted(text) and _quoting_swallows_rows(text, context):
        return grid_table(lambda: _split_lines(text), context)
    return grid_table(lambda: _rows(text.lines(), best.separator), context)


def _given_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator) != 1 or separator in '"\r\n\x00':
        raise UserError(f"--separator: {quoted(given)} is not allowed. Use one character, or comma, semicolon or tab.")
    return separator


def _fit(text: Text, separator: str, context: ReadContext) -> _SeparatorFit:
    lines = io.StringIO(text.utf8[:300_000].decode("utf-8", "ignore"), newline="")
    top = top_rows(enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "), 1))
    if not top:
        return _SeparatorFit(separator)
    at, score = find_header(top, context)
    header = top[at][1]
    widths = [len(cells) for _, cells in top[at:]]
    regular = widths.count(len(header)) / len(widths)
    fitting = sum(1 < width <= len(header) for width in widths) / len(widths)
    return _SeparatorFit(separator, score, tuple(header), at == 0, regular, fitting)


def _ends_inside_a_row(text: Text, best: _SeparatorFit) -> bool:
    last = text.utf8[max(text.utf8.rfind(b"\n"), text.utf8.rfind(b"\r")) + 1 :].decode().strip(" ")
    return bool(last) and '"' not in last and last.count(best.separator) + 1 < len(best.header)


def _is_plain_text(best: _SeparatorFit, context: ReadContext) -> bool:
    """Whether the file is one item a line. Prose has commas too, so a table needs a header, even rows or .csv."""
    options = context.options
    if context.needs_labels or options.named_columns or options.separator:
        return False
    if best.score > 1 and "text" in named_roles(best.header, options.task):
        return False
    if best.is_first and not TEXT.union(TASK_INPUTS.get(options.task, ())).isdisjoint(map(name_key, best.header)):
        return False
    name = context.name.lower()
    if name.endswith((".csv", ".tsv")):
        return False
    has_columns = best.is_first and len(best.header) > 1 and best.regular_share == 1
    return not has_columns or (name.endswith(".txt") and best.separator != "\t")


def _plain_lines(text: Text) -> Iterator[Row]:
    for number, line in enumerate(text.lines(), 1):
        limits.CELL_LENGTH.check(len(line), f"line {number}")
        if not line.isspace():
            yield number, [line]


def _is_unquoted(text: Text) -> bool:
    """Whether a TSV has even rows and a stray quotation mark, as one has that was written with no quoting."""
    if b'"' not in text.utf8 and not isinstance(text, StreamedText):
        return False
    widths, is_stray = set(), False
    for line in text.lines():
        if line.strip():
            cells = line.rstrip("\r\n").split("\t")
            widths.add(len(cells))
            if len(widths) > 1:
                return False
            if line.endswith(("\r", "\n")) and '"' in line:
                is_stray |= any(cell.startswith('"') and not _WELL_QUOTED.fullmatch(cell) for cell in cells)
    return is_stray and widths != {1}


def _quoting_swallows_rows(text: Text, context: ReadContext) -> bool:
    """Whether `csv` would fail on the TSV, or would take later rows and their labels into one quoted cell."""
    vocabulary = context.vocabulary
    try:
        for cells in csv.reader(text.lines(), delimiter="\t", strict=True):
            for cell in cells:
                if "\t" in cell and (
                    not vocabulary.is_fixed or any(map(vocabulary.knows, re.split(r"[\t\r\n]", cell)))
                ):
                    return True
    except csv.Error:
        return True
    return False


def _split_lines(text: Text) -> Iterator[Row]:
    return enumerate((line.rstrip("\r\n").split("\t") for line in text.lines()), 1)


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
