"""Items and the labels that annotators gave them."""

import hashlib
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

Texts = tuple[str, ...]
"""An item's input: one text, two for a pair, a vector written out, or one of the named tuples below."""


class Span(NamedTuple):
    """Some words in their context. The three parts, joined, are the whole text."""

    before: str
    words: str
    after: str


class Word(NamedTuple):
    """A word to tag. The sentence has one space between its words, and positions count from 1."""

    sentence: str
    position: str

    @property
    def as_span(self) -> Span:
        *_, rest = self.sentence.split(" ", int(self.position) - 1)
        word = rest.partition(" ")[0]
        return Span(self.sentence[: -len(rest)], word, rest[len(word) :])


class Choice(NamedTuple):
    """Two texts, of which an annotator prefers one."""

    first: str
    second: str


class Picture(NamedTuple):
    """An image is known by its content. The path only says where this machine keeps it."""

    path: str
    sha256: str


@dataclass(frozen=True, slots=True)
class Example:
    """One item with one annotator's label, spelt as the study spells it."""

    texts: Texts
    label: str


def _normal(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    # The plain space is the only printable one, so most texts need no splitting, which is slow for a million rows.
    return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())


def item_key(texts: Texts) -> bytes:
    """A SHA-256 that identifies the item on every machine, however its file spaced or composed the text."""
    if isinstance(texts, Picture):
        return bytes.fromhex(texts.sha256)
    normal = _normal(texts[0]) if len(texts) == 1 else "\x00".join(map(_normal, texts))
    return hashlib.sha256(normal.encode("utf-8", "surrogatepass")).digest()


def group_key(texts: Texts) -> bytes:
    """A key shared by items that no split may separate: a sentence's words, a text's spans, a pair either way."""
    if isinstance(texts, Word):
        return item_key((texts.sentence,))
    if isinstance(texts, Span):
        return item_key(("".join(texts),))
    if isinstance(texts, Choice):
        return min(item_key(texts), item_key(texts[::-1]))
    return item_key(texts)


def shown(texts: Texts) -> Texts:
    """The item's texts for display: a span or a word is marked with [[ and ]], and an image is its path."""
    if isinstance(texts, Word):
        texts = texts.as_span
    if isinstance(texts, Span):
        return (f"{texts.before}[[{texts.words}]]{texts.after}",)
    return (texts.path,) if isinstance(texts, Picture) else texts
