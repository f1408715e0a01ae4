"""Whether texts are in English, which decides the model that a new study starts from."""

import re
from collections.abc import Iterable
from itertools import islice

_FUNCTION_WORDS = re.compile(
    "the|and|of|to|is|it|you|that|this|for|with|are|was|be|have|not|they|we|he|she|my|your|our|what|but|at|from|i|in|on"
)
_WORD = re.compile(r"(?<![@#/.\w])[^\W\d_]+")
_LEAST_SHARE = 0.12
_MOST_TEXTS = 5000


def is_english(texts: Iterable[str]) -> bool:
    """About a quarter of English prose is the words above, and little of its script is outside ASCII."""
    words = [word for text in islice(texts, _MOST_TEXTS) for word in _WORD.findall(text.lower())]
    # A script without spaces has few and long words, so such a word counts by its letters.
    size = sum(1 if word.isascii() else len(word) for word in words)
    return sum(bool(_FUNCTION_WORDS.fullmatch(word)) for word in words) >= _LEAST_SHARE * size
