"""One sentence a row, with as many tags as it has words."""

from collections.abc import Iterator

from flead_common.errors import UserError
from flead_common.items.annotations import Word
from flead_common.tables import names
from flead_common.tables.inputs.word_lists import UNTAGGED, Words, entries, sentence_of
from flead_common.tables.mapping.columns import ColumnMapping, flagged_labels
from flead_common.tables.phrases import counted, quoted
from flead_common.tables.table import Request, Table


def _tags(cell: str, count: int) -> list[str]:
    """Commas part the tags only where spaces do not, since a comma is a tag in some schemes."""
    tags = entries(cell)
    for divider in ",;|":
        parted = cell.split(divider)
        is_list = cell.lstrip().startswith("[") or divider in tags
        if len(parted) == count > 1 and not is_list and all(len(tag.split()) <= 1 for tag in parted):
            return parted
    return tags


def _tag_columns(table: Table, columns: ColumnMapping, request: Request) -> list[int]:
    def has_a_tags_name(key: str) -> bool:
        return names.is_label_name(key) or names.is_likely_label_name(key, "token_tagging")

    named = [at for at in columns.unread(table) if has_a_tags_name(table.keys[at])]
    named = table.export.questions if table.export else named
    gold = [] if columns.gold is None else [columns.gold]
    return (flagged_labels(table, request.options.label_columns) or named) + gold if request.needs_labels else []


def placed(table: Table, columns: ColumnMapping, request: Request) -> Words:
    text, unit = columns.texts[0], request.account.unit
    tagged = _tag_columns(table, columns, request)

    def words() -> Iterator[tuple[int, list[str], Word | None]]:
        for number, cells in table.rows():
            given = entries(cells[text])
            if len(cells) > 1 and cells == table.header:
                continue
            if not given:
                yield number, cells, None
                continue
            sentence = sentence_of(given, f"{unit} {number}")
            tags = {column: _tags(cells[column], len(given)) for column in tagged if cells[column].strip()}
            for column, listed in tags.items():
                if len(listed) == 1 and listed[0] != UNTAGGED and request.vocabulary.discards(listed[0]):
                    tags[column] = listed * len(given)
                elif len(listed) != len(given):
                    raise UserError(
                        f"{unit} {number}: {quoted(sentence)} has {counted(len(given), 'word')}, but "
                        f"{quoted(table.name(column))} has {counted(len(listed), 'tag')}. Give each word one tag, and "
                        f"{UNTAGGED} to a word that you leave untagged. Words are parted by spaces, punctuation too."
                    )
            for index in range(len(given)):
                row = cells.copy()
                for column, listed in tags.items():
                    row[column] = listed[index]
                yield number, row, Word(sentence, str(index + 1))

    return Words([text], columns.id, words)
