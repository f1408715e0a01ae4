"""Federated averaging: an update is the shared model after local training, and a server optimiser takes their mean."""

from collections.abc import Mapping
from dataclasses import dataclass

from flead_common.algorithms.algorithm import Algorithm, Mean, NextModel
from flead_common.averaging.optimizer import ServerOptimizer
from flead_common.weights import Weights


@dataclass(frozen=True)
class FederatedAveraging(Algorithm):
    optimizer: ServerOptimizer

    def step(self, stored: Mapping[str, Weights], mean: Mean, annotators: int) -> NextModel:
        return NextModel(self.optimizer.advance(stored, mean))
