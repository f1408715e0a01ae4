"""Recent events, in words. They come from the audit log, which outlasts a restart and has other commands' entries."""

import json
import mmap
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from flead_common.protocol.codes import Outcome, Refusal
from flead_common.study.schema import spell_duration
from flead_common.tables.phrases import counted
from flead_server.events import Kind
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.live import Live
from flead_server.storage.folder import StudyFolder

_NEAR_THE_END = 2**18


def newest_first(audit: Path, *kinds: Kind) -> Iterator[dict[str, Any]]:
    """The audit log, read from its end, since a long study's log is large.

    The entries of these kinds, or else all those near the end. Their `time` is in seconds since 1970.
    """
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
    Kind.REGISTERED: "{} registered a key for secure sums.",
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


def _wording_in_visit(kind: Kind, entry: dict[str, Any]) -> str:
    """A round is always open there, so its opening is no news."""
    match kind:
        case Kind.ROUND_OPENED:
            return ""
        case Kind.ROUND_CLOSED if entry["round"]:
            return f"The model was fitted to the answers of {counted(len(entry['members']), 'annotator')}."
        case Kind.WITHDRAWN:
            return "Withdrew {}."
        case Kind.HOLDERS_CHOSEN:
            return f"The keys are held by {_holders(entry)}."
        case Kind.CUT_SHORT:
            return "'flead close' told the study to stop waiting for annotators."
    return _wording(kind, entry)


def _holders(entry: dict[str, Any]) -> str:
    return few_of(entry["holders"]).replace("{", "{{").replace("}", "}}")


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
        case Kind.HOLDERS_CHOSEN:
            return f"The keys to round {entry['round']} are held by {_holders(entry)}."
        case Kind.INVITED if entry.get("is_helper"):
            return "Invited {} as a helper."
        case Kind.CUT_SHORT:
            what = "the final scoring" if entry.get("is_final") else f"round {entry['round']}"
            return f"'flead close' told {what} to stop waiting for annotators."
        case Kind.REJECTED:
            return Outcome(entry["reason"]).rejection(entry.get("answer", "answer"), "{}")
        case Kind.REFUSED:
            return f"Refused {{}}: {Refusal(entry['reason']).replace('_', ' ')}."
    return (_PLAIN | _FOLDED)[kind]


def _worded(audit: Path, *, one_visit: bool) -> Iterator[_Entry]:
    """Entries that cannot be worded are passed over, and so is the revocation with which a withdrawal begins."""
    withdrawn = set()
    for entry in newest_first(audit):
        if entry["event"] == Kind.WITHDRAWN:
            withdrawn.add(str(entry.get("annotator")))
        elif entry["event"] == Kind.REVOKED and (name := str(entry.get("annotator"))) in withdrawn:
            withdrawn.remove(name)
            continue
        try:
            wording = (_wording_in_visit if one_visit else _wording)(entry["event"], entry)
        except (ValueError, KeyError, TypeError):
            continue
        is_problem = entry["event"] in (Kind.REJECTED, Kind.REFUSED) and entry["reason"] != Outcome.DUPLICATE
        if wording:
            yield _Entry(entry["time"], wording, entry.get("annotator"), is_problem)


def _folded(entries: Iterator[_Entry]) -> Iterator[Recent]:
    for wording, run in groupby(entries, key=lambda entry: entry.wording):
        alike = list(run)
        names = sorted({str(entry.annotator) for entry in alike})
        yield Recent(alike[0].time, wording.format(few_of(names)), alike[0].is_problem)


def recent_events(folder: StudyFolder, live: Live | None, most: int, *, one_visit: bool = False) -> list[Recent]:
    """Newest first."""
    warnings = [Recent(time, text, is_problem=True) for time, text in reversed(live.warnings if live else ())]
    logged = islice(_folded(_worded(folder.audit, one_visit=one_visit)), most)
    return sorted([*warnings, *logged], key=lambda event: -event.time)[:most]
