"""Recent events, in words. They come from the audit log, which outlasts a restart and has other commands' entries."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from flead_common.files import append_line
from flead_common.protocol.codes import Outcome, Refusal
from flead_common.study.schema import spell_duration
from flead_common.tables.phrases import counted
from flead_server.events import Event, Kind
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.live import Live
from flead_server.monitoring.saved import newest_first
from flead_server.storage.audit_log import VERSION
from flead_server.storage.folder import StudyFolder

_WORDINGS = {
    Kind.CREATED: "The study was created.",
    Kind.RENEWED: "The server's certificate was issued.",
    Kind.PAUSED: "The study was paused.",
    Kind.RESUMED: "The study was resumed.",
    Kind.STARTED: "The server started.",
    Kind.STOPPED: "The server stopped.",
    Kind.FINISHED: "The study finished.",
    Kind.INVITED: "Invited {}.",
    Kind.REVOKED: "Revoked {}.",
    Kind.LEAVE_REQUESTED: "{} asked to leave.",
    Kind.REGISTERED: "{} registered a key for secure sums.",
    Kind.CONNECTED: "{} connected.",
    Kind.DISCONNECTED: "{} disconnected.",
}
"""`{}` stands for the annotators. A run of like events is one line, so that a crowd's arrival hides nothing else."""


@dataclass(frozen=True)
class Recent:
    time: float
    text: str
    is_problem: bool = False


def warning_logger(audit: Path, on_failure: Callable[[Event], None]) -> Callable[[Event], None]:
    """A listener that puts warnings in the audit log, where they keep their place and outlast the server."""
    last = ""

    def log(event: Event) -> None:
        nonlocal last
        # Some warnings recur for as long as their cause lasts.
        if event.kind == Kind.WARNING and event.text != last:
            last = event.text
            try:
                append_line(audit, json.dumps({"version": VERSION, **event.as_json(), "text": event.text}))
            except OSError:
                on_failure(event)

    return log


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


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _holders(entry: dict[str, Any]) -> str:
    return _literal(few_of(entry["holders"]))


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
        case Kind.WARNING:
            return _literal(str(entry["text"]))
        case Kind.REJECTED:
            return Outcome(entry["reason"]).rejection(entry.get("answer", "answer"), "{}")
        case Kind.REFUSED:
            return f"Refused {{}}: {Refusal(entry['reason']).replace('_', ' ')}."
    return _WORDINGS[kind]


def _worded(audit: Path, *, one_visit: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each entry after its wording. One that has none is skipped, as is the revocation that begins a withdrawal."""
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
        if wording:
            yield wording, entry


def _logged(audit: Path, *, one_visit: bool) -> Iterator[Recent]:
    for wording, run in groupby(_worded(audit, one_visit=one_visit), key=itemgetter(0)):
        newest, *older = (entry for _, entry in run)
        names = sorted({str(entry.get("annotator")) for entry in (newest, *older)})
        is_problem = Event(newest["event"]).is_problem and newest.get("reason") != Outcome.DUPLICATE
        yield Recent(newest["time"], wording.format(few_of(names)), is_problem)


def recent_events(folder: StudyFolder, live: Live | None, most: int, *, one_visit: bool = False) -> list[Recent]:
    """The `most` newest events, newest first, with any warnings that the running server, `live`, could not log."""
    warnings = [Recent(time, text, is_problem=True) for time, text in reversed(live.warnings if live else ())]
    logged = islice(_logged(folder.audit, one_visit=one_visit), most)
    return sorted([*warnings, *logged], key=lambda event: -event.time)[:most]
