"""Recent events, in words. They come from the audit log, which outlasts a restart and has other commands' entries."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from flead_common.files import append_line
from flead_common.protocol.codes import Outcome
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
    Kind.INVITED: "Invited {who}{role}.",
    Kind.REVOKED: "Revoked {who}.",
    Kind.LEAVE_REQUESTED: "{who} asked to leave.",
    Kind.WITHDRAWN: "Withdrew {who}. The study goes on from round {round}.",
    Kind.REGISTERED: "{who} registered a key for secure sums.",
    Kind.CONNECTED: "{who} connected.",
    Kind.DISCONNECTED: "{who} disconnected.",
    Kind.REFUSED: "Refused {who}: {reason}.",
    Kind.ROUND_OPENED: "Round {round} is open for {annotators}.",
    Kind.HOLDERS_CHOSEN: "The keys to round {round} are held by {holders}.",
    Kind.CUT_SHORT: "'flead close' told {step} to stop waiting for annotators.",
    Kind.ROUND_CLOSED: "Round {round} closed after {duration}, with {updates}.",
    Kind.WARNING: "{text}",
}
_IN_ONE_VISIT = _WORDINGS | {
    Kind.WITHDRAWN: "Withdrew {who}.",
    # A round is always open there, so its opening is no news.
    Kind.ROUND_OPENED: "",
    Kind.HOLDERS_CHOSEN: "The keys are held by {holders}.",
    Kind.CUT_SHORT: "'flead close' told the study to stop waiting for annotators.",
    Kind.ROUND_CLOSED: "The model was fitted to the answers of {annotators}.",
}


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


def _sentence(entry: dict[str, Any], who: str, wordings: dict[Kind, str]) -> str:
    """The audit log's `entry` in words, as if it were about `who`. Empty if it has none, or lacks a fact."""
    with suppress(ValueError, KeyError, TypeError):
        if entry["event"] == Kind.REJECTED:
            return Outcome(entry["reason"]).rejection(entry.get("answer", "answer"), who)
        if entry["event"] == Kind.ROUND_CLOSED and not entry["round"]:
            return "The starting model is ready."
        phrases = {
            "who": who,
            "role": " as a helper" if entry.get("is_helper") else "",
            "reason": entry.get("reason", "").replace("_", " "),
            "annotators": counted(len(entry.get("members", ())), "annotator"),
            "updates": counted(len(entry.get("members", ())), "update"),
            "holders": few_of(entry.get("holders", ())),
            "step": "the final scoring" if entry.get("is_final") else f"round {entry.get('round')}",
            "duration": spell_duration(entry.get("seconds", 0)),
        }
        return wordings[entry["event"]].format_map(entry | phrases)
    return ""


def _logged(audit: Path, wordings: dict[Kind, str]) -> Iterator[Recent]:
    """A run of like events is one line, so that a crowd's arrival hides nothing else."""
    worded = ((_sentence(entry, "", wordings), entry) for entry in newest_first(audit))
    for _, run in groupby(filter(itemgetter(0), worded), key=itemgetter(0)):
        newest, *older = (entry for _, entry in run)
        who = few_of(sorted({str(entry.get("annotator")) for entry in (newest, *older)}))
        is_problem = Event(newest["event"]).is_problem and newest.get("reason") != Outcome.DUPLICATE
        yield Recent(newest["time"], _sentence(newest, who, wordings), is_problem)


def recent_events(folder: StudyFolder, live: Live | None, most: int, *, one_visit: bool = False) -> list[Recent]:
    """The `most` newest events, newest first, with any warnings that the running server, `live`, could not log."""
    warnings = [Recent(time, text, is_problem=True) for time, text in reversed(live.warnings if live else ())]
    logged = islice(_logged(folder.audit, _IN_ONE_VISIT if one_visit else _WORDINGS), most)
    return sorted([*warnings, *logged], key=lambda event: -event.time)[:most]
