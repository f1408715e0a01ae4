"""What happens in a study, as values. The terminal, the audit log and monitoring each render them.

No event holds one annotator's scores or counts.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any


class Kind(StrEnum):
    """With the facts that each kind carries."""

    CREATED = "created"  # study
    INVITED = "invited"  # annotator, certificate, expires
    REVOKED = "revoked"  # annotator
    LEAVE_REQUESTED = "leave_requested"  # annotator
    WITHDRAWN = "withdrawn"  # annotator, withdrawal (its number), round (the last that stands)
    RENEWED = "renewed"  # certificate, expires
    PAUSED = "paused"
    RESUMED = "resumed"
    CUT_SHORT = "cut_short"  # round, is_final
    STARTED = "started"  # address, bind
    LINKS_SERVED = "links_served"  # bind
    CONSENTED = "consented"  # annotator, study_form (the study's own form's version), and a kit's node or a link's form
    SIGNUP_OPENED = "signup_opened"  # cap
    STOPPED = "stopped"
    CONNECTED = "connected"  # annotator, peer
    DISCONNECTED = "disconnected"  # annotator
    REGISTERED = "registered"  # annotator
    HOLDERS_CHOSEN = "holders_chosen"  # round, holders
    REFUSED = "refused"  # annotator, peer, reason (a Refusal)
    STATE = "state"  # state, round
    ROUND_OPENED = "round_opened"  # round, members, and perhaps joined
    READING = "reading"
    WAITING = "waiting"  # round, awaited, updates, quorum
    SENT = "sent"  # bytes
    RECEIVED = "received"  # bytes
    ANSWERED = "answered"  # annotator, outcome, seconds (since this connection fetched the model, or None)
    REJECTED = "rejected"  # annotator, reason (an Outcome), answer (what it was)
    ROUND_CLOSED = "round_closed"  # round, members, checkpoint, seconds
    SCORED = "scored"  # round, cross_entropy, accuracy, labels
    FINISHED = "finished"  # round
    WARNING = "warning"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Event:
    kind: Kind
    text: str = ""
    """A sentence for people. Empty for an event that only machines want."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    time: float = field(default_factory=time.time)

    @property
    def is_problem(self) -> bool:
        return self.kind in (Kind.WARNING, Kind.REFUSED, Kind.REJECTED)

    def as_json(self) -> dict[str, Any]:
        return {"time": timestamp(self.time), "event": self.kind.value, **self.facts}


class Events:
    """Listeners are called on the thread where the event happens, so they must be quick and safe across threads."""

    def __init__(self, *listeners: Callable[[Event], None]) -> None:
        self._listeners = list(listeners)

    def listen(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)

    def emit(self, kind: Kind, text: str = "", **facts: Any) -> None:
        """Pass an event to every listener. `text` is for people, and `facts` are those that `Kind` lists."""
        event = Event(kind, text, facts)
        for listener in self._listeners:
            listener(event)

    def warn(self, text: str) -> None:
        self.emit(Kind.WARNING, text)
