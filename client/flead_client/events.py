"""What a client tells its annotator, as values that the terminal and the page each render. None leaves the machine."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class Said:
    """A sentence or two on what has happened."""

    text: str


class Problem(Said):
    """Something is amiss, and the client goes on."""


class Connected(Said):
    """The server has accepted the connection."""


class Offline(Problem):
    """The server cannot be reached, and the client keeps trying."""


class Working(Said):
    """Training or scoring has begun, so the last `NextStep` no longer holds."""


class Delivered(Said):
    """The server has an update or scores."""


@dataclass(frozen=True)
class KeyHolders(Said):
    """Who holds the keys to this annotator's uploads. It comes before anything is sealed to them."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Progress(Said):
    """A task is `done` steps into its `total`. `text` names the task."""

    done: int
    total: int


class Need(StrEnum):
    """What the study needs of an annotator next."""

    LABELS = "labels"
    PRESENCE = "presence"
    """To stay connected."""
    RETURN = "return"
    """To connect again later."""
    CHECK = "check"
    """Most likely nothing, but a last look later would make sure."""
    NOTHING = "nothing"
    """Their part is done, though the study goes on."""
    ENDED = "ended"


@dataclass(frozen=True)
class NextStep(Said):
    """What the study needs of the annotator next. It comes whenever that changes, and at the end of every run."""

    need: Need
    due: float | None = None
    """The time that the text names, if it names one."""


Listener = Callable[[Said], None]
"""Is called on any thread."""
