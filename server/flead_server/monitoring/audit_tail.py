"""The audit log, read from its end, since a long study's log is large."""

import json
import mmap
from collections.abc import Iterator, Set
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from flead_server.events import Kind

_NEAR_THE_END = 2**18


def newest_first(audit: Path, *kinds: Kind) -> Iterator[dict[str, Any]]:
    """The entries of these kinds, or else all those near the end. Their `time` is in seconds since 1970."""
    marks = [f'"event": "{kind}"'.encode() for kind in kinds]
    for line in _lines_backwards(audit, None if kinds else _NEAR_THE_END):
        if not marks or any(mark in line for mark in marks):
            try:
                entry = json.loads(line)
                entry |= {"event": Kind(entry["event"]), "time": datetime.fromisoformat(entry["time"]).timestamp()}
            except (ValueError, KeyError, TypeError):
                continue
            yield entry


def _lines_backwards(path: Path, most_bytes: int | None) -> Iterator[bytes]:
    # An empty file cannot be mapped, which is a ValueError.
    with (
        suppress(FileNotFoundError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log,
    ):
        end = len(log)
        while end > max(0, len(log) - (most_bytes or len(log))):
            start = log.rfind(b"\n", 0, end - 1) + 1
            yield log[start:end]
            end = start


def logged_round(audit: Path) -> int:
    """The last round that was completed and that no withdrawal has undone."""
    rounds = (entry.get("round") for entry in newest_first(audit, Kind.ROUND_CLOSED, Kind.WITHDRAWN))
    return next((number for number in rounds if isinstance(number, int)), 0)


def members_by_round(audit: Path, kind: Kind, without: Set[str] = frozenset()) -> dict[int, int]:
    """How many annotators each round was opened for, or closed with. Of a round that ran again, the last run counts."""
    sizes: dict[int, int] = {}
    for entry in newest_first(audit, kind):
        with suppress(KeyError, TypeError):
            sizes.setdefault(entry["round"], len(set(entry["members"]) - without))
    return sizes


def last_connected(audit: Path) -> dict[str, float]:
    """When each annotator's connection last began or ended, as far as the log's end tells."""
    times: dict[str, float] = {}
    for entry in newest_first(audit):
        if entry["event"] in (Kind.CONNECTED, Kind.DISCONNECTED):
            times.setdefault(str(entry.get("annotator")), entry["time"])
    return times
