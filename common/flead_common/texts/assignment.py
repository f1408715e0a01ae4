"""An annotator's share of a study's texts, as it travels and as they keep it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from flead_common.items.annotations import Choice, Picture, Span, Texts, Word, item_key
from flead_common.study.kit import Terms
from flead_common.study.labels import LabelRules, label_key

VERSION = 1
_SHAPES: Mapping[str, Callable[..., Texts]] = {
    "span_classification": Span,
    "token_tagging": Word,
    "preference": Choice,
}

Votes = Mapping[str, str | None]
"""For the key of each item that an annotator has answered, the label. None is "unsure"."""


def key_of(texts: Texts) -> str:
    return item_key(texts).hex()


def unsure_mark(rules: LabelRules) -> str:
    """What stands for "unsure" in a spreadsheet. In a study that has a label of that name, it is a question mark."""
    taken = {key for key, label in rules.meanings().items() if label is not None}
    marks = ("?" * length or "unsure" for length in count())
    return next(mark for mark in marks if label_key(mark) not in taken)


def sheet_rules(terms: Terms) -> LabelRules:
    """The reader takes "unsure" for one more label. A discard mark means the same: it is an answer, and no label."""
    unsure = unsure_mark(terms.rules)
    marks = {mark: unsure for mark in terms.discard if label_key(mark) != label_key(unsure)}
    return LabelRules((*terms.labels, unsure), {**terms.aliases, **marks})


def as_parts(texts: Texts) -> list[str]:
    """An image goes by its hash and its suffix, and not by where one machine keeps it."""
    return [texts.sha256 + Path(texts.path).suffix.lower()] if isinstance(texts, Picture) else list(texts)


def from_parts(parts: Sequence[str], task: str, images: Path) -> Texts:
    """Raises ValueError or TypeError unless the parts are an item of the task."""
    if not parts or isinstance(parts, str) or not all(isinstance(part, str) for part in parts):
        raise TypeError("an item is a list of texts")
    if task == "images":
        if not re.fullmatch(r"[0-9a-f]{64}(\.[a-z0-9]{1,8})?", parts[0]):
            raise ValueError("an image is named by its hash")
        return Picture(str(images / parts[0]), parts[0][:64])
    return _SHAPES[task](*parts) if task in _SHAPES else tuple(parts)


@dataclass(frozen=True, slots=True)
class AssignedItem:
    key: str
    texts: Texts
    is_open: bool = False
    """It is in the open sample: its vote totals are revealed, and it is never trained on."""
    id: str | None = None
    extras: tuple[tuple[str, str], ...] = ()
    """What is shown beside the item, such as a content warning: each cell with its column's name."""
    is_former: bool = False

    def as_row(self) -> list[object]:
        return [as_parts(self.texts), self.is_open, self.id, self.extras]

    @classmethod
    def from_row(cls, row: Sequence[Any], task: str, images: Path, *, is_former: bool) -> "AssignedItem":
        parts, is_open, name, extras = row
        texts, beside = from_parts(parts, task, images), tuple((str(a), str(b)) for a, b in extras)
        return cls(key_of(texts), texts, bool(is_open) and not is_former, name and str(name), beside, is_former)


@dataclass(frozen=True, repr=False)
class Assignment:
    edition: int
    """Rises whenever the share gains items. "Done" is said of one edition."""
    guidelines: str
    items: tuple[AssignedItem, ...]
    """In the annotator's own order."""
    former: tuple[AssignedItem, ...] = ()
    """Items that were in the share and have been dealt to someone else. An answer to one of them still counts."""
    most_blanks: int = 0
    """So many items of the open sample may be left blank, and the votes on the others still be sent."""

    def __repr__(self) -> str:
        return f"<Assignment of {len(self.items):,} items>"

    def to_bytes(self) -> bytes:
        content = {
            "version": VERSION,
            "edition": self.edition,
            "guidelines": self.guidelines,
            "items": [item.as_row() for item in self.items],
            "former": [item.as_row() for item in self.former],
            "most_blanks": self.most_blanks,
        }
        return json.dumps(content, ensure_ascii=False).encode("utf-8", "surrogatepass")

    @classmethod
    def from_bytes(cls, data: bytes, task: str, images: Path) -> "Assignment":
        """Raises ValueError if it is damaged, or of another version. `images` is where this machine keeps them."""
        try:
            content = json.loads(data)
            if content["version"] != VERSION:
                raise ValueError("it is from another version of FLEAD")
            edition, guidelines, most_blanks = content["edition"], content["guidelines"], content.get("most_blanks", 0)
            if not (isinstance(edition, int) and isinstance(guidelines, str) and isinstance(most_blanks, int)):
                raise TypeError
            items, former = (
                tuple(AssignedItem.from_row(row, task, images, is_former=is_former) for row in rows)
                for rows, is_former in ((content["items"], False), (content.get("former", ()), True))
            )
        except (KeyError, TypeError, RecursionError):
            raise ValueError("it is damaged") from None
        return cls(edition, guidelines, items, former, most_blanks)
