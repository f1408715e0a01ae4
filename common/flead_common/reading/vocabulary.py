"""Which label a cell stands for, by the study's rules and the reader's flags, or by inference without a study."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from enum import Enum, auto

from flead_common.errors import UserError
from flead_common.labels import LabelRules, label_key
from flead_common.reading import limits
from flead_common.reading.options import ReadOptions
from flead_common.reading.phrases import counted, listed, quoted
from flead_common.sheets import unguard

is_number = re.compile(r"-?\d+(\.\d+)?").fullmatch


class NoLabel(Enum):
    BLANK = auto()
    DISCARD = auto()
    UNKNOWN = auto()


class Vocabulary:
    def __init__(self, rules: LabelRules | None, options: ReadOptions) -> None:
        self.is_fixed = rules is not None
        self._meanings = rules.meanings() if rules else {}
        self._labels = {label_key(label): label for label in rules.labels} if rules else {}
        for alias, target in options.aliases:
            self._meanings[label_key(alias)] = self._alias_target(alias, target)
        self._meanings |= dict.fromkeys(map(label_key, options.discard))

    def _alias_target(self, alias: str, target: str) -> str:
        key = label_key(target)
        if key in self._labels or (key and not self.is_fixed):
            return self._labels.setdefault(key, target)
        raise UserError(f"--alias={alias}={target}: {quoted(target)} is not a label. Use one of {listed(self.labels)}.")

    @property
    def labels(self) -> tuple[str, ...]:
        """In the study's order. Inferred ones are sorted, numbers by value, so that the order of rows is no matter."""
        if self.is_fixed:
            return tuple(self._labels.values())
        keys = sorted(self._labels, key=lambda key: (0, float(key), key) if is_number(key) else (1, 0, key))
        return tuple(self._labels[key] for key in keys)

    @property
    def spellings(self) -> list[str]:
        return list(self._meanings)

    def knows(self, cell: str) -> bool:
        """Whether the cell is one of the study's labels, aliases or marks."""
        return self.is_fixed and len(cell) < 1000 and label_key(cell) in self._meanings

    def discards(self, cell: str) -> bool:
        return self._meanings.get(label_key(cell), "") is None

    def meaning(self, cell: str) -> str | NoLabel:
        """Without a study, a cell that is new becomes a label."""
        spelling = unguard(cell.strip())
        key = label_key(spelling)
        if not key:
            return NoLabel.BLANK
        if key in self._meanings:
            return self._meanings[key] or NoLabel.DISCARD
        if self.is_fixed or holds_several(spelling):
            return NoLabel.UNKNOWN
        limits.INFERRED_LABELS.check(len(self._labels) + 1, "the label column")
        return self._labels.setdefault(key, key if is_number(key) else " ".join(spelling.split()))

    def nearest(self, cell: str) -> str:
        key = label_key(cell[:200])
        numbers = [other for other in self._labels if is_number(other)]
        if numbers and is_number(key):
            return self._labels[min(numbers, key=lambda other: abs(float(other) - float(key)))]
        # Accountants write -1 as (1), and some programs as 1-.
        key = re.sub(r"^\((\d+)\)$|^(\d+)-$", r"-\1\2", key)
        spelt = {spelling: label for spelling, label in self._meanings.items() if label} or self._labels
        return spelt[get_close_matches(key, spelt, n=1, cutoff=0)[0]]

    def doubts(self, counts: Mapping[str, int]) -> list[str]:
        """Warnings about inferred labels that look like slips of the hand."""
        if self.is_fixed:
            return []
        most = max(counts.values(), default=0)
        common = [label for label, count in counts.items() if count * 10 > most]
        is_scale = sum(count for label, count in counts.items() if is_number(label)) > 0.8 * sum(counts.values())
        doubts = []
        for label, count in counts.items():
            near = [] if label in common else get_close_matches(label, common, n=1, cutoff=0.75)
            if (near or is_scale) and not is_number(label):
                doubts.append(
                    f"{quoted(label)} is taken as a label of its own, on {counted(count, 'row')}. If it is not one, "
                    f'pass "--alias={label}={near[0] if near else "LABEL"}" or "--discard={label}".'
                )
        return doubts[:10]


def holds_several(cell: str) -> bool:
    """A list of several values reaches a cell written as JSON, or as Python prints it."""
    return bool(re.fullmatch(r"""\[["'\[{\d-].*\]""", cell, re.DOTALL)) and "," in cell
