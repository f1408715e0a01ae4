"""The task of scoring texts from choices between them.

Under Bradley and Terry's model, P(a is preferred to b) = sigmoid(s(a) - s(b)). That is the softmax of the two scores,
so they serve as a pair's logits and the loss is the usual cross-entropy.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.learning.tasks.task import Located, head_for
from flead_common.learning.tasks.text_classification import TextClassification
from flead_common.study.exported import MARK
from flead_common.study.training_config import TrainingConfig


class Preference(TextClassification):
    name = "preference"

    def __init__(self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig) -> None:
        super().__init__(folder, labels, training_config)
        self._labels = list(labels or getattr(self.model.config, MARK, {}).get("labels", ()))
        if len(self._labels) != 2:
            raise UserError("labels: a preference has two labels, one for each text. Set them to first,second.")

    def head(self, labels: Sequence[str] | None) -> dict[str, Any]:
        return head_for(labels and ["score"], "regression")

    @property
    def labels(self) -> list[str]:
        return self._labels

    def locate(self, item: Texts, max_length: int | None = None) -> Located:
        return Located(tuple((text,) for text in item))

    def read(self, outputs: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
        return outputs[rows, 0]
