"""What a client needs of an annotator's labels, whether they come from a file or from the page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from flead_common.items.annotations import Example, Texts


class Labels(Protocol):
    def examples(self) -> Sequence[Example]:
        """The same object for as long as they are the same."""


@runtime_checkable
class RememberedLabels(Labels, Protocol):
    def remember_in(self, folder: Path) -> None:
        """Is given the state folder, once it is locked."""


class FinishedLabels(Labels, Protocol):
    """Those of which an annotator says when they are done."""

    @property
    def is_complete(self) -> bool: ...

    def unsure(self) -> Sequence[Texts]:
        """The items that were answered with "unsure"."""


class AssignedLabels(FinishedLabels, Protocol):
    """Those of a study that hands out its texts."""

    finishings: int
    """How often the annotator has pressed "finished" in the page since this client started."""

    def tally(self, id: str) -> NDArray[np.int64] | None:
        """Their votes on the open sample. None if too many are blank."""


def assigned(labels: Labels) -> AssignedLabels | None:
    """`isinstance` would read `is_complete`, which may call the server."""
    return labels if hasattr(labels, "tally") else None  # type: ignore[return-value]


def finishing(labels: Labels) -> FinishedLabels | None:
    return labels if hasattr(labels, "unsure") else None  # type: ignore[return-value]
