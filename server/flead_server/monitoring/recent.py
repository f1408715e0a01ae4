"""Recent events, in words. They come from the audit log, which outlasts a restart and has other commands' entries."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from flead_common.protocol.codes import Outcome, Refusal
from flead_common.study.schema import spell_duration
from flead_common.tables.phrases import counted
from flead_server.events import Kind
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.live import Live
from flead_server.monitoring.saved import newest_first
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
        is_problem = newest["event"] in (Kind.REJECTED, Kind.REFUSED) and newest["reason"] != Outcome.DUPLICATE
        yield Recent(newest["time"], wording.format(few_of(names)), is_problem)


def recent_events(folder: StudyFolder, live: Live | None, most: int, *, one_visit: bool = False) -> list[Recent]:
    """The `most` newest events, newest first, with the warnings of the running server that `live` describes."""
    warnings = [Recent(time, text, is_problem=True) for time, text in reversed(live.warnings if live else ())]
    logged = islice(_logged(folder.audit, one_visit=one_visit), most)
    return sorted([*warnings, *logged], key=lambda event: -event.time)[:most]
