"""The task of labelling a vector, with the network that SemEval-2021 Task 12 uses for LabelMe."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.learning.tasks.task import Output, PlainClassifier, Task, Tokens, opening
from flead_common.study.exported import MARK, mark, read_config, write_config
from flead_common.study.model_pin import MLP, vector_size
from flead_common.study.training_config import TrainingConfig

_HIDDEN_UNITS = 128
_DROPOUT = 0.2


class Perceptron(PlainClassifier):
    """One hidden layer of `units`, over vectors of `size` numbers."""

    def __init__(self, size: int, labels: Sequence[str], units: int, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__(labels)
        self.hidden = nn.Linear(size, units)
        self.activation = activation
        self.dropout = nn.Dropout(_DROPOUT)
        self.output = nn.Linear(units, len(labels))

    def forward(self, vectors: Tensor) -> Output:
        return Output(self.output(self.dropout(self.activation(self.hidden(vectors)))))


class Features(Task):
    name = "features"

    def __init__(self, folder: Path, labels: Sequence[str] | None, training_config: TrainingConfig) -> None:
        """With `labels`, `folder` is only the model's name, such as mlp-512."""
        if labels is None:
            with opening(folder, "a classifier of vectors"):
                weights = load_file(folder / "model.safetensors")
                self.size: int = weights["hidden.weight"].shape[1]
                self.model = self.exported_model(self.size, read_config(folder)[MARK]["labels"]).eval()
                self.model.load_state_dict(weights)
            self.new_weights = set()
        elif size := vector_size(folder.name):
            self.size, self.model = size, self.new_model(size, labels, training_config).eval()
            self.new_weights = set(self.model.state_dict())
        else:
            raise UserError(f"model: the task features takes no pretrained model. For 512 numbers, set {MLP}-512.")

    def new_model(self, size: int, labels: Sequence[str], training_config: TrainingConfig) -> nn.Module:
        return self.exported_model(size, labels)

    def exported_model(self, size: int, labels: Sequence[str]) -> nn.Module:
        return Perceptron(size, labels, _HIDDEN_UNITS, torch.relu)

    def encode(self, texts: Texts, max_length: int | None = None) -> Tokens:
        vector = np.array(texts[0].split(), np.float32)
        if len(vector) != self.size:
            raise UserError(f"A vector has {len(vector):,} numbers, but the model takes {self.size:,}.")
        # As text it can be hashed for the cache, and it is much quicker to collate than a list.
        return {"vector": vector.tobytes().hex()}

    def probe(self) -> list[Tokens]:
        return [self.encode((f"{value} " * self.size,)) for value in (0, 1)]

    def length(self, tokens: Tokens) -> int:
        return 1

    def collate(self, items: Sequence[Tokens]) -> dict[str, Tensor]:
        values = torch.frombuffer(bytearray.fromhex("".join(item["vector"] for item in items)), dtype=torch.float32)
        return {"vectors": values.view(len(items), self.size).to(self.model.device)}

    def save(self, folder: Path) -> None:
        sizes = {"input_size": self.size, "hidden_size": _HIDDEN_UNITS}
        write_config(folder, {**sizes, MARK: mark(self.name, labels=self.labels)})
        save_file(self.model.state_dict(), folder / "model.safetensors")
