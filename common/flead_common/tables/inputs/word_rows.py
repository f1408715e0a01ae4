"""For token tagging: parses lists of words, and rebuilds the sentences of a file that has one word a row."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from flead_common.items.annotations import Word
from flead_common.tables import limits
from flead_common.tables.cells import QUOTED, clean_text, list_entries, normalised
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ColumnMapping, first_named
from flead_common.tables.phrases import counted, quoted
from flead_common.tables.table import ReadContext, Row, Table
from flead_common.tables.vocabulary import Vocabulary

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


def without_mark(cell: str, vocabulary: Vocabulary) -> str:
    """A blank for the tag _, which means untagged unless the study has it as a label."""
    return "" if cell.strip() == UNTAGGED and not vocabulary.knows(UNTAGGED) else cell


@lru_cache(maxsize=64)
def _written(cell: str) -> tuple[str, list[str]]:
    sentence = sentence_of(entries(cell), "one row")
    return sentence, sentence.split()


@dataclass(frozen=True)
class _Rows:
    """A table with one word a row, and its columns. Each `by_` method finds the rows' sentences in another way."""

    table: Table
    context: ReadContext
    word: int | None
    position: int | None
    sentence: int | None
    group: int | None
    annotator: int | None

    def _cell(self, cells: list[str], column: int | None) -> str:
        return "" if column is None else clean_text(cells[column])

    def _position(self, number: int, cells: list[str]) -> int:
        cell = self._cell(cells, self.position).removesuffix(".0")
        if not cell.isdecimal() or len(cell) > 9:
            raise self.context.row_error(
                number, f"{quoted(cell)} is not a word's position. Count a sentence's words from 1."
            )
        return int(cell)

    def _body(self) -> Iterator[Row]:
        for number, cells in self.table.rows():
            if self.word is not None and "\n" in cells[self.word].strip():
                raise self.context.row_error(
                    number, 'its word runs over several lines. Write a quotation mark as """".'
                )
            if len(cells) < 2 or cells != self.table.header:
                yield number, cells

    def by_position(self) -> WordRows:
        """For rows that each give the whole sentence and the word's position in it, counted from 0 or 1."""
        first = 0 if any(self._cell(cells, self.position) == "0" for _, cells in self._body()) else 1
        for number, cells in self._body():
            sentence, words = _written(self._cell(cells, self.sentence))
            if not words:
                yield number, cells, None
                continue
            index, word = self._position(number, cells) - first, one_word(self._cell(cells, self.word))
            if index >= len(words) or (word and word != words[index]):
                found = f"is {quoted(words[index])}, not {quoted(word)}" if index < len(words) else "does not exist"
                raise self.context.row_error(
                    number,
                    f"word {index + first} of {quoted(sentence)} {found}. It has {counted(len(words), 'word')}, "
                    "parted by spaces. Correct the position or the word.",
                )
            yield number, cells, Word(sentence, str(index + 1))

    def by_shared_position(self) -> WordRows:
        """For rows with a sentence's id and a position. An annotator may have rows for only some words."""
        known: dict[str, dict[int, str]] = defaultdict(dict)
        for number, cells in self._body():
            if word := one_word(self._cell(cells, self.word)):
                group, position = self._cell(cells, self.group), self._position(number, cells)
                if (earlier := known[group].setdefault(position, word)) != word:
                    raise self.context.row_error(
                        number,
                        f"word {position} of sentence {quoted(group)} is {quoted(word)}, and was {quoted(earlier)} "
                        "before. Give each sentence an id of its own.",
                    )
        sentences = {group: sentence_of(map(at.__getitem__, sorted(at)), quoted(group)) for group, at in known.items()}
        ranks = {group: {place: rank for rank, place in enumerate(sorted(at), 1)} for group, at in known.items()}
        for number, cells in self._body():
            group, has_word = self._cell(cells, self.group), self._cell(cells, self.word)
            rank = ranks[group][self._position(number, cells)] if has_word else None
            yield number, cells, Word(sentences[group], str(rank)) if rank else None

    def _runs(self) -> Iterator[list[Row]]:
        """The rows of each sentence. It ends at an empty row or a new id, which may stand on its first row alone."""
        run: list[Row] = []
        current, last, last_position = ("", ""), 0, 0
        for number, cells in self._body():
            key = (self._cell(cells, self.group), self._cell(cells, self.sentence))
            has_word = bool(self._cell(cells, self.word))
            position = self._position(number, cells) if has_word and self.position is not None else last_position + 1
            is_new = key != current if any(key) else number > last + 1 or position < last_position
            if run and (is_new or not has_word):
                yield run
                run = []
            if not has_word:
                yield [(number, cells)]
                continue
            current, last, last_position = key if any(key) or not run else current, number, position
            run.append((number, cells))
            limits.SENTENCE_ROWS.check(len(run), f"the sentence of {self.context.report.unit} {run[0][0]}")
        if run:
            yield run

    def _in_run(self, rows: list[Row], written: str) -> WordRows:
        words = [one_word(self._cell(cells, self.word)) for _, cells in rows]
        place = f"{self.context.report.unit} {rows[0][0]}"
        sentence = sentence_of(words, place)
        whole, all_words = _written(written)
        if len(words) > _LONG_SENTENCE and not written and self.group is None:
            self.context.report.warn(f"Some sentences have over {_LONG_SENTENCE} words. An empty row ends a sentence.")
        # The written sentence may only differ in its spacing, as it does before punctuation is cut off.
        is_whole = not whole or "".join(all_words) == "".join(words)
        for index, (number, cells) in enumerate(rows):
            if is_whole:
                yield number, cells, Word(sentence, str(index + 1))
            elif all_words.count(words[index]) == 1:
                yield number, cells, Word(whole, str(all_words.index(words[index]) + 1))
            else:
                raise self.context.row_error(
                    number,
                    f"{quoted(words[index])} stands {counted(all_words.count(words[index]), 'time')} among the words "
                    f"of {quoted(whole)}. Add a column called 'position', which counts them from 1.",
                )

    def by_order(self) -> WordRows:
        """For rows whose order is that of the words, as in CoNLL."""
        for run in self._runs():
            first = run[0][1]
            if not self._cell(first, self.word):
                yield *run[0], None
                continue
            people: dict[str, list[Row]] = defaultdict(list)
            for number, given in run:
                cells = given.copy()
                if self.group is not None:
                    cells[self.group] = first[self.group]
                people[self._cell(cells, self.annotator)].append((number, cells))
            for rows in people.values():
                yield from self._in_run(rows, self._cell(first, self.sentence))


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
    if group is None and columns.id is not None and columns.id != position:
        # An id that neighbouring rows share is a sentence's.
        rows = [(row[columns.id], row[word or 0]) for row in table.sample if row[columns.id].strip()]
        shared = sum(one[0] == other[0] and one[1] != other[1] for one, other in pairwise(rows))
        group = columns.id if word is not None and shared else None
    reader = _Rows(table, context, word, position, sentence, group, columns.annotator)
    each = reader.by_order
    if position is not None and sentence is not None:
        each = reader.by_position
    elif position is not None and group is not None and len(table.values(group)) == len(table.sample):
        each = reader.by_shared_position
    return Words([column for column in (sentence, position, word) if column is not None], group, each)
