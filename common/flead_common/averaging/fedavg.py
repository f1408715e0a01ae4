"""FedAvg (McMahan et al. 2017, "Communication-Efficient Learning of Deep Networks from Decentralized Data").

w <- (1 - rate) * w + rate * mean, which at the default rate of 1 is the mean itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from flead_common.averaging.mean import Block
from flead_common.averaging.optimizer import ServerOptimizer


@dataclass(frozen=True)
class FedAvg(ServerOptimizer):
    rate: float = 1.0

    @property
    def is_plain_mean(self) -> bool:
        return self.rate == 1

    def step(self, weights: Block, mean: Block, state: Mapping[str, Block]) -> tuple[Block, dict[str, Block]]:
        return (1 - self.rate) * weights + self.rate * mean, {}
