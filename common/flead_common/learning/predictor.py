"""Probabilities, or scores, from an exported model."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.learning.network import Progress
from flead_common.learning.objectives import objective_of
from flead_common.learning.speedups.encoder_pass import install_encoder_pass
from flead_common.learning.tasks.task import TOKENS_IN_A_PASS, open_task, passes
from flead_common.study.exported import kind_of, stored_numbers

_ENCODED_AT_ONCE = 4096


class Predictor:
    """Runs the export in `folder` on `device`."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._name = kind_of(folder).task
        self._task = open_task(self._name, folder)
        if self._task.new_weights:
            raise UserError(f"{folder} has no trained classifier. Name a folder that 'flead export' wrote.")
        # Always in float32: bfloat16 moves a rare text's probabilities by far more than 0.01.
        self._frozen = install_encoder_pass(self._task.model.to(device).requires_grad_(False))
        self._tokens = TOKENS_IN_A_PASS[device.type]
        self.labels = self._task.labels
        self._objective = objective_of(self._name, self.labels)
        self._preferences = stored_numbers(folder, "preferences", len(self.labels))
        self._scale = stored_numbers(folder, "scale", len(self.labels))

    def columns(self, items: Sequence[Texts], progress: Progress) -> tuple[list[str], list[list[object]]]:
        """The header that `flead predict` writes, and a row for each item."""
        logits = self.logits(items, progress)
        if self._name == "preference" and all(len(item) == 1 for item in items):
            return ["score"], logits.tolist()
        header, numbers = ["label", *(f"p_{label}" for label in self.labels)], self._objective.probabilities(logits)
        if self._name == "preference":
            header, numbers = [*header, "score_first", "score_second"], torch.cat([numbers, logits], 1)
        elif self._scale:
            expected = numbers @ numbers.new_tensor(self._scale)
            header, numbers = [*header, "expected"], torch.cat([numbers, expected[:, None]], 1)
        chosen = self._objective.named(self._objective.choices(logits, self._preferences))
        return header, [[label, *row] for label, row in zip(chosen, numbers.tolist(), strict=True)]

    def probabilities(self, items: Sequence[Texts], progress: Progress) -> list[list[float]]:
        """A row for each item. A text is truncated only at the encoder's own limit, as in a stock pipeline."""
        rows: list[list[float]] = self._objective.probabilities(self.logits(items, progress)).tolist()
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
            parts.append(task.read(together, torch.tensor(rows), torch.tensor([item.position for item in located])))
        return torch.cat(parts).double() if parts else torch.empty(0, len(self.labels))
