"""A cell that lists words, or their tags."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from flead_common.items.annotations import Word
from flead_common.tables import limits
from flead_common.tables.cells import clean_text, even
from flead_common.tables.joined import QUOTED, list_entries
from flead_common.tables.vocabulary import Vocabulary

UNTAGGED = "_"
_LIST = re.compile(rf"\[\s*+(?:(?:{QUOTED}|None|null|nan|-?\d+(?:\.\d+)?)(?:,\s*+|\s++|(?=\])))++\]")


class Words(NamedTuple):
    """How a table holds its words."""

    columns: list[int]
    sentence_id: int | None
    each: Callable[[], Iterator[tuple[int, list[str], Word | None]]]
    """Each word, with the number of its row and its cells. A row without a word has None."""


def entries(cell: str) -> list[str]:
    """Parted by spaces, unless the cell is a list. '[laughs] oh [sighs]' is three words."""
    text = clean_text(cell)
    return list_entries(text) if _LIST.fullmatch(text) else text.split()


def one_word(text: str) -> str:
    """A sentence is known by its words with spaces between, so a space inside a word cannot stay one."""
    return "_".join(even(text.encode("utf-8", "replace").decode()).split())


def sentence_of(words: Iterable[str], place: str) -> str:
    kept = [one_word(word) or UNTAGGED for word in words]
    limits.SENTENCE_WORDS.check(len(kept), f"the sentence of {place}")
    return " ".join(kept)


def without_mark(cell: str, vocabulary: Vocabulary) -> str:
    return "" if cell.strip() == UNTAGGED and not vocabulary.knows(UNTAGGED) else cell
