"""The seam between the round loop and an aggregator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from flead_common.averaging.mean import Block
from flead_common.protocol.messages import Instruction
from flead_common.weights import BlockRange
from flead_server.stage import Stage
from flead_server.storage.history import CurvePoint


@dataclass(frozen=True)
class Collected:
    """All that the round loop learns of a round."""

    members: tuple[str, ...]
    mean: Callable[[BlockRange], Block]
    point: CurvePoint | None
    """The scores of the model that the round started from."""
    opened_at: float
    keeps_last_score: bool = False
    """A model's scores enter one secure sum only, so those of a last exchange stand when the study goes on."""


class Collecting(Protocol):
    """An aggregator turns a round's answers into one sum: in clear or masked, over the network or in one process."""

    stage: Stage

    def collect(self, asked: Instruction, not_before: float) -> Collected: ...

    def score(self, asked: Instruction) -> CurvePoint | None:
        """The last exchange."""

    def clear(self) -> None:
        """What was collected is in a checkpoint, and may go."""


def some_of(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
