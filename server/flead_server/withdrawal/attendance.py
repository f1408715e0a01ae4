"""Who could have been in each round and who was, from the audit log. A withdrawn annotator counts as never invited."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from flead_server.events import Kind


@dataclass
class RoundAttendance:
    pool: set[str]
    """Those who were invited when it opened."""
    asked: set[str] = field(default_factory=set)
    """In any run of it."""
    missed: set[str] = field(default_factory=set)
    """They gave no update when they were last asked."""
    averaged: set[str] = field(default_factory=set)
    """In its last run."""


class Attendance:
    def __init__(self, entries: Iterable[Mapping[str, Any]], everyone: Iterable[str]) -> None:
        self.rounds: dict[int, RoundAttendance] = {}
        self.strangers: dict[int, set[str]] = {}
        """By round with a last exchange: those who had never connected by its end."""
        self.outsiders: dict[int, set[str]] = {}
        """Likewise: those who had never been invited."""
        log, self._everyone = list(entries), set(everyone)
        # Whoever has no invitation in the log was invited before it begins.
        self._invited = self._everyone - {each.get("annotator") for each in log if each.get("event") == Kind.INVITED}
        self._ever_invited, self._ever_connected = set(self._invited), set(self._invited)
        self._reached = 0
        self._open: set[str] | None = None
        for entry in log:
            with suppress(KeyError, TypeError):
                self._follow(entry)

    def _follow(self, entry: Mapping[str, Any]) -> None:
        match entry["event"]:
            case Kind.INVITED if entry["annotator"] not in self._invited and not entry.get("is_helper"):
                self._invite(entry["annotator"])
            case Kind.REVOKED:
                self._invited.discard(entry["annotator"])
            case Kind.CONNECTED:
                self._ever_connected.add(entry["annotator"])
            case Kind.ROUND_OPENED:
                self._opened(entry["round"], set(entry["members"]))
                self.rounds[entry["round"]].pool.update(entry.get("joined", ()))
            case Kind.ROUND_CLOSED if entry["round"] in self.rounds:
                this, members = self.rounds[entry["round"]], set(entry["members"])
                this.missed = (this.missed | (self._open or set())) - members
                this.averaged, self._open = members, None
            case Kind.FINISHED:
                self.strangers[entry["round"]] = self._everyone - self._ever_connected
                self.outsiders[entry["round"]] = self._everyone - self._ever_invited
            case Kind.WITHDRAWN:
                self._forget(entry["annotator"])
                self._reached, self._open = entry["round"], None

    def _invite(self, name: str) -> None:
        self._invited.add(name)
        self._ever_invited.add(name)
        # After a withdrawal, a newcomer is in time for the rounds that have yet to run again.
        for number, this in self.rounds.items():
            if number > self._reached:
                this.pool.add(name)

    def _opened(self, number: int, members: set[str]) -> None:
        this = self.rounds.setdefault(number, RoundAttendance(set(self._invited)))
        is_topped_up = number == self._reached and self._open is not None
        if not is_topped_up:
            # An invitation is logged just after it takes effect, and a round may open in between.
            this.pool |= members
        this.asked |= members
        self._reached, self._open = number, members

    def _forget(self, name: str) -> None:
        for names in (self._invited, self._ever_invited, self._ever_connected):
            names.discard(name)
        for this in self.rounds.values():
            for names in (this.pool, this.asked, this.missed, this.averaged):
                names.discard(name)
