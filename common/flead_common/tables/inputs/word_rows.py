"""For token tagging: parses lists of words, and rebuilds the sentences of a file that has one word a row."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from flead_common.items.annotations import Word
from flead_common.tables import limits
from flead_common.tables.cells import QUOTED, clean_text, list_entries, normalised
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ColumnMapping, first_named
from flead_common.tables.phrases import counted, quoted
from flead_common.tables.table import ReadContext, Table

UNTAGGED = "_"
_LIST = re.compile(rf"\[\s*+(?:(?:{QUOTED}|None|null|nan|-?\d+(?:\.\d+)?)(?:,\s*+|\s++|(?=\])))++\]")
WordRows = Iterator[tuple[int, list[str], Word | None]]
_LONG_SENTENCE = 300


class Words(NamedTuple):
    """How a table holds its words."""

    columns: list[int]
    sentence_id: int | None
    each: Callable[[], WordRows]
    """Each word, with the number of its row and its cells. A row without a word has None."""


def entries(cell: str) -> list[str]:
    """The words or tags in a cell, split at spaces unless it is a list. '[laughs] oh [sighs]' is three words."""
    text = clean_text(cell)
    return list_entries(text) if _LIST.fullmatch(text) else text.split()


def one_word(text: str) -> str:
    """The word with _ for any space inside it, since spaces separate the words of a `Word`'s sentence."""
    return "_".join(normalised(text.encode("utf-8", "replace").decode()).split())


def sentence_of(words: Iterable[str], place: str) -> str:
    """The `words` joined as a `Word` holds its sentence. `place` names the row, for the error if it is too long."""
    kept = [one_word(word) or UNTAGGED for word in words]
    limits.SENTENCE_WORDS.check(len(kept), f"the sentence of {place}")
    return " ".join(kept)


@lru_cache(maxsize=64)
def _written(cell: str) -> tuple[str, list[str]]:
    sentence = sentence_of(entries(cell), "one row")
    return sentence, sentence.split()


class _Token(NamedTuple):
    """A row of a table with one word a row, and its cells by their roles. A missing column gives a blank."""

    number: int
    cells: list[str]
    word: str
    sentence: str
    group: str
    annotator: str
    position: str | None


def _position(token: _Token, context: ReadContext) -> int:
    cell = (token.position or "").removesuffix(".0")
    if not cell.isdecimal() or len(cell) > 9:
        raise context.row_error(
            token.number, f"{quoted(cell)} is not a word's position. Count a sentence's words from 1."
        )
    return int(cell)


def _by_position(tokens: Callable[[], Iterator[_Token]], context: ReadContext) -> WordRows:
    """For rows that each give the whole sentence and the word's position in it, counted from 0 or 1."""
    first = 0 if any(token.position == "0" for token in tokens()) else 1
    for token in tokens():
        sentence, words = _written(token.sentence)
        index = _position(token, context) - first if words else 0
        if words and (index >= len(words) or token.word not in ("", words[index])):
            found = f"is {quoted(words[index])}, not {quoted(token.word)}" if index < len(words) else "does not exist"
            raise context.row_error(
                token.number,
                f"word {index + first} of {quoted(sentence)} {found}. It has {counted(len(words), 'word')}, "
                "parted by spaces. Correct the position or the word.",
            )
        yield token.number, token.cells, Word(sentence, str(index + 1)) if words else None


def _by_shared_position(tokens: Callable[[], Iterator[_Token]], context: ReadContext) -> WordRows:
    """For rows with a sentence's id and a position. An annotator may have rows for only some words."""
    known: dict[str, dict[int, str]] = defaultdict(dict)
    for token in filter(attrgetter("word"), tokens()):
        position = _position(token, context)
        if (earlier := known[token.group].setdefault(position, token.word)) != token.word:
            raise context.row_error(
                token.number,
                f"word {position} of sentence {quoted(token.group)} is {quoted(token.word)}, and was {quoted(earlier)} "
                "before. Give each sentence an id of its own.",
            )
    placed: dict[tuple[str, int], Word] = {}
    for group, words in known.items():
        sentence = sentence_of(map(words.__getitem__, sorted(words)), quoted(group))
        placed |= {(group, position): Word(sentence, str(rank)) for rank, position in enumerate(sorted(words), 1)}
    for token in tokens():
        yield token.number, token.cells, placed[token.group, _position(token, context)] if token.word else None


def _runs(tokens: Iterator[_Token], context: ReadContext) -> Iterator[list[_Token]]:
    """The rows of each sentence, and each row without a word alone.

    A sentence ends at an empty row, where positions start again, or at a new id, which may stand on one row alone.
    """
    run, last_position = list[_Token](), 0
    for token in tokens:
        position = _position(token, context) if token.word and token.position is not None else last_position + 1
        if run and (token.group or token.sentence):
            goes_on = (token.group, token.sentence) == (run[0].group, run[0].sentence)
        else:
            goes_on = bool(run) and token.number <= run[-1].number + 1 and position >= last_position
        if run and not (goes_on and token.word and run[0].word):
            yield run
            run = []
        run.append(token)
        last_position = position
        if len(run) > limits.SENTENCE_ROWS.most:
            raise limits.SENTENCE_ROWS.error(f"the sentence of {context.report.unit} {run[0].number}")
    if run:
        yield run


def _by_order(group: int | None, tokens: Callable[[], Iterator[_Token]], context: ReadContext) -> WordRows:
    """For rows whose order is that of the words, as in CoNLL. Each gets its sentence's id in the `group` column."""
    for run in _runs(tokens(), context):
        people: dict[str, list[_Token]] = defaultdict(list)
        for token in run:
            people[token.annotator].append(token)
        for rows in people.values():
            for token, word in zip(rows, _in_run(rows, run[0].sentence, context), strict=True):
                cells = token.cells.copy()
                if group is not None:
                    cells[group] = run[0].cells[group]
                yield token.number, cells, word
            if len(rows) > _LONG_SENTENCE and not run[0].sentence and group is None:
                context.report.warn(f"Some sentences have over {_LONG_SENTENCE} words. An empty row ends a sentence.")


def _in_run(rows: list[_Token], written: str, context: ReadContext) -> Iterator[Word | None]:
    """The word of each of one annotator's `rows`. Where the sentence is `written` out, they may be only some of it."""
    sentence = sentence_of((token.word for token in rows), f"{context.report.unit} {rows[0].number}")
    whole, words = _written(written)
    # The written sentence may only differ in its spacing, as it does before punctuation is cut off.
    is_whole = not whole or whole.replace(" ", "") == sentence.replace(" ", "")
    for position, token in enumerate(rows, 1):
        if is_whole or not token.word:
            yield Word(sentence, str(position)) if token.word else None
        elif words.count(token.word) == 1:
            yield Word(whole, str(words.index(token.word) + 1))
        else:
            raise context.row_error(
                token.number,
                f"{quoted(token.word)} stands {counted(words.count(token.word), 'time')} among the words "
                f"of {quoted(whole)}. Add a column called 'position', which counts them from 1.",
            )


def _sentence_column(table: Table, word: int, free: list[int]) -> int | None:
    """The column of whole sentences, if there is one. 'Sentence #' has such a name, but holds ids."""
    column = first_named(table, free, (*names.WORDS, *names.SENTENCE))
    rows = [] if column is None else [cells for cells in table.sample if cells[column].strip()]
    inside = sum(clean_text(cells[word]) in clean_text(cells[column or 0]) for cells in rows)
    return column if 2 * inside > len(rows) or not table.sample else None


def placed(table: Table, columns: ColumnMapping, word: int | None, position: int | None, context: ReadContext) -> Words:
    """The words of a table with one word a row. If there is no `word` column, the text column has the sentences."""
    free = [column for column in table.fields if column not in (word, position, columns.annotator)]
    sentence = columns.texts[0] if word is None else _sentence_column(table, word, free)
    group = first_named(table, [at for at in free if at != sentence], (*names.SENTENCE_ID, *names.SENTENCE))
    if group is None and word is not None and columns.id is not None and columns.id != position:
        # An id that neighbouring rows share is a sentence's.
        rows = [(row[columns.id], row[word]) for row in table.sample if row[columns.id].strip()]
        group = columns.id if any(one[0] == other[0] and one[1] != other[1] for one, other in pairwise(rows)) else None

    def tokens() -> Iterator[_Token]:
        roles = (word, sentence, group, columns.annotator, position)
        for number, cells in table.rows():
            own, whole, identity, who, place = ["" if at is None else clean_text(cells[at]) for at in roles]
            if "\n" in own:
                raise context.row_error(number, 'its word runs over several lines. Write a quotation mark as """".')
            if len(cells) < 2 or cells != table.header:
                yield _Token(number, cells, one_word(own), whole, identity, who, None if position is None else place)

    has_ids = group is not None and len(table.values(group)) == len(table.sample)
    if position is None or (sentence is None and not has_ids):
        each = partial(_by_order, group, tokens, context)
    else:
        each = partial(_by_shared_position if sentence is None else _by_position, tokens, context)
    return Words([column for column in (sentence, position, word) if column is not None], group, each)
