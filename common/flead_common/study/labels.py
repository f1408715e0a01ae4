"""A study's labels: the rules for recognising them in a cell, and their places on a scale under `ordered: true`."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise

from flead_common.errors import UserError

_DASHES = dict.fromkeys(map(ord, "‐‑‒–—―−"), "-")
_QUOTES = dict.fromkeys(map(ord, "‘’"), "'")
_INVISIBLE = dict.fromkeys(map(ord, "\x00\xad\u200b\u200e\u200f\u2060\ufe0f\ufeff"))
_TYPOGRAPHY = {**_DASHES, **_QUOTES, **_INVISIBLE}
# A comma before exactly three digits may mark thousands, so 1,000 is not taken for 1.
_NUMBER = re.compile(r"[-+]? ?(\d{1,20}(\.\d{0,20}|,(?!\d{3}$)\d{1,20})?|\.\d{1,20})(e[-+]?\d{1,2})?")
_STEP_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NO_RATING = re.compile(
    r"\?+|x|n/?a|n\.a\.|other|skip(ped)?|unsure|uncertain|unclear|unknown|undecided|indeterminate|ambiguous|idk"
    r"|no (answer|idea|opinion)|not (sure|applicable|rated)|(i )?(do not|don'?t|can ?not|can'?t) (know|tell|say|judge)"
)
"""In the middle of a scale, as in "no, unsure, yes", such a word is a step. At an end it is not."""


def label_key(cell: str) -> str:
    """What all spellings of a label share: no letter case, stray spaces or typography, and one form for a number."""
    key = " ".join(unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY).casefold().split())
    if not _NUMBER.fullmatch(key):
        return key
    number = Decimal(key.replace(",", ".").replace(" ", ""))
    return f"{number.normalize():f}" if number else "0"


@dataclass(frozen=True)
class LabelRules:
    labels: tuple[str, ...]
    aliases: Mapping[str, str] = field(default_factory=dict)
    discard: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.labels) < 2:
            raise UserError("labels: a study needs at least two labels to choose from. List them, such as yes,no.")
        for alias, label in self.aliases.items():
            if label not in self.labels:
                raise UserError(
                    f"aliases: '{alias}' stands for '{label}', which is not a label. Use one of the labels."
                )
        self.meanings()

    def meanings(self) -> dict[str, str | None]:
        """For the `label_key` of each accepted spelling, its label, or None for a discard mark."""
        spellings: list[tuple[str, str, str | None]] = [("labels", label, label) for label in self.labels]
        spellings += [("aliases", alias, label) for alias, label in self.aliases.items()]
        spellings += [("discard", mark, None) for mark in self.discard]
        meanings: dict[str, str | None] = {}
        first: dict[str, str] = {}
        for setting, spelling, meaning in spellings:
            key = label_key(spelling)
            if not key:
                raise UserError(f"{setting}: an entry is blank, and a blank cell means 'not yet labelled'. Remove it.")
            if key in meanings and (setting == "labels" or meanings[key] != meaning):
                raise UserError(
                    f"{setting}: '{spelling}' cannot be told apart from '{first[key]}' in a label file, where letter "
                    "case, spaces and the way a number is written do not count. Rename or remove one of them."
                )
            meanings[key] = meaning
            first.setdefault(key, spelling)
        return meanings


def positions(labels: Sequence[str]) -> list[float]:
    """Where the steps lie: at their values if all are numbers, and otherwise at 1, 2, 3 and so on."""
    keys = [label_key(label) for label in labels]
    return list(map(float, keys if all(map(_STEP_NUMBER.fullmatch, keys)) else range(1, len(keys) + 1)))


def off_scale(labels: Sequence[str]) -> list[str]:
    """Words among numbers, and answers at either end that are no rating."""
    keys = {label: label_key(label).replace("_", " ") for label in labels}
    are_numbers = sum(bool(_STEP_NUMBER.fullmatch(key)) for key in keys.values()) >= 2
    return [
        label
        for label, key in keys.items()
        if (are_numbers and not re.search(r"\d", key))
        or (label in (labels[0], labels[-1]) and _NO_RATING.fullmatch(key))
    ]


def require_scale(labels: Sequence[str]) -> None:
    if strays := off_scale(labels):
        raise UserError(
            f"labels: with ordered, every label is a step of the scale, and '{strays[0]}' does not look like one. Move "
            "it from labels to discard, which leaves such items out. If it is a step, put its number in its name."
        )
    if len({low < high for low, high in pairwise(positions(labels))}) > 1:
        raise UserError(f"labels: with ordered, list the steps in their order, and not as {', '.join(labels)}.")
