"""Probabilities, or scores, from an exported model."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from flead_common.annotations import Texts
from flead_common.errors import UserError
from flead_common.exported import kind_of
from flead_common.learning.batches import TOKENS_IN_A_PASS, passes
from flead_common.learning.learner import Progress
from flead_common.learning.tasks import TASKS

_ENCODED_AT_ONCE = 4096


class Predictor:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self._task = TASKS[kind_of(folder).task](folder)
        if self._task.new_weights:
            raise UserError(f"{folder} has no trained classifier. Name a folder that 'flead export' wrote.")
        self._task.model.to(device)
        self._tokens = TOKENS_IN_A_PASS[device.type]
        self.labels = self._task.labels

    def probabilities(self, items: Sequence[Texts], progress: Progress) -> list[list[float]]:
        """A row for each item. A text is cut only at the encoder's own limit, as a stock pipeline cuts it."""
        rows: list[list[float]] = self.logits(items, progress).softmax(-1).tolist()
        return rows

    @torch.no_grad()
    def logits(self, items: Sequence[Texts], progress: Progress) -> Tensor:
        """A row for each item. Under `preference`, it has the score of each of the item's texts, one or two."""
        task, parts = self._task, []
        for start in range(0, len(items), _ENCODED_AT_ONCE):
            located = [task.locate(item) for item in items[start : start + _ENCODED_AT_ONCE]]
            inputs: dict[Texts, int] = {}
            rows = [[inputs.setdefault(each, len(inputs)) for each in item.inputs] for item in located]
            tokens, outputs = list(map(task.encode, inputs)), dict[int, Tensor]()
            for group in passes(range(len(tokens)), list(map(task.length, tokens)), self._tokens):
                progress("Predicting", start + len(outputs) * len(located) // len(tokens), len(items))
                logits = task.model(**task.collate([tokens[index] for index in group])).logits
                outputs.update(zip(group, logits.cpu(), strict=True))
            together = nn.utils.rnn.pad_sequence([outputs[index] for index in range(len(tokens))], batch_first=True)
            parts.append(task.read(together, torch.tensor(rows), torch.tensor([item.place for item in located])))
        return torch.cat(parts).double() if parts else torch.empty(0, len(self.labels))
