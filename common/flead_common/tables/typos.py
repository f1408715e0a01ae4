"""Whether a cell misspells a label. Advice rests on this, so a label that means something else must never pass.

Both are given as `label_key` gives them.
"""

import re
from difflib import SequenceMatcher

_FILLERS = re.compile(r"[\s_.'\"-]")


def is_typo(cell: str, label: str) -> bool:
    """'postive' and '--1' are typos. 'very positive', 'unhappy', 'level 2' and '6' are not, of anything."""
    if re.search(r"\d", cell + label):
        # Accountants write -1 as (1), and some programs as 1-.
        plain = re.sub(r"^\((\d+)\)$|^(\d+)-$|^-+(\d+)$", r"-\1\2\3", cell)
        return plain.strip("'\". ") == label
    if _FILLERS.sub("", cell) == _FILLERS.sub("", label) and cell[-1:] != "-" != label[-1:]:
        return True
    words, others = cell.split(), label.split()
    differing = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    return len(words) == len(others) and len(differing) == 1 and _is_misspelt(*differing[0])


def _is_misspelt(word: str, right: str) -> bool:
    if len(right) >= 4 and word[0] == right[0] and sorted(word) == sorted(right):
        return True
    is_alike = abs(len(word) - len(right)) <= 1 and (word[0] == right[0] or word == right[1:])
    return is_alike and len(right) >= 5 and word[-1] not in "+-" and SequenceMatcher(None, word, right).ratio() >= 0.8


def is_short_for(cell: str, label: str) -> bool:
    """'pos' and 'positive', either way round."""
    short, long = sorted((cell, label), key=len)
    is_opposite = long.endswith(("less", "free")) or short in ("no", "not", "non")
    return long.isalpha() and long.startswith(short) and (len(short) >= 3 or short == cell) and not is_opposite
