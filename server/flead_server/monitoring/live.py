"""`live.json`: the running server's `ServerState`, written out so that other processes can read the study's status."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace

from flead_common.locks import is_held
from flead_common.protocol.codes import State
from flead_server.server_state import Scoring, ServerState
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder

_EVERY = 0.2
_LAST_HEARD_EVERY = 5.0
"""In a crowd someone is always being heard, and each write waits for the disk."""


def is_running(folder: StudyFolder) -> bool:
    """The lock tells, since a killed server leaves its files behind."""
    try:
        return folder.server_lock.exists() and is_held(folder.server_lock)
    except OSError:
        return False


@dataclass(frozen=True)
class Live:
    state: State
    online: tuple[str, ...] = ()
    monitor: str | None = None
    """The URL of the live page."""
    warnings: tuple[tuple[float, str], ...] = ()
    """The latest, each with its time."""
    last_heard: Mapping[str, int] = field(default_factory=dict)
    scoring: Scoring | None = None

    @classmethod
    def of(cls, server_state: ServerState, monitor: str) -> "Live":
        state, online = server_state.position[0], tuple(sorted(server_state.online))
        scoring = server_state.scoring if state == State.SCORING else None
        return cls(state, online, monitor, server_state.warnings, server_state.last_heard.copy(), scoring)

    @classmethod
    def read(cls, folder: StudyFolder) -> "Live | None":
        """None if no server is running."""
        if not is_running(folder):
            return None
        try:
            return stored.read(folder.live, cls)
        except stored.Damaged:
            return cls(State.STARTING)


@contextmanager
def published(folder: StudyFolder, server_state: ServerState, monitor: str) -> Iterator[None]:
    stop = threading.Event()

    def publish() -> None:
        written, due = None, 0.0
        while not stop.wait(_EVERY):
            live = Live.of(server_state, monitor)
            is_news = written is None or replace(live, last_heard=written.last_heard) != written
            if server_state.is_listening and (is_news or (live != written and time.monotonic() > due)):
                with suppress(OSError):
                    stored.store(folder.live, asdict(live))
                    written, due = live, time.monotonic() + _LAST_HEARD_EVERY

    folder.live.unlink(missing_ok=True)
    thread = threading.Thread(target=publish, name="live", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        folder.live.unlink(missing_ok=True)
