"""FedAdam (Reddi et al. 2021, "Adaptive Federated Optimization", algorithm 2).

d = mean - w;  m <- b1 * m + (1 - b1) * d;  v <- b2 * v + (1 - b2) * d^2;  w <- w + rate * m / (sqrt(v) + tau).
m starts at 0 and v at tau^2. Flower starts v at 0 and adds Adam's bias correction, which the paper leaves out.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flead_common.averaging.mean import Block
from flead_common.averaging.optimizer import ServerOptimizer


@dataclass(frozen=True)
class FedAdam(ServerOptimizer):
    rate: float
    beta_1: float
    beta_2: float = 0.99
    tau: float = 1e-3

    def step(self, weights: Block, mean: Block, state: Mapping[str, Block]) -> tuple[Block, dict[str, Block]]:
        delta = mean - weights
        first = self.beta_1 * state.get("first_moment", 0.0) + (1 - self.beta_1) * delta
        second = self.beta_2 * state.get("second_moment", self.tau**2) + (1 - self.beta_2) * delta**2
        moved = weights + self.rate * first / (np.sqrt(second) + self.tau)
        return moved, {"first_moment": first, "second_moment": second}
