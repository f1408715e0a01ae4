"""What a running server writes out, so that other processes can read the study's status.

`live.json` has its `ServerState`, and `live.yaml` is study.yaml as it loaded it.
"""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.locks import is_held
from flead_common.protocol.codes import State
from flead_common.study.settings import Settings
from flead_server.server_state import Scoring, ServerState
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder
from flead_server.storage.study_file import read_study_yaml

_EVERY = 0.2
_LAST_HEARD_EVERY = 5.0
"""In a crowd someone is always being heard, and each write waits for the disk."""


def is_running(folder: StudyFolder) -> bool:
    """The lock tells, since a killed server leaves its files behind."""
    try:
        return folder.server_lock.exists() and is_held(folder.server_lock)
    except OSError:
        return False


def _loaded(folder: StudyFolder) -> Path:
    return folder.live.with_suffix(".yaml")


def settings_in_force(folder: StudyFolder, written: Settings) -> Settings:
    """What the study goes by, where study.yaml has `written`. A running server follows only a few kinds of edit."""
    with suppress(UserError, OSError):
        if is_running(folder):
            return stored.cached(_loaded(folder), read_study_yaml).following(written)
    return written


@dataclass(frozen=True)
class Live:
    state: State
    online: tuple[str, ...] = ()
    monitor: str | None = None
    """The URL of the live page."""
    warnings: tuple[tuple[float, str], ...] = ()
    """Those that the audit log could not take, each with its time."""
    last_heard: Mapping[str, int] = field(default_factory=dict)
    scoring: Scoring | None = None
    stay: bool = False
    unfetched: tuple[str, ...] = ()
    is_refused: bool = False

    @classmethod
    def of(cls, server_state: ServerState, monitor: str) -> "Live":
        state, online = server_state.position[0], tuple(sorted(server_state.online))
        scoring = server_state.scoring if state == State.SCORING else None
        return cls(
            state,
            online,
            monitor,
            server_state.warnings,
            server_state.last_heard.copy(),
            scoring,
            server_state.stay,
            server_state.unfetched,
            server_state.is_refused,
        )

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

    def clear() -> None:
        for path in (folder.live, _loaded(folder)):
            path.unlink(missing_ok=True)

    clear()
    with suppress(OSError):
        write_file(_loaded(folder), folder.study_yaml.read_bytes())
    thread = threading.Thread(target=publish, name="live", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        clear()
