"""What a client needs of an annotator's labels, whether they come from a file or from the page."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flead_common.items.annotations import Example, Texts


class Labels(ABC):
    """An annotator's labels. The defaults suit a plain list of examples."""

    is_assigned = False
    """Whether the items come from the study's server."""
    finishings = 0
    """How often the annotator has pressed "finished" in the page since this client started."""

    @abstractmethod
    def examples(self) -> Sequence[Example]:
        """The labelled items, as they are now."""

    @property
    def is_complete(self) -> bool:
        """Whether the annotator has finished labelling."""
        return True

    def unsure(self) -> Sequence[Texts]:
        """The items that were answered with "unsure"."""
        return ()

    def tally(self, ballot_id: str) -> NDArray[np.int64] | None:
        """The votes on the open sample that `ballot_id` names. None if there are none, or too many are blank."""
        return None

    def remember_in(self, folder: Path) -> None:  # noqa: B027
        """Called with the state folder once it is locked, for labels that keep something between runs."""
