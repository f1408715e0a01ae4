"""Decides which label a cell stands for, and spots typos."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from enum import Enum, auto
from typing import ClassVar

from flead_common.errors import UserError
from flead_common.study.labels import LabelRules, label_key
from flead_common.tables import limits
from flead_common.tables.cells import is_list, may_join_labels, unlisted
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import counted, flag, listed, quoted
from flead_common.tables.sheets import unguard

is_number = re.compile(r"-?\d+(\.\d+)?").fullmatch
NO_TICK = "\u2063 under "
"""Between a cell that should be a tick, and the label of its column. The invisible sign keeps it from being a label."""
_FILLERS = re.compile(r"[\s_.'\"-]")


class NoLabel(Enum):
    """Why a cell gives no label."""

    BLANK = auto()
    DISCARD = auto()
    UNKNOWN = auto()


class Vocabulary:
    """The labels of one reading, and every spelling that stands for one: aliases and discard marks too.

    With a study's rules the vocabulary `is_fixed`. Without them, it infers the labels from the cells that it is asked
    about.
    """

    built_in: ClassVar[dict[str, str | None]] = {}
    """Spellings that have a meaning in every study."""
    serial_share: ClassVar[float] = 0.9
    """A column with this many different labels for each cell numbers its rows, and holds no answers."""

    def __init__(self, rules: LabelRules | None, options: ReadOptions) -> None:
        self.is_fixed = rules is not None
        self.inferred_cells: set[str] = set()
        """The cells that are a label only because the file uses them."""
        self._meanings = self.built_in | (rules.meanings() if rules else {})
        self._labels = {label_key(label): label for label in rules.labels} if rules else {}
        for alias, target in options.aliases:
            self._meanings[label_key(alias)] = self._alias_target(alias, target)
        self._meanings |= dict.fromkeys(map(label_key, options.discard))

    def _alias_target(self, alias: str, target: str) -> str:
        key = label_key(target)
        if meaning := self.built_in.get(key):
            return meaning
        if key in self._labels or (key and not self.is_fixed):
            return self._labels.setdefault(key, target)
        raise UserError(f"--alias={alias}={target}: {quoted(target)} is not a label. Use one of {listed(self.labels)}.")

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels in the study's order. Inferred ones are sorted, numbers by value, whatever the rows' order."""
        if self.is_fixed:
            return tuple(self._labels.values())
        keys = sorted(self._labels, key=lambda key: (0, float(key), key) if is_number(key) else (1, 0, key))
        return tuple(self._labels[key] for key in keys)

    @property
    def spellings(self) -> list[str]:
        return list(self._meanings)

    def _is_spelling(self, cell: str) -> bool:
        return label_key(cell) in self._meanings

    def parts(self, cell: str) -> list[str]:
        """The spellings of labels in a cell. Here that is one: the cell, or the value in a list of one."""
        cell = unguard(cell.strip())
        return [unlisted(cell) if cell.startswith("[") and not self._is_spelling(cell) else cell]

    def parts_of(self, cells: Sequence[str]) -> list[str]:
        """The `parts` of all the `cells`, repeats included."""
        parts = {cell: self.parts(cell) for cell in set(cells)}
        return [part for cell in cells for part in parts[cell]]

    def knows(self, cell: str) -> bool:
        """Whether the cell holds only the study's labels, aliases or marks."""
        if not self.is_fixed or len(cell) >= 1000:
            return False
        parts = self.parts(cell)
        return all(map(self._is_spelling, parts)) if parts else cell.strip() == "[]"

    def discards(self, cell: str) -> bool:
        """Whether the cell is a discard mark."""
        return self._meanings.get(label_key(cell), "") is None

    def meaning(self, cell: str) -> str | NoLabel:
        """The label that the cell stands for, or why it has none. Without a study, a new label joins the vocabulary."""
        meaning = self._meaning(spelling := self.parts(cell)[0])
        if isinstance(meaning, str) and not self._is_spelling(spelling):
            self.inferred_cells.add(cell)
        return meaning

    def _meaning(self, spelling: str) -> str | NoLabel:
        key = label_key(spelling)
        if not key:
            return NoLabel.BLANK
        if key in self._meanings:
            return self._meanings[key] or NoLabel.DISCARD
        if self.is_fixed or is_list(spelling) or NO_TICK in spelling:
            return NoLabel.UNKNOWN
        limits.INFERRED_LABELS.check(len(self._labels) + 1, "the label column")
        return self._labels.setdefault(key, key if is_number(key) else " ".join(spelling.split()))

    def members(self, value: str) -> tuple[str, ...]:
        """The labels in a `value` that `meaning` returned."""
        return (value,)

    def has(self, cell: str) -> bool:
        """Whether the cell is a known spelling, or a label that has been inferred so far."""
        return (key := label_key(cell)) in self._labels or key in self._meanings

    def typo_of(self, cell: str) -> str | None:
        """The label that the cell misspells or abbreviates, if there is exactly one."""
        spelt = {spelling: label for spelling, label in self._meanings.items() if label}
        key = label_key(cell[:200])
        meant = {label for spelling, label in spelt.items() if _is_typo(key, spelling) or _is_short_for(key, spelling)}
        return meant.pop() if len(meant) == 1 else None

    def label_warnings(self, counts: Mapping[str, int]) -> list[str]:
        """Warnings about inferred labels that look like typos, or like several labels."""
        if self.is_fixed:
            return []
        most = max(counts.values(), default=0)
        common = [label for label, count in counts.items() if count * 10 > most and count > 1]
        is_scale = sum(count for label, count in counts.items() if is_number(label)) > 0.8 * sum(counts.values())
        doubts = []
        for label, count in counts.items():
            rivals = () if label in common else common
            near = [other for other in rivals if _is_typo(label_key(label), label_key(other))]
            taken = f"{quoted(label)} is taken as a label of its own, on {counted(count, 'row')}."
            if may_join_labels(label, self.has):
                doubts.append(f"{taken} If it joins several labels, correct it, or pass {flag('--discard', label)}.")
            elif (near or is_scale) and not is_number(label):
                alias = f"{flag('--alias', label, near[0])} or " if len(near) == 1 else ""
                doubts.append(f"{taken} If it is not one, pass {alias}{flag('--discard', label)}.")
        return doubts[:10]


def _is_typo(cell: str, label: str) -> bool:
    """'postive' and '--1' are typos. 'very positive', 'unhappy', 'level 2' and '6' are not, of anything.

    Advice rests on this, so a label that means something else must never pass. Both are as `label_key` gives them.
    """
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


def _is_short_for(cell: str, label: str) -> bool:
    """'pos' and 'positive', either way round."""
    short, long = sorted((cell, label), key=len)
    is_opposite = long.endswith(("less", "free")) or short in ("no", "not", "non")
    return long.isalpha() and long.startswith(short) and (len(short) >= 3 or short == cell) and not is_opposite
