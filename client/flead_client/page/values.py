"""Converts between the labels that an annotator chooses in the page and the one value that is stored."""

import math
from collections.abc import Sequence

from flead_common.errors import UserError
from flead_common.study.kit import Terms
from flead_common.study.label_types import label_set, members


class Values:
    def __init__(self, terms: Terms) -> None:
        self._labels, self.takes_several = terms.labels, terms.has_label_sets

    def of(self, chosen: Sequence[str]) -> str:
        is_known = isinstance(chosen, list) and all(label in self._labels for label in chosen)
        if not is_known or not (self.takes_several or len(chosen) == 1):
            raise UserError("That is not an answer in this study. Reload the page.")
        return label_set(chosen) if self.takes_several else chosen[0]

    def labels_in(self, value: str) -> list[str]:
        """The labels in a stored value, in the study's order."""
        chosen = members(value) if self.takes_several else (value,)
        return [label for label in self._labels if label in chosen]

    def is_known(self, value: str) -> bool:
        return set(members(value) if self.takes_several else [value]) <= set(self._labels)

    def probability(self, value: str, probabilities: Sequence[float]) -> float:
        """The probability of exactly the answer `value`, given the model's probability for each label."""
        chosen, pairs = self.labels_in(value), zip(self._labels, probabilities, strict=True)
        if self.takes_several:
            return math.prod(p if label in chosen else 1 - p for label, p in pairs)
        return dict(pairs)[value]
