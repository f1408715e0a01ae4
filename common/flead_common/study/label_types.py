"""What an answer is: one of a study's labels, or under `multi_label` any number of them, as in "racist;sexist".

Pages, ballots and predictions ask a `LabelType`, and so do not know which. Reading a label file imports this module,
and is quicker without numpy, which is why each function that needs it imports it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, ClassVar, TypeVar

from flead_common.errors import UserError
from flead_common.study.labels import label_key
from flead_common.study.tasks import MULTI_LABEL

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Reals = NDArray[np.float64]
    Number = TypeVar("Number", np.int64, np.float64)

NONE = "none"
"""The annotator looked, and no label fits. A blank is an item that is not labelled yet."""
SEPARATOR = ";"
_POWERS = {"accuracy": 0.0, "macro_f1": 0.5}
"""By `decision`. At 1, every label would be recalled as often, which costs a rare one more precision than F1 gains."""
_MOST_FOR_ONE_OF_A_SET = 3
"""A probability of 1/4. The best threshold is half the F1 that it gives (Lipton et al. 2014)."""


def label_set(chosen: Iterable[str]) -> str:
    """The same text, in whatever order the labels come."""
    return SEPARATOR.join(sorted(set(chosen))) or NONE


def members(value: str) -> tuple[str, ...]:
    return () if value == NONE else tuple(value.split(SEPARATOR))


def indicators(values: Sequence[str], labels: Sequence[str]) -> Reals:
    """A row for each value, with 1 in the column of each label that it has."""
    import numpy as np

    columns, rows = {label: at for at, label in enumerate(labels)}, np.zeros((len(values), len(labels)))
    for row, value in zip(rows, values, strict=True):
        row[[columns[label] for label in members(value)]] = 1
    return rows


@dataclass(frozen=True)
class LabelType:
    """An answer is exactly one of `labels`."""

    labels: tuple[str, ...]
    takes_several: ClassVar = False

    def require_usable(self, *, ordered: bool = False) -> None:
        """Raise `UserError` if a study cannot have these labels, as a rating scale if they are `ordered`."""

    def members(self, answer: str) -> tuple[str, ...]:
        """The labels that a stored `answer` stands for."""
        return (answer,)

    def answer_of(self, chosen: Sequence[str]) -> str | None:
        """The stored form of the `chosen` labels, or None if they make no answer."""
        return chosen[0] if len(chosen) == 1 and chosen[0] in self.labels else None

    def is_answer(self, value: str) -> bool:
        return set(self.members(value)) <= set(self.labels)

    def probability(self, answer: str, probabilities: Sequence[float]) -> float:
        """The probability of exactly this `answer`, given a model's `probabilities` of the labels."""
        return probabilities[self.labels.index(answer)]

    def preferences(self, decision: str, frequencies: Reals) -> list[float]:
        """What each label's probability is multiplied by before a model chooses (Menon et al. 2021)."""
        return list(map(float, (frequencies / frequencies.max()) ** -_POWERS[decision]))

    def choose(self, logits: Reals) -> str:
        """A model's answer, from one item's `logits` plus the logarithms of the preferences."""
        return self.labels[logits.argmax()]

    @property
    def questions(self) -> dict[str | None, tuple[str, ...]]:
        """The choices of each question that an item asks. A question is named by its label, if it is about one."""
        return {None: self.labels}

    def by_question(self, by_label: NDArray[Number], whole: NDArray[Number]) -> NDArray[Number]:
        """Reshape (item, label) to (item, question, choice). `whole` is each item's total over a question's choices."""
        return by_label[:, None]

    def by_label(self, by_question: NDArray[Number]) -> NDArray[Number]:
        """The inverse of `by_question`."""
        return by_question[:, 0]


class LabelSets(LabelType):
    """An answer is any number of `labels`, each of which is a question of yes or no. `LabelType` documents the rest."""

    takes_several: ClassVar = True

    def require_usable(self, *, ordered: bool = False) -> None:
        if ordered:
            raise UserError(
                "ordered: a rating is one step of a scale, and multi_label allows several. Set it to false."
            )
        for label in self.labels:
            if SEPARATOR in label:
                raise UserError(f"labels: '{label}' has a '{SEPARATOR}', which parts the labels in a cell. Rename it.")
            if label_key(label) in (NONE, "none of these", "none of the above"):
                raise UserError(
                    f"labels: leave '{label}' out. With multi_label, annotators can always answer that no label fits."
                )

    def members(self, answer: str) -> tuple[str, ...]:
        return members(answer)

    def answer_of(self, chosen: Sequence[str]) -> str | None:
        return label_set(chosen) if all(label in self.labels for label in chosen) else None

    def probability(self, answer: str, probabilities: Sequence[float]) -> float:
        pairs = zip(self.labels, probabilities, strict=True)
        return math.prod(p if label in members(answer) else 1 - p for label, p in pairs)

    def preferences(self, decision: str, frequencies: Reals) -> list[float]:
        odds_against = ((1 - frequencies) / frequencies).clip(1)
        return list(map(float, (odds_against ** _POWERS[decision]).clip(None, _MOST_FOR_ONE_OF_A_SET)))

    def choose(self, logits: Reals) -> str:
        return label_set(compress(self.labels, logits > 0))

    @property
    def questions(self) -> dict[str | None, tuple[str, ...]]:
        return {label: (label, f"not {label}") for label in self.labels}

    def by_question(self, by_label: NDArray[Number], whole: NDArray[Number]) -> NDArray[Number]:
        import numpy as np

        return np.stack([by_label, whole[:, None] - by_label], axis=2)

    def by_label(self, by_question: NDArray[Number]) -> NDArray[Number]:
        return by_question[:, :, 0]


def label_type(task: str, labels: Sequence[str]) -> LabelType:
    """The type of the answers in a study of `task` with these `labels`."""
    return (LabelSets if task == MULTI_LABEL else LabelType)(tuple(labels))
