"""The task of giving a text, or a pair of texts, any number of labels."""

from collections.abc import Sequence
from typing import Any

from flead_common.learning.tasks.task import head_for
from flead_common.learning.tasks.text_classification import TextClassification
from flead_common.study.tasks import MULTI_LABEL


class MultiLabel(TextClassification):
    name = MULTI_LABEL

    def head(self, labels: Sequence[str] | None) -> dict[str, Any]:
        """The problem's type tells a stock pipeline to take sigmoids."""
        return head_for(labels, "multi_label_classification")
