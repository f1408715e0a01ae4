"""Labels that are the steps of a scale, under `ordered: true`."""

import re
from collections.abc import Sequence
from itertools import pairwise

from flead_common.errors import UserError
from flead_common.study.labels import label_key

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NO_RATING = re.compile(
    r"\?+|x|n/?a|n\.a\.|other|skip(ped)?|unsure|uncertain|unclear|unknown|undecided|indeterminate|ambiguous|idk"
    r"|no (answer|idea|opinion)|not (sure|applicable|rated)|(i )?(do not|don'?t|can ?not|can'?t) (know|tell|say|judge)"
)
"""In the middle of a scale, as in "no, unsure, yes", such a word is a step. At an end it is not."""


def positions(labels: Sequence[str]) -> list[float]:
    """Where the steps lie: at their values if all are numbers, and otherwise at 1, 2, 3 and so on."""
    keys = [label_key(label) for label in labels]
    return list(map(float, keys if all(map(_NUMBER.fullmatch, keys)) else range(1, len(keys) + 1)))


def off_scale(labels: Sequence[str]) -> list[str]:
    """Words among numbers, and answers at either end that are no rating."""
    keys = {label: label_key(label).replace("_", " ") for label in labels}
    are_numbers = sum(bool(_NUMBER.fullmatch(key)) for key in keys.values()) >= 2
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
