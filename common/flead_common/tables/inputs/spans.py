"""Items of the span task: words in a text, marked with [[ and ]], or given in other columns or by offsets."""

import re
from dataclasses import replace
from functools import partial

from flead_common.errors import UserError
from flead_common.items.annotations import Span
from flead_common.tables.cells import clean_text, normalised
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ItemLayout, first_named, item_columns, text_columns
from flead_common.tables.phrases import quoted
from flead_common.tables.sheets import unguard
from flead_common.tables.table import ReadContext, Table

_OFFSET = re.compile(r"([0-9]{1,9})([.,]0*)?")
_COUNTING = "Offsets count characters from 0, and the end is the first one after the span."


def _tidy(before: str, words: str, after: str) -> Span:
    before, words, after = normalised(before), normalised(words), normalised(after)
    if not (inner := words.strip()):
        raise UserError("the span is empty. It has to cover at least one character.")
    lead, _, tail = words.partition(inner)
    return Span((before + lead).lstrip(), inner, (tail + after).rstrip())


def _marked(text: str) -> Span | None:
    """None unless `text` has one pair of marks, and no more."""
    before, _, rest = text.partition("[[")
    words, closed, after = rest.partition("]]")
    return _tidy(before, words, after) if closed and "[[" not in rest and "]]" not in before + after else None


def _by_words(text: str, words: str) -> Span:
    pattern = r"\s+".join(map(re.escape, words.split()))
    for form in (rf"(?<!\w){pattern}(?!\w)", rf"(?i)(?<!\w){pattern}(?!\w)", pattern):
        found = list(re.finditer(form, text))
        if len(found) == 1:
            return _tidy(text[: found[0].start()], found[0][0], text[found[0].end() :])
        if found:
            raise UserError(
                f"{quoted(words)} stands {len(found)} times in the text. Put [[ and ]] around the one that is meant, "
                "or give its offset in a column called 'start'."
            )
    raise UserError(f"the span {quoted(words)} is not in the text {quoted(text)}. Correct one of them.")


def _offset(cell: str) -> int:
    if not (number := _OFFSET.fullmatch(cell)):
        raise UserError(f"{quoted(cell)} is not an offset. {_COUNTING}")
    return int(number[1])


def _by_offsets(text: str, words: str, start_cell: str, end_cell: str) -> Span:
    start = _offset(start_cell)
    end = _offset(end_cell) if end_cell or not words else start + len(words)
    if not start < end <= len(text):
        raise UserError(f"{start} to {end} is no span of a text of {len(text):,} characters. {_COUNTING}")
    span = _tidy(text[:start], text[start:end], text[end:])
    if words and span.words.split() != words.split():
        raise UserError(f"from {start} to {end} the text has {quoted(span.words)}, not {quoted(words)}. {_COUNTING}")
    return span


def _span(column: int, beside: tuple[int | None, ...], cells: list[str]) -> Span:
    """The span of a row whose text is in `column`. `beside` are the columns of its words, its start and its end."""
    words, start, end = ("" if at is None else clean_text(cells[at]) for at in beside)
    if start or end:
        return _by_offsets(unguard(cells[column]), words, start, end)
    text = clean_text(cells[column])
    span = _marked(text)
    if span and (not words or span.words.casefold() == words.casefold()):
        return span
    if words:
        return _by_words(text, words)
    problem = "its marks are not one pair" if "[[" in text or "]]" in text else "no span is marked"
    raise UserError(
        f"{problem} in {quoted(text)}. Put [[ and ]] around one span, or add a column called 'span', or the "
        "columns 'start' and 'end'."
    )


def _beside(table: Table, free: list[int]) -> list[int | None]:
    return [first_named(table, free, known) for known in (names.SPAN, names.START, names.END)]


def _find(table: Table, free: list[int], context: ReadContext) -> list[int]:
    beside = _beside(table, free)
    return text_columns(table, [column for column in free if column not in beside], context)[:1]


def _is_about_something_else(table: Table, text: int, words: int) -> bool:
    """Whether a column such as 'target' holds labels and not the span's words, since the texts mark other words."""
    if table.keys[words] not in names.LIKELY_LABEL:
        return False
    return all("[[" in cells[text] and f"[[{cells[words]}]]" not in cells[text] for cells in table.sample)


def layout(table: Table, context: ReadContext) -> ItemLayout:
    """Find the columns of the text and its span in a `table`."""
    columns = item_columns(table, context, _find)
    if not columns.texts:
        return ItemLayout(table, columns)
    text, *given = columns.texts
    if len(given) > 2:
        raise UserError("--text-column names the text, and then the span's words, or else its start and its end.")
    free = [column for column in table.fields if column not in columns.used]
    words, start, end = (None, *given) if len(given) == 2 else _beside(table, free)
    if len(given) == 1:
        words = given[0]
    elif words is not None and start is None and _is_about_something_else(table, text, words):
        words = None
    if start is None or (end is None and words is None):
        start = end = None
    used = [column for column in (words, start, end) if column is not None]
    context.report.columns |= {"text": table.names([text]), "span": table.names(used)}
    return ItemLayout(table, replace(columns, texts=(text, *used)), partial(_span, text, (words, start, end)))
