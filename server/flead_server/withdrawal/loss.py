"""What must go so that a study is as if one annotator had never joined it. Nothing here changes a file."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from flead_common.averaging.optimizer import MODEL
from flead_common.protocol.codes import Outcome, group_id, sum_group
from flead_common.study.settings import Settings
from flead_server.coordination.policy import RoundPolicy
from flead_server.events import Kind
from flead_server.membership.ledger import Deletion
from flead_server.membership.roster import Roster
from flead_server.membership.sampling import Absences, Sampling
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.opened_sums import read_sums
from flead_server.storage.spool import Spool
from flead_server.storage.stored import Damaged


@dataclass
class RoundAttendance:
    pool: set[str]
    """The annotators who were invited to the study when the round opened."""
    asked: set[str] = field(default_factory=set)
    """The annotators who were asked in any run of the round."""
    missed: set[str] = field(default_factory=set)
    """The annotators who gave no update when they were last asked in this round."""
    averaged: set[str] = field(default_factory=set)
    """The annotators whose updates were averaged in the round's last run."""


class Attendance:
    """Who could have been in each round, and who was, as read from the audit log.

    A withdrawn annotator counts as never invited.
    """

    def __init__(self, entries: Iterable[Mapping[str, Any]], everyone: Iterable[str]) -> None:
        self.rounds: dict[int, RoundAttendance] = {}
        self.never_connected: dict[int, set[str]] = {}
        """For each round with a final evaluation, the annotators who had never connected by its end."""
        self.never_invited: dict[int, set[str]] = {}
        """For each round with a final evaluation, the annotators who had not been invited by its end."""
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
                self.never_connected[entry["round"]] = self._everyone - self._ever_connected
                self.never_invited[entry["round"]] = self._everyone - self._ever_invited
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


class Influence:
    """Works out which rounds, scores and spooled answers depend on one annotator."""

    def __init__(self, folder: StudyFolder, settings: Settings, name: str) -> None:
        self._folder, self._settings, self._name = folder, settings, name
        self._store, self._spool = Checkpoints(folder.checkpoints), Spool(folder.spool)
        self._everyone = Roster(folder.roster).with_signups()
        self._attendance = Attendance(AuditLog(folder.audit).entries(), self._everyone)
        self._stored = self._store.rounds()
        self._completed = max(self._stored, default=0)
        self.records: dict[int, Record] = {}
        """The checkpoint records that can be read, by round, oldest first."""
        for number in self._stored:
            with suppress(Damaged):
                self.records[number] = self._store.record(number)
        self._first_rounds = self.records[max(self.records)].first_rounds if self.records else {}

    @property
    def unlogged(self) -> list[int]:
        """Completed rounds of which the audit log does not say who was asked."""
        return [number for number in range(1, self._completed + 1) if number not in self._attendance.rounds]

    def _shaped_rounds(self) -> Iterator[int]:
        """The rounds that the annotator influenced.

        They did so by an update, by taking someone's place in a sample, or by making up the number that opened the
        round.
        """
        name = self._name
        if name in self._first_rounds:
            yield self._first_rounds[name]
        for number, this in () if self._settings.one_visit else self._attendance.rounds.items():
            has_displaced = name in this.asked and bool(this.pool - this.asked)
            was_needed = name in this.pool and len(this.pool) <= self._settings.min_annotators
            if name in this.averaged or has_displaced or was_needed:
                yield number
        if self._settings.sample:
            yield from self.unlogged

    def _back_to(self) -> int:
        first = min(self._shaped_rounds(), default=self._completed + 1)
        for number, record in reversed(self.records.items()):
            # This record's best round may have been pruned for a later, better one. Export would then lack it.
            exported = record.rounds_to_keep(0, self._settings.averaged_rounds) - {0}
            has_its_best = first > self._completed or exported <= self.records.keys()
            if number < first and has_its_best:
                return number
        return 0

    def _may_have_scored(self, number: int) -> bool:
        """Whether the annotator may be in a round's final evaluation. It stores only a sum, so this is not certain."""
        ruled_out = self._attendance.never_invited if self._settings.sample else self._attendance.never_connected
        return self._name not in ruled_out.get(number, ()) and not self._everyone[self._name].is_helper

    def _answers(self, kept: Record | None) -> list[str]:
        """The spool files to delete: all but the others' updates to the round after `kept`, if that round is open."""
        if self._settings.one_visit:
            return self._own_uploads()
        if kept is None:
            return sorted(path.name for path in self._spool.path.glob("*"))
        group = group_id(kept.round + 1, kept.hashes[MODEL], False)
        others = {str(each.node) for each in self._everyone.values() if each.is_invited and each.name != self._name}
        opened = self._spool.open_round(group)
        # A plain round that they were in opens anew, as it would have without them. A secure round is kept, since
        # masked uploads are valid only for their own round.
        stands = opened is not None and (self._name not in opened.members or self._settings.privacy == "secure")

        def is_spared(key: str) -> bool:
            return stands if key in ("round", "close") else key.startswith(group) and key.rpartition("-")[2] in others

        return sorted(path.name for path in self._spool.path.glob("*") if not is_spared(path.stem))

    def _own_uploads(self) -> list[str]:
        """The spool files to delete in a one-visit study: only the annotator's own, as uploads depend on no model.

        An upload that the key holders may have opened stays for now, and is subtracted from its sum afterwards.
        """
        opened, own = self._spool.open_round(sum_group(len(read_sums(self._folder)) + 1)), self._everyone[self._name]
        if opened and self._name in opened.listed:
            return []
        return sorted(path.name for path in self._spool.path.glob(f"*-{own.node}.*"))

    def loss(self) -> Deletion:
        back_to = self._back_to()
        kept = {number: record for number, record in self.records.items() if number <= back_to}
        # A record that cannot be read cannot show that the annotator is not in it.
        doomed = [self._store.folder(number) for number in self._stored if number not in kept]
        doomed += self._store.set_aside()
        finished = {number for number, record in kept.items() if record.finished}
        if self._settings.privacy == "secure" and kept:
            # Later records carry a final evaluation's score, even after its own record is pruned.
            finished |= self._attendance.never_connected.keys() & kept[max(kept)].scores.keys()
        scored = [] if self._settings.one_visit else sorted(filter(self._may_have_scored, finished))
        answers = self._answers(kept.get(self._completed))
        return Deletion(self._completed, back_to, [path.name for path in doomed], scored, answers, self._sums(back_to))

    def _sums(self, back_to: int) -> int | None:
        """How many one-visit sums hold the annotator's answers, or None if the study is to be retrained instead.

        A one-visit model from an earlier version has no sums, so it is made anew as rounds are.
        """
        deleted = (record for number, record in self.records.items() if number > back_to)
        if not self._settings.one_visit or not all(record.answers for record in deleted):
            return None
        sums = read_sums(self._folder)
        opening = self._spool.open_round(sum_group(len(sums) + 1))
        return sum(self._name in each.senders for each in sums) + bool(opening and self._name in opening.listed)

    def _always_asked(self) -> set[str]:
        """The annotators to ask in every rerun round: all who have sent an update, unless reruns are exact repeats.

        A study with texts may run fewer rounds than before, so the one that a latecomer was in may never come.
        """
        if not RoundPolicy(self._settings).takes_newcomers:
            return set()
        sent = {key.rpartition("-")[2] for key, outcome in self._spool.outcomes().items() if outcome == Outcome.UPDATE}
        return {name for name, each in self._everyone.items() if name in self._first_rounds or str(each.node) in sent}

    def sampling(self) -> Sampling:
        others = frozenset(self._everyone) - {self._name} - self._always_asked()
        repeats = {
            number: Absences(others - this.pool - this.missed, others & this.missed)
            for number, this in self._attendance.rounds.items()
        }
        for number in self.unlogged:
            late = {name for name in others if self._first_rounds.get(name, self._completed + 1) > number}
            # Under sampling, a late first round does not show a late invitation.
            repeats[number] = Absences(frozenset(() if self._settings.sample else late))
        return Sampling(dict(sorted(repeats.items())))

    def revoked_contributors(self, back_to: int) -> list[str]:
        """Revoked annotators whose updates are in the deleted rounds. They cannot train those again."""
        lost = [this for number, this in self._attendance.rounds.items() if back_to < number <= self._completed]
        names = {name for this in lost for name in this.averaged} - {self._name}
        return sorted(name for name in names if name in self._everyone and not self._everyone[name].is_invited)
