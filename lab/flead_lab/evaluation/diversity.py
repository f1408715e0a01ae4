"""How long and how varied some texts are."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

from flead_common.items.annotations import Picture, Span, Texts, Word

THRESHOLD = 0.72
_VECTOR = re.compile(r"-?[0-9][-+.e0-9]*+ [-+.e0-9 ]++")


@cache
def _word() -> re.Pattern[str]:
    # Python's \w leaves out combining marks, and would cut a Hindi or Thai word at every vowel.
    marks = "".join(sign for sign in map(chr, range(0x300, 0x2000)) if unicodedata.category(sign)[0] == "M")
    return re.compile(rf"\w[\w{marks}]*(?:'[\w{marks}]+)*")


def words(text: str) -> list[str]:
    """Runs of letters and digits, in lower case. An apostrophe inside a word belongs to it."""
    return _word().findall(unicodedata.normalize("NFKC", text).casefold().replace("’", "'"))


def prose(texts: Texts) -> Texts:
    """What a person read to label the item."""
    if isinstance(texts, Word):
        return (texts.sentence,)
    if isinstance(texts, Span):
        return ("".join(texts),)
    return () if isinstance(texts, Picture) or _VECTOR.fullmatch(texts[0]) else texts


def _factors(tokens: Iterable[str]) -> float:
    factors, count, seen = 0, 0, set[str]()
    for token in tokens:
        count += 1
        seen.add(token)
        if len(seen) <= THRESHOLD * count:
            factors, count, seen = factors + 1, 0, set()
    return factors + ((1 - len(seen) / count) / (1 - THRESHOLD) if count else 0)


def mtld(tokens: Sequence[str]) -> float | None:
    """The measure of textual lexical diversity (McCarthy 2005), averaged over both directions of reading.

    It is the mean length of a stretch before its share of distinct words falls to 0.72. None if no word repeats.
    """
    forward, backward = _factors(tokens), _factors(reversed(tokens))
    return (len(tokens) / forward + len(tokens) / backward) / 2 if forward and backward else None
