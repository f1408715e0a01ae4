"""FedAvgM (Hsu et al. 2019, "Measuring the Effects of Non-Identical Data Distribution for Federated Visual
Classification").

v <- momentum * v + (w - mean);  w <- w - rate * v;  v starts at 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from flead_common.averaging.mean import Block
from flead_common.averaging.optimizer import ServerOptimizer


@dataclass(frozen=True)
class FedAvgM(ServerOptimizer):
    rate: float
    momentum: float

    def step(self, weights: Block, mean: Block, state: Mapping[str, Block]) -> tuple[Block, dict[str, Block]]:
        velocity = self.momentum * state.get("velocity", 0.0) + (weights - mean)
        return weights - self.rate * velocity, {"velocity": velocity}
