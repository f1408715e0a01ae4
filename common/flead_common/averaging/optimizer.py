"""The interface of a server optimiser, and its application to a whole model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from flead_common.averaging.mean import Block
from flead_common.weights import BlockRange, Weights, spans

MODEL = "weights"


class ServerOptimizer(ABC):
    @property
    def is_plain_mean(self) -> bool:
        """Whether a step gives the mean itself, so that nothing stored has to be read."""
        return False

    @abstractmethod
    def step(self, weights: Block, mean: Block, state: Mapping[str, Block]) -> tuple[Block, dict[str, Block]]:
        """The next weights and state. Each tensor of `state` is as large as the model. It is empty in round 1."""

    def advance(self, stored: Mapping[str, Weights], mean: Callable[[BlockRange], Block]) -> Iterator[dict[str, Block]]:
        """The next `MODEL` and optimiser state from the stored ones, a block at a time in the order of `spans`."""
        for span in spans(stored[MODEL].layout):
            if self.is_plain_mean:
                yield {MODEL: mean(span)}
                continue
            state = {part: values.block(span).astype(np.float64) for part, values in stored.items()}
            weights, state = self.step(state.pop(MODEL), mean(span), state)
            yield {MODEL: weights, **state}
