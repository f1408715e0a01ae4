"""What only a running server knows of its study. The round loop and the connections write it; anything may read it."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from flead_common.protocol.codes import State
from flead_server.events import Event, Events, Kind

_WARNINGS_KEPT = 10


@dataclass(frozen=True)
class Scoring:
    """The scoring of the final model, while the server waits for it."""

    awaited: tuple[str, ...]
    until: float | None
    """When the study finishes even if those in `awaited` have not answered."""


class ServerState:
    def __init__(self, events: Events) -> None:
        self.position = (State.STARTING, 0)
        """The state and the last completed round, which change together."""
        self.connections: Counter[str] = Counter()
        self.last_heard: dict[str, int] = {}
        self.scoring: Scoring | None = None
        self.warnings: tuple[tuple[float, str], ...] = ()
        """The latest warnings that the audit log could not take, as on a full disk, each with its time."""
        self.stay = False
        self.unfetched: tuple[str, ...] = ()
        self.is_refused = False
        """Whether the key holders have refused the open sum's uploads as they are now."""
        self.is_listening = False
        self._events = events
        events.listen(self._notice)

    def _notice(self, event: Event) -> None:
        if event.kind in (Kind.STARTED, Kind.STOPPED):
            self.is_listening = event.kind == Kind.STARTED

    @property
    def online(self) -> frozenset[str]:
        return frozenset(self.connections.copy())

    def enter(self, state: State, completed: int, text: str = "") -> None:
        """Note the state and the last `completed` round. A change is reported, with `text`."""
        if (state, completed) != self.position:
            self.position = (state, completed)
            self._events.emit(Kind.STATE, text, state=state.value, round=completed)

    def keep_warning(self, warning: Event) -> None:
        self.warnings = (*self.warnings, (warning.time, warning.text))[-_WARNINGS_KEPT:]

    def may_exit(self, stay: bool, unfetched: Iterable[str]) -> bool:
        """Note what keeps a finished study's server up: --stay, and the annotators who are yet to fetch the model."""
        self.stay, self.unfetched = stay, tuple(sorted(unfetched))
        return not (self.stay or self.unfetched)

    def heard(self, name: str) -> None:
        """Note that a frame has just come from this client."""
        self.last_heard[name] = int(time.time())
