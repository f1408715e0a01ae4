"""One sentence a row, with as many tags as it has words."""

from collections.abc import Iterator

from flead_common.errors import UserError
from flead_common.items.annotations import Word
from flead_common.tables import names
from flead_common.tables.columns import ItemColumns, flagged
from flead_common.tables.inputs.word_lists import UNTAGGED, Words, entries, sentence_of
from flead_common.tables.names import name_key
from flead_common.tables.phrases import counted, quoted
from flead_common.tables.table import Request, Table

_ROWS_EXAMINED = 200


def _tags(cell: str, count: int) -> list[str]:
    """Commas part the tags only where spaces do not, since a comma is a tag in some schemes."""
    tags = entries(cell)
    for divider in ",;|":
        parted = cell.split(divider)
        is_list = cell.lstrip().startswith("[") or divider in tags
        if len(parted) == count > 1 and not is_list and all(len(tag.split()) <= 1 for tag in parted):
            return parted
    return tags


def _tag_columns(table: Table, columns: ItemColumns, request: Request) -> list[int]:
    questions = table.export.questions if table.export else None
    gold = [] if columns.gold is None else [columns.gold]
    if not request.needs_labels:
        return []
    if request.options.label_columns:
        return [
            flagged(table, "--label-column", name, questions or ()) for name in request.options.label_columns
        ] + gold
    top = [(len(entries(cells[columns.texts[0]])), cells) for cells in table.sample[:_ROWS_EXAMINED]]

    def holds_tags(column: int) -> bool:
        key = name_key(table.header[column])
        if key in names.LABEL or key in names.TASK_LABELS["token_tagging"] or names.NUMBERED_LABEL.fullmatch(key):
            return True
        fits = [len(_tags(cells[column], count)) == count for count, cells in top if cells[column].strip()]
        return 2 * sum(fits) > len(fits) and not names.is_text_name(key) and not names.NOT_A_PERSON.search(key)

    free = range(len(table.header)) if questions is None else questions
    return [column for column in free if column not in columns.used and holds_tags(column)] + gold


def placed(table: Table, columns: ItemColumns, request: Request) -> Words:
    text, unit = columns.texts[0], request.account.unit
    tagged = _tag_columns(table, columns, request)
    # What is said of a whole sentence, such as its topic, must not be taken for each word's tag.
    others = [at for at in table.fields if at not in tagged and at not in columns.used]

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

    return Words([text], others, columns.id, words)
