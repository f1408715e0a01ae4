"""Recent events, in words. They come from the audit log, which outlasts a restart and has other commands' entries."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from flead_common.protocol import Outcome, Refusal
from flead_common.reading.phrases import counted
from flead_common.schema import spell_duration
from flead_server.events import Kind
from flead_server.folder import StudyFolder
from flead_server.live import Live
from flead_server.monitoring.standing import few_of

_TAIL = 2**18
_PLAIN = {
    Kind.CREATED: "The study was created.",
    Kind.RENEWED: "The server's certificate was issued.",
    Kind.PAUSED: "The study was paused.",
    Kind.RESUMED: "The study was resumed.",
    Kind.STARTED: "The server started.",
    Kind.STOPPED: "The server stopped.",
    Kind.FINISHED: "The study finished.",
}
_FOLDED = {
    Kind.INVITED: "Invited {}.",
    Kind.REVOKED: "Revoked {}.",
    Kind.LEAVE_REQUESTED: "{} asked to leave.",
    Kind.CONNECTED: "{} connected.",
    Kind.DISCONNECTED: "{} disconnected.",
}
"""A run of these is one line, or a crowd's arrival would push all else out of sight."""


@dataclass(frozen=True)
class Recent:
    time: float
    text: str
    is_problem: bool = False


@dataclass(frozen=True)
class _Entry:
    time: float
    wording: str
    annotator: str | None
    is_problem: bool


def _wording(kind: Kind, entry: dict[str, Any]) -> str:
    match kind:
        case Kind.ROUND_OPENED:
            return f"Round {entry['round']} is open for {counted(len(entry['members']), 'annotator')}."
        case Kind.ROUND_CLOSED if entry["round"]:
            updates = counted(len(entry["members"]), "update")
            return f"Round {entry['round']} closed after {spell_duration(entry['seconds'])}, with {updates}."
        case Kind.ROUND_CLOSED:
            return "The starting model is ready."
        case Kind.WITHDRAWN:
            return f"Withdrew {{}}. The study goes on from round {int(entry['round'])}."
        case Kind.REJECTED:
            return f"Dropped the answer of {{}}: {Outcome(entry['reason']).meaning}."
        case Kind.REFUSED:
            return f"Refused {{}}: {Refusal(entry['reason']).replace('_', ' ')}."
    return (_PLAIN | _FOLDED)[kind]


def _newest_first(audit: Path) -> Iterator[_Entry]:
    """Only the log's end is read, since a long study's log is large. Lines that cannot be worded are passed over."""
    lines: list[bytes] = []
    with suppress(FileNotFoundError), audit.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
        lines = file.readlines()
    for line in reversed(lines):
        try:
            entry = json.loads(line)
            kind, time = Kind(entry["event"]), datetime.fromisoformat(entry["time"]).timestamp()
            wording = _wording(kind, entry)
        except (ValueError, KeyError, TypeError):
            continue
        yield _Entry(time, wording, entry.get("annotator"), kind in (Kind.REJECTED, Kind.REFUSED))


def _folded(entries: Iterator[_Entry]) -> Iterator[Recent]:
    for wording, run in groupby(entries, key=lambda entry: entry.wording):
        alike = list(run)
        names = sorted({str(entry.annotator) for entry in alike})
        yield Recent(alike[0].time, wording.format(few_of(names)), alike[0].is_problem)


def recent_events(folder: StudyFolder, live: Live | None, most: int) -> list[Recent]:
    """Newest first."""
    warnings = [Recent(time, text, is_problem=True) for time, text in reversed(live.warnings if live else ())]
    logged = islice(_folded(_newest_first(folder.audit)), most)
    return sorted([*warnings, *logged], key=lambda event: -event.time)[:most]
