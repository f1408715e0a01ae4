"""The uploads that browsers have sent, as the round sees them.

A crowd's uploads stay outside the round until it is ready to close, so that each costs the coordinator nothing.
"""

import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, islice, takewhile
from operator import attrgetter

from flead_common.secure.masking import Words
from flead_common.study.settings import FEWEST_IN_A_SUM, MOST_IN_A_SUM, Settings
from flead_common.texts.calls import ProgressReport
from flead_common.texts.tally import Ballot
from flead_server.coordination.state import LinkDemand, Phase, RoundState
from flead_server.links.pool import TextPool
from flead_server.links.range_check import Values, checked
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.link_records import (
    FIRST_SIGNUP_NODE,
    LinkRecord,
    MaskedValues,
    Part,
    SealedBallot,
    SignupTerms,
    read_link_records,
)
from flead_server.storage.opened_sums import SumHistory
from flead_server.storage.spool import Holder
from flead_server.texts.assignments import PlanSummary, current_plan, last_dealt, plan_summary
from flead_server.texts.files import TextFiles, item_count, read_reports
from flead_server.texts.open_sample import wanted_ballot


@dataclass(frozen=True)
class Basis:
    """What decides which of a person's parts the next sum can have. If it changes, everyone is looked at again."""

    history: SumHistory
    holders: tuple[Holder, ...]
    roster: Mapping[str, RosterEntry] = field(repr=False)
    edition: int
    """That of the assignment plan, which follows the batches and the removed texts."""
    listed: Mapping[str, int] = field(repr=False)
    """The senders on the round's list, once it is fixed. Nothing takes them off it."""


class LinkSenders:
    """Everyone who labels from a link. The web threads and the coordinator's share it, and hold `lock` to use it."""

    def __init__(self, folder: StudyFolder, settings: Settings, *, may_write: bool = True) -> None:
        """`may_write` is False for `flead status`, which reads the folder while a server may be running."""
        self._may_write = may_write
        self.folder, self.settings, self.files = folder, settings, TextFiles(folder)
        self.lock, self.roster, self.pool = threading.RLock(), Roster(folder.roster), TextPool(0, 0)
        self.everyone = self.roster.everyone()
        """The roster as of the last poll or request. Looking at its file for each of a crowd would be slow."""
        self.basis: Basis | None = None
        """None until the coordinator has first asked for `demand`."""
        self.records: dict[int, LinkRecord] = {}
        """By node id."""
        self.signups: dict[str, int] = {}
        """Each sign-up's node id, by the hash of their token."""
        self._names: set[str] = set()
        """The names of the sign-ups, case-folded."""
        self._stale: dict[int, None] = {}
        """The nodes whose records the rest has yet to follow."""
        self._panel: dict[str, LinkRecord] = {}
        self._crowd: dict[str, LinkRecord] = {}
        """This and `_panel` have those who have parts for the next sum, each with those parts alone."""
        self._ballot: Ballot | None = None
        self._unsent: set[int] = set()
        self._next_node = FIRST_SIGNUP_NODE
        self.in_model: Mapping[str, int] = {}
        self.is_idle = False
        """Whether the study has a model, and waits for nobody."""
        for record in read_link_records(folder):
            self._hold(record)

    def _hold(self, record: LinkRecord) -> None:
        if record.is_signup and record.node not in self.records:
            self.signups[record.token], self._next_node = record.node, max(self._next_node, record.node + 1)
            self._names.add(record.name.casefold())
        self.records[record.node], self._stale[record.node] = record, None

    def put(self, record: LinkRecord) -> None:
        """Store a person's record. It is on disk when this returns."""
        record.write(self.folder)
        self._hold(record)

    @property
    def sealed_to(self) -> tuple[Holder, ...]:
        """The key holders of the uploads that wait for a sum. A crowd cannot send again, so they should stay."""
        with self.lock:
            if self.basis is None:
                stored = (part for each in self.records.values() for part in each.parts if part.words)
                return latest.holders if (latest := max(stored, key=attrgetter("time"), default=None)) else ()
            return self.basis.holders if self._panel or self._crowd else ()

    def entry_of(self, token: str) -> RosterEntry | None:
        """The roster's entry for the hash of a personal link's `token`. Each request asks, and so sees a revocation."""
        self.everyone = self.roster.everyone()
        return self.roster.by_token().get(token)

    def is_admitted(self, record: LinkRecord) -> bool:
        """Whether the person has not been revoked. The roster has a sign-up only once they have been."""
        entry = self.everyone.get(record.name)
        return record.is_signup if entry is None else entry.is_invited and entry.node == record.node

    def why_left_out(self, record: LinkRecord) -> str:
        """Why no further sum takes the person's uploads, or ""."""
        if record.has_left or not self.is_admitted(record):
            return "asked to leave" if record.has_left else "was revoked"
        if False in [part.is_in_range for part in record.parts]:
            return "sent values that no answers could give"
        return "failed the attention checks" * (record.passed_checks is False and self.settings.failed_checks == "drop")

    def _unsummed(self, record: LinkRecord, basis: Basis) -> tuple[Part, ...]:
        """The person's parts that follow on from the opened sums, and that the present key holders can open."""
        parts: list[Part] = []
        for part in record.parts:
            if part.waits_for(basis.holders) and (
                part.number == basis.history.next_upload(record.name, basis.holders).upload + len(parts)
            ):
                parts.append(part)
        return tuple(parts)

    def _countable(self, votes: SealedBallot | None, basis: Basis) -> SealedBallot | None:
        """The votes, if they are on the open sample that is being summed, and are neither lost nor garbage."""
        if not (votes and votes.waits_for(basis.holders)):
            return None
        # `flead status` does not work out the ballot, and only needs to know whose check is awaited.
        is_wanted = votes.id == self._ballot.id if self._ballot else not self._may_write
        # Votes that come once the list is fixed are too late for their check.
        is_sound = votes.is_in_range if basis.listed else votes.is_in_range is not False
        return votes if is_wanted and is_sound else None

    def _pruned(self, record: LinkRecord, basis: Basis) -> LinkRecord:
        """Delete the masked values that a sum has, or that no sum will take, and return what is left."""
        history, name, kept = basis.history, record.name, record
        is_gone = (record.has_left or not self.is_admitted(record)) and basis.listed.get(name) != record.node
        if spent := [
            part
            for part in record.parts
            if part.words
            and (is_gone or any(each.was_opened_by(part.holders) for each in history.with_part(name, part.number)))
        ]:
            kept = record.without_words(spent)
        elif record.ballot and self._ballot and record.ballot.id != self._ballot.id:
            # Votes that came too late for an earlier sample make room for those on the newest.
            kept = replace(record, ballot=None)
        if kept is not record:
            self.put(kept)
        return kept

    def _follow(self, record: LinkRecord, basis: Basis) -> None:
        """Work out what one person adds to the next sum, and to the texts' votes."""
        record = self._pruned(record, basis) if self._may_write else record
        name, node, usable, why = record.name, record.node, self._unsummed(record, basis), self.why_left_out(record)
        if basis.listed:
            usable = tuple(takewhile(lambda part: basis.listed.get(name) == node and part.is_in_range, usable))
        elif why:
            usable = ()
        pending = self._crowd if record.is_signup else self._panel
        if usable:
            kept = usable, self._countable(record.ballot, basis)
            pending[name] = (
                record if kept == (record.parts, record.ballot) else replace(record, parts=usable, ballot=kept[1])
            )
        elif name in pending and pending[name].node == node:
            del pending[name]
        if record.is_signup:
            # The server does not learn which items have answers, and takes them to be the first.
            votes = basis.history.answers.get(name, 0) + sum([part.answers for part in usable])
            self.pool.count(node, record.items, record.items[:votes])
            (self._unsent.discard if record.parts or why else self._unsent.add)(node)

    def _catch_up(self) -> None:
        """Takes the lock for one person at a time. After an opening, a crowd's files take many seconds to rewrite."""
        while self._stale:
            with self.lock:
                if self._stale and self.basis:
                    self._follow(self.records[self._stale.popitem()[0]], self.basis)

    def sign_up(self, worker: str | None, token: str, agreed_to: str) -> LinkRecord:
        """Name a newcomer, deal them texts, and store their record.

        Args:
            worker: Their id at a crowd platform, if the address had one.
            token: The hash of the token that their browser drew.
            agreed_to: The version of the consent form.
        """
        self._catch_up()
        stem, invited = worker or f"signup-{len(self.signups) + 1}", {name.casefold() for name in self.everyone}
        names = (stem if copy == 1 else f"{stem}-{copy}" for copy in count(1))
        name = next(each for each in names if each.casefold() not in self._names and each.casefold() not in invited)
        items = self.pool.draw(self.settings.items_each)
        self.put(record := LinkRecord(name, self._next_node, agreed_to, time.time(), token, items))
        return record

    def offered(self, record: LinkRecord) -> list[int]:
        """The items of which each of the person's parts covers the first so many."""
        return record.items if record.is_signup else current_plan(self.files, self.settings).offered(record.name)

    def note_check(self, node: int, asked: MaskedValues, holder: str, mask: Words, sigma: int) -> None:
        """Store a holder's answer to the range check of a part or a ballot, unless it has one or has gone since."""

        def noted(own: Values) -> Values:
            is_asked = own.sealed == asked.sealed and own.words and holder in own.checkers
            return checked(own, holder, mask, sigma) if is_asked else own

        with self.lock:
            record = self.records[node]
            self.put(
                replace(record, parts=tuple(map(noted, record.parts)), ballot=record.ballot and noted(record.ballot))
            )

    @property
    def needs_signups(self) -> bool:
        """Whether sign-ups are open, and the texts still lack votes or the sum senders."""
        if self.basis is None or SignupTerms.read(self.folder).sums != len(self.basis.history.sums):
            return False
        self._catch_up()
        return self.pool.missing > 0 or len(self._crowd) + len(self._panel) < FEWEST_IN_A_SUM

    @property
    def has_room(self) -> bool:
        return len(self.signups) < SignupTerms.read(self.folder).cap

    def demand(self, history: SumHistory, record: Record, state: RoundState) -> LinkDemand:
        """What links add to the round that follows the checkpoint of `record`."""
        if not self.folder.links.exists():
            return LinkDemand()
        # A browser's upload is stored before its report, so the reports are read first.
        plan, reports = plan_summary(self.files, self.settings, must_deal=self._may_write), read_reports(self.files)
        is_opening = state.phase == Phase.OPENING
        holders = state.round.holders if is_opening else state.conditions.holders
        with self.lock:
            everyone = self.everyone = self.roster.everyone()
            if (basis := Basis(history, holders, everyone, plan.edition, state.round.listed)) != self.basis:
                self.pool = TextPool(item_count(self.files), self.settings.copies, {*plan.open_items, *plan.removed})
                self._ballot = wanted_ballot(self.files, self.settings) if self._may_write else None
                self.basis, self._stale = basis, dict.fromkeys(self.records)
            self._count_invited(plan, reports)
            self.in_model, self.is_idle = record.answers, state.is_idle
        self._catch_up()
        with self.lock:
            self._catch_up()
            awaits = self.needs_signups and (self.has_room or bool(self._unsent)) and not is_opening
            has_crowd = state.is_overdue or not (awaits and self._may_write)
            panel = {name: everyone[name] for name in plan.assignments if name in everyone and everyone[name].is_link}
            return LinkDemand(
                self._panel | (self._crowd_for_the_sum() if has_crowd else {}),
                frozenset(panel),
                frozenset(self._unfinished(panel, plan, reports, basis)),
                awaits_signups=awaits,
                has_uploads=bool(self._panel or self._crowd),
            )

    def _count_invited(self, plan: PlanSummary, reports: Mapping[str, ProgressReport]) -> None:
        """Invited annotators who have finished fill texts too, so that fewer sign-ups are needed."""
        for name, own in plan.assignments.items() if SignupTerms.read(self.folder).keys else ():
            is_done = own.is_done(report := reports.get(name, ProgressReport()))
            dealt = last_dealt(self.files).assignments.get(name) if is_done else None
            self.pool.count(name, (), dealt.items[: report.labelled] if dealt else [])

    def _crowd_for_the_sum(self) -> dict[str, LinkRecord]:
        """As many as fit. The rest go into the sum after it."""
        return dict(islice(self._crowd.items(), max(0, MOST_IN_A_SUM - len(self.roster.invited()))))

    def _unfinished(
        self, panel: Mapping[str, RosterEntry], plan: PlanSummary, reports: Mapping[str, ProgressReport], basis: Basis
    ) -> Iterator[str]:
        for name, entry in panel.items():
            record = self.records.get(entry.node) or LinkRecord(name, entry.node)
            is_done = plan.assignments[name].is_done(reports.get(name, ProgressReport()))
            must_resend = any(part.words for part in record.parts) and not self._unsummed(record, basis)
            if (must_resend or not is_done) and not self.why_left_out(record):
                yield name
