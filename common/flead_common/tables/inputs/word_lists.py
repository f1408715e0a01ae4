"""A cell that lists words, or their tags."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from flead_common.items.annotations import Word
from flead_common.tables import limits
from flead_common.tables.cells import clean_text, even
from flead_common.tables.vocabulary import Vocabulary

UNTAGGED = "_"
_ENTRY = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|None|nan|-?\d+""")
_PRINTED = re.compile(rf"\[(?:(?:{_ENTRY.pattern})(?:,\s*+|\s++|(?=\])))++\]")


class Words(NamedTuple):
    """How a table holds its words."""

    columns: list[int]
    sentence_id: int | None
    each: Callable[[], Iterator[tuple[int, list[str], Word | None]]]
    """Each word, with the number of its row and its cells. A row without a word has None."""


def _entry(written: str) -> str:
    if written[0] not in "'\"":
        return "" if written in ("None", "nan") else written
    return str(ast.literal_eval(written)) if "\\" in written else written[1:-1]


def entries(cell: str) -> list[str]:
    """Parted by spaces, or a list as JSON, Python or NumPy writes it."""
    text = clean_text(cell)
    try:
        if text.startswith('["') and isinstance(values := json.loads(text), list):
            return ["" if value is None else str(value) for value in values]
    except (ValueError, RecursionError):
        pass
    try:
        if _PRINTED.fullmatch(text):
            return list(map(_entry, _ENTRY.findall(text)))
    except (ValueError, SyntaxError):
        pass
    return text.split()


def one_word(text: str) -> str:
    """A sentence is known by its words with spaces between, so a space inside a word cannot stay one."""
    return "_".join(even(text.encode("utf-8", "replace").decode()).split())


def sentence_of(words: Iterable[str], place: str) -> str:
    kept = [one_word(word) or UNTAGGED for word in words]
    limits.SENTENCE_WORDS.check(len(kept), f"the sentence of {place}")
    return " ".join(kept)


def without_mark(cell: str, vocabulary: Vocabulary) -> str:
    return "" if cell.strip() == UNTAGGED and not vocabulary.knows(UNTAGGED) else cell
