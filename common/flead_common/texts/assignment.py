"""The texts that are assigned to one annotator, in the form that the server sends and the client stores."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from pydantic import StrictInt, ValidationError

from flead_common.items.annotations import Choice, Picture, Span, Texts, Word, item_key
from flead_common.study import records
from flead_common.study.kit import Terms
from flead_common.study.labels import LabelRules, label_key

VERSION = 1
_SHAPES: Mapping[str, Callable[..., Texts]] = {
    "span_classification": Span,
    "token_tagging": Word,
    "preference": Choice,
}
_Row = tuple[list[str], bool, str | None, tuple[tuple[str, str], ...]]
"""An item's parts, whether it is in the open sample, its id and its extras."""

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

    def as_row(self) -> _Row:
        return as_parts(self.texts), self.is_open, self.id, self.extras

    @classmethod
    def from_row(cls, row: _Row, task: str, images: Path, *, is_former: bool) -> "AssignedItem":
        parts, is_open, name, extras = row
        texts = from_parts(parts, task, images)
        return cls(key_of(texts), texts, is_open and not is_former, name, extras, is_former)


@dataclass(frozen=True)
class _Stored:
    edition: StrictInt
    guidelines: str
    items: list[_Row]
    former: tuple[_Row, ...] = ()
    most_blanks: StrictInt = 0
    samples: tuple[tuple[str, ...], ...] | None = None


@dataclass(frozen=True, repr=False)
class Assignment:
    edition: int
    """Rises whenever the assignment gains items. "Done" is said of one edition."""
    guidelines: str
    items: tuple[AssignedItem, ...]
    """In the annotator's own order."""
    former: tuple[AssignedItem, ...] = ()
    """Items that have been reassigned to someone else. An answer to one of them still counts."""
    most_blanks: int = 0
    """So many items of the newest open sample may be left blank, and the votes on the others still be sent."""
    samples: tuple[tuple[str, ...], ...] = ()
    """The keys of each open sample's items, oldest sample first. A removed item stays in its sample."""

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
            "samples": self.samples,
        }
        return json.dumps(content, ensure_ascii=False).encode("utf-8", "surrogatepass")

    @classmethod
    def from_bytes(cls, data: bytes, task: str, images: Path) -> "Assignment":
        """Raises ValueError if it is damaged, or of another version. `images` is where this machine keeps them."""
        try:
            content = json.loads(data)
            if content.pop("version") != VERSION:
                raise ValueError("it is from another version of FLEAD")
            found = records.load(_Stored, content)
            items = tuple(AssignedItem.from_row(row, task, images, is_former=False) for row in found.items)
            former = tuple(AssignedItem.from_row(row, task, images, is_former=True) for row in found.former)
        except (ValidationError, KeyError, TypeError, AttributeError, RecursionError):
            raise ValueError("it is damaged") from None
        # An assignment that an earlier version stored has one sample at most, and does not list it.
        only = tuple(sorted(item.key for item in items if item.is_open))
        samples = (only,) * bool(only) if found.samples is None else found.samples
        return cls(found.edition, found.guidelines, items, former, found.most_blanks, samples)
