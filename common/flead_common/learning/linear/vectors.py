"""The task `features` under the linear head."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from flead_common.learning.linear.head import LinearHead
from flead_common.learning.tasks.features import Features, Perceptron
from flead_common.learning.tasks.task import Output, PlainClassifier
from flead_common.seeds import derive_seed
from flead_common.study.exported import MARK, linear_mark, write_config
from flead_common.study.training_config import TrainingConfig


class Projected(PlainClassifier):
    def __init__(self, size: int, labels: Sequence[str], dimensions: int) -> None:
        super().__init__(labels)
        self.head = LinearHead(size, dimensions, len(labels))

    def forward(self, vectors: Tensor) -> Output:
        return Output(self.head(vectors))


class LinearVectors(Features):
    def new_model(self, size: int, labels: Sequence[str], training_config: TrainingConfig) -> nn.Module:
        return Projected(size, labels, training_config.dimensions)

    def exported_model(self, size: int, labels: Sequence[str]) -> nn.Module:
        return Perceptron(size, labels, len(labels), torch.tanh)

    def initialise(self, training_config: TrainingConfig) -> None:
        """The server knows nothing of the vectors, so it can only keep them whole, or choose directions at random."""
        directions = torch.eye(self.size, min(self.size, training_config.dimensions))
        if training_config.dimensions < self.size:
            draw = torch.Generator().manual_seed(derive_seed("projection", training_config.seed))
            directions = torch.linalg.qr(torch.randn(directions.shape, generator=draw)).Q
        self.model.head.set_projection(directions.T, torch.zeros(self.size))

    def save(self, folder: Path) -> None:
        sizes = {"input_size": self.size, "hidden_size": len(self.labels)}
        write_config(folder, {**sizes, MARK: linear_mark(self.name, labels=self.labels)})
        layers = self.model.head.as_two_layers()
        weights = {f"{name}.{key}": value for name, layer in layers.items() for key, value in layer.items()}
        save_file(weights, folder / "model.safetensors")
