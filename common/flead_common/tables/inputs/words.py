"""Items of the token tagging task: words. Any shape of file becomes a table with one row for each word."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat

from flead_common.errors import UserError
from flead_common.items.annotations import Word
from flead_common.tables.cells import clean_text
from flead_common.tables.inputs import word_rows
from flead_common.tables.inputs.word_rows import UNTAGGED, WordRows, Words, entries, sentence_of
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import (
    ColumnMapping,
    ItemLayout,
    first_named,
    flagged_labels,
    item_columns,
    text_columns,
)
from flead_common.tables.phrases import counted, quoted
from flead_common.tables.table import ReadContext, Row, Table


def _find(table: Table, free: list[int], context: ReadContext) -> list[int]:
    column = first_named(table, free, (*names.WORD, *names.WORDS))
    return text_columns(table, free, context)[:1] if column is None else [column]


def _has_a_word_a_row(table: Table, column: int) -> bool:
    values, key = table.values(column), table.keys[column]
    if key in names.WORD:
        return not any(value.startswith("[") and value.endswith("]") and len(entries(value)) > 1 for value in values)
    is_prose = key in names.WORDS or names.is_text_name(key)
    return not is_prose and bool(values) and not any(re.search(r"\s", value) for value in values)


def _placed(table: Table, columns: ColumnMapping, context: ReadContext) -> Words:
    main = columns.texts[0]
    position = first_named(table, table.fields, names.POSITION)
    if _has_a_word_a_row(table, main):
        return word_rows.placed(table, columns, main, position, context)
    if position is not None and all(value.isdecimal() for value in table.values(position)):
        return word_rows.placed(table, columns, None, position, context)
    return _in_sentences(table, columns, context)


def layout(table: Table, context: ReadContext) -> ItemLayout:
    """Reshape a `table` to one row for each word, with two new columns: its sentence and its position."""
    columns = item_columns(table, context, _find)
    if not columns.texts:
        return ItemLayout(table, columns)
    if len(columns.texts) > 1:
        raise UserError("give --text-column once, for the column of sentences or that of words.")
    words, width = _placed(table, columns, context), len(table.header)
    beside = {*words.columns, *([] if words.sentence_id is None else [words.sentence_id])}
    # An id is to name one word, so a sentence's id gets the word's position.
    prefix = words.sentence_id if columns.id in (None, words.sentence_id, *words.columns) else None
    identity = prefix if prefix is not None or columns.id in words.columns else columns.id
    # The tag _ means untagged, unless the study has it as a label.
    tags = set(() if context.vocabulary.knows(UNTAGGED) else range(width)) - {*beside, identity, columns.annotator}

    def rows() -> Iterator[Row]:
        for number, given, word in words.each():
            cells = ["" if at in tags and cell.strip() == UNTAGGED else cell for at, cell in enumerate(given[:width])]
            if word and prefix is not None and cells[prefix].strip():
                cells[prefix] = f"{clean_text(cells[prefix])}:{word.position}"
            yield number, [*cells, *(word or ("", ""))]

    context.report.columns["text"] = table.names(words.columns)
    return ItemLayout(
        Table([*table.header, "sentence", "position"], rows, table.export),
        replace(columns, texts=(width, width + 1), id=identity, parts=frozenset(beside)),
        lambda cells: Word(cells[width], cells[width + 1]),
    )


def _tags(cell: str, count: int) -> list[str]:
    """Commas part the tags only where spaces do not, since a comma is a tag in some schemes."""
    tags = entries(cell)
    for divider in ",;|":
        parted = cell.split(divider)
        is_list = cell.lstrip().startswith("[") or divider in tags
        if len(parted) == count > 1 and not is_list and all(len(tag.split()) <= 1 for tag in parted):
            return parted
    return tags


def _in_sentences(table: Table, columns: ColumnMapping, context: ReadContext) -> Words:
    """One sentence a row, with as many tags as it has words."""
    keys = {at: table.keys[at] for at in columns.unread(table)}
    named = [
        at for at, key in keys.items() if names.is_label_name(key) or names.is_likely_label_name(key, "token_tagging")
    ]
    flagged = flagged_labels(table, context.options.label_columns) if context.needs_labels else []
    tagged = {*(flagged or (table.export.questions if table.export else named)), columns.gold}

    def words() -> WordRows:
        for number, cells in table.rows():
            given = entries(cells[columns.texts[0]])
            if not given:
                yield number, cells, None
            elif len(cells) < 2 or cells != table.header:
                sentence = sentence_of(given, f"{context.report.unit} {number}")
                spread = [
                    tags(number, sentence, at, cell)
                    if context.needs_labels and at in tagged and cell.strip()
                    else repeat(cell)
                    for at, cell in enumerate(cells)
                ]
                for position, *row in zip(map(str, range(1, len(given) + 1)), *spread, strict=False):
                    yield number, row, Word(sentence, position)

    def tags(number: int, sentence: str, column: int, cell: str) -> Iterable[str]:
        """A tag for each word. A discard mark alone stands for all of them."""
        found = _tags(cell, count := sentence.count(" ") + 1)
        if len(found) == 1 and found[0] != UNTAGGED and context.vocabulary.discards(found[0]):
            return found * count
        if len(found) != count:
            raise context.row_error(
                number,
                f"{quoted(sentence)} has {counted(count, 'word')}, but {quoted(table.name(column))} has "
                f"{counted(len(found), 'tag')}. Give each word one tag, and {UNTAGGED} to a word that you leave "
                "untagged. Words are parted by spaces, punctuation too.",
            )
        return found

    return Words([columns.texts[0]], columns.id, words)
