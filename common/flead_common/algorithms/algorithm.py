"""The interface of an algorithm: how the mean of a round's updates becomes the next model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from flead_common.averaging.mean import Block
from flead_common.scoring.sums import Sums
from flead_common.weights import BlockRange, Weights

Mean = Callable[[BlockRange], Block]
"""The weighted mean of a round's updates, a block at a time. It is all that an aggregator gives away."""


class NextModel(NamedTuple):
    blocks: Iterator[dict[str, Block]]
    """The next checkpoint's parts, a block at a time in the order of `spans`."""
    expected: Sums | None = None
    """How the next model will score, where the updates tell."""


class Algorithm(ABC):
    @abstractmethod
    def step(self, stored: Mapping[str, Weights], mean: Mean, annotators: int) -> NextModel: ...
