"""CoNLL and CoNLL-U: one word a line, with no header and no quoting, and an empty line after each sentence."""

import re
from collections.abc import Iterator
from itertools import filterfalse, islice
from statistics import mode

from flead_common.errors import UserError
from flead_common.tables.formats.text_files import Text
from flead_common.tables.mapping import names
from flead_common.tables.phrases import counted, quoted
from flead_common.tables.table import ReadContext, Row, Table

_UNIVERSAL = ["position", "word", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
SUFFIXES = (".conll", ".conllu", ".conll2003", ".iob", ".iob2", ".bio")
# '#' is a word too, and then a tag follows it.
_COMMENT = re.compile(r"-DOCSTART-|# ?[\w.]+ ?= |# (newdoc|newpar)\b|#(begin|end) document")
_SENTENCE_ID = re.compile(r"# ?sent_id ?= ?(.*)")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
_LINES_EXAMINED = 500


def _cells(line: str) -> list[str]:
    return line.rstrip().split("\t") if "\t" in line.strip() else re.split("[ \t]+", line.strip(" \t\r\n"))


def _has_a_header(lines: list[str]) -> bool:
    """Whether the lines start with a CSV's or TSV's header, perhaps below a title. 'text NOUN' is a tagged word."""
    rows = [re.split("[,;|\t]", line.strip()) for line in lines if line.strip()][:20]
    roles = [names.named_roles(cells, "token_tagging") for cells in rows]
    is_tag = rows[0][-1].isupper() or any(cells[-1] == rows[0][-1] for cells in rows[1:])
    return any("text" in own and len(own) > 1 for own in roles) or ("text" in roles[0] and not is_tag)


def conll_table(text: Text, context: ReadContext) -> Table | None:
    """The table of a CoNLL file, or None if the `text` is something else, such as a CSV or one sentence a line."""
    lines = list(islice(filterfalse(_COMMENT.match, text.lines()), _LINES_EXAMINED))
    top = [_cells(line) for line in lines if line.strip() and not line.startswith("# ")]
    is_named = context.name.lower().endswith(SUFFIXES)
    if not top or context.options.separator or (not is_named and _has_a_header(lines)):
        return None
    if any(len(cells) == len(_UNIVERSAL) and cells[0] == "1" for cells in top[:20]):
        context.report.format, context.report.unit = "CoNLL-U", "line"
        return Table(["sentence_id", *_UNIVERSAL], lambda: _universal_rows(text))
    width = mode([len(cells) for cells in top if len(cells) > 1] or [1])
    is_regular = sum(len(cells) in (1, width) and " " not in cells[0] for cells in top) >= 0.9 * len(top)
    has_sentences = 0 < 1.2 * sum(not line.strip() for line in lines) < len(top)
    if not is_named and not (is_regular and (width > 1 if context.needs_labels else has_sentences)):
        return None
    context.report.format, context.report.unit = "CoNLL", "line"
    has_header = not context.options.no_header and len(names.named_roles(top[0], "token_tagging")) > 1
    header = top[0] if has_header else _header(top, width, context)
    return Table(header, lambda: islice(_rows(text, len(header)), has_header, None))


def _header(top: list[list[str]], width: int, context: ReadContext) -> list[str]:
    """Names for the columns. The tag is the last, unless the study's labels stand in another."""
    is_numbered = width > 2 and all(cells[0].isdecimal() for cells in top)
    header = ["position"] * is_numbered + ["word"] + [""] * (width - 1 - is_numbered)
    others = range(1 + is_numbered, width)
    if others and not context.options.label_columns:
        full = [cells for cells in top if len(cells) == width]
        tags = max(others, key=lambda at: (sum(context.vocabulary.knows(cells[at]) for cells in full), at))
        header[tags] = "tag"
        if len(others) > 1 and context.needs_labels and not context.vocabulary.is_fixed:
            context.report.warn(f"The tags are read from column {tags + 1}. --label-column numbers another.")
    return header


def _rows(text: Text, width: int) -> Iterator[Row]:
    has_tabs = b"\t" in text.utf8
    for number, line in text.numbered_lines():
        cells = _cells(line)
        if not line.strip() or _COMMENT.match(line) or (line.startswith("# ") and (has_tabs or len(cells) != width)):
            continue
        # Tabs keep a column in its place even where an earlier one is empty.
        if len(cells) > width or (1 < len(cells) < width and "\t" not in line):
            raise UserError(
                f"line {number} has {counted(len(cells), 'column')}, and the others have {width}: {quoted(line)}. "
                "Give a word the same columns as the rest, with _ for no tag."
            )
        yield number, cells + [""] * (width - len(cells))


def _universal_rows(text: Text) -> Iterator[Row]:
    """The words of CoNLL-U, each after its sentence's id. Lines with an id such as 1-2 or 8.1 are not words."""
    given, name, seen = "", "", set[str]()
    for number, line in text.numbered_lines():
        if line.startswith("#") or not line.strip():
            given, name = found[1].strip() if (found := _SENTENCE_ID.match(line)) else given, ""
            continue
        if len(cells := _cells(line)) != len(_UNIVERSAL):
            raise UserError(f"line {number} has {counted(len(cells), 'column')}, and CoNLL-U has 10: {quoted(line)}.")
        if not name:
            # A sentence without an id of its own is known by its number.
            name, given = given if given and given not in seen else f"{given}#{len(seen) + 1}".removeprefix("#"), ""
            seen.add(name)
        if not _NOT_A_WORD.fullmatch(cells[0]):
            yield number, [name, *cells]
