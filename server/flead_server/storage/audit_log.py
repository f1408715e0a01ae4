"""The audit log: one JSON object a line, only ever appended to."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from flead_common.files import append_line
from flead_server.events import Event, Kind

VERSION = 1
_UNRECORDED = {
    Kind.STATE,
    Kind.READING,
    Kind.WAITING,
    Kind.SENT,
    Kind.RECEIVED,
    Kind.ANSWERED,
    Kind.SCORED,
    Kind.WARNING,
}


class AuditLog:
    def __init__(self, path: Path) -> None:
        self._path = path

    def record(self, event: Event) -> None:
        if event.kind not in _UNRECORDED:
            append_line(self._path, json.dumps({"version": VERSION, **event.as_json()}))

    def note(self, kind: Kind, **facts: Any) -> None:
        self.record(Event(kind, facts=facts))

    def entries(self) -> Iterator[dict[str, Any]]:
        """Oldest first."""
        return json_lines(self._path)


def json_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The objects in a file of JSON lines, if it exists. A line that a crash cut short is passed over."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                if isinstance(entry := json.loads(line), dict):
                    yield entry
