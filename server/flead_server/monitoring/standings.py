"""The open round or sum, read from the study's folder: how far it is, and where each annotator and key holder stands.

It follows the coordinator's own rules, so that the status says what the server does.
"""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal

from flead_common.averaging.optimizer import MODEL
from flead_common.protocol.codes import Outcome, group_id, message_id, opening_group, sum_group
from flead_common.study.settings import Settings
from flead_server.coordination.policy import RoundPolicy
from flead_server.coordination.state import Conditions, Phase, RoundState
from flead_server.links.senders import LinkSenders
from flead_server.membership.holders import KeyRing
from flead_server.monitoring.live import Live
from flead_server.monitoring.saved import last_connected
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.link_records import LinkRecord, SignupTerms
from flead_server.storage.opened_sums import SumHistory, epsilon_spent, fingerprint, read_sums
from flead_server.storage.spool import OpenRound, Spool
from flead_server.texts.demand import demand_of, leavers
from flead_server.texts.files import TextFiles, read_reports
from flead_server.texts.progress import Progress, read_progress
from flead_server.texts.vectors import Reading, TextVectors


class Standing(StrEnum):
    """In the order in which an operator wants to see them."""

    STUCK = "stuck"
    """They have answered, but with nothing that counts."""
    ABSENT = "absent"
    WORKING = "working"
    LABELLING = "labelling"
    EARLY = "early"
    """They are in the round, which can take no upload until its key holders have connected."""
    DONE = "done"
    IDLE = "idle"


class SumStep(StrEnum):
    """How far a secure round has come."""

    REGISTERING = "registering"
    """Not all key holders have connected yet."""
    UPLOADING = "uploading"
    OPENING = "opening"
    """It waits for key holders alone."""


@dataclass(frozen=True)
class AnnotatorStatus:
    """An annotator who is invited or has signed up, and is not revoked."""

    name: str
    online: bool
    in_round: bool
    answer: Outcome | None
    kit_expires: float
    standing: Standing
    last_heard: float | None
    assigned: int | None
    """The items assigned to them, in a study with texts."""
    labelled: int | None
    in_model: int
    """How many of their answers the model that 'flead export' would write rests on. Where they were not
    counted, as in rounds, True or False."""
    group: str | None = None
    joined_by: Literal["kit", "link", "signup"] = "kit"
    passed_checks: bool | None = None
    """Whether they passed the attention checks, if they have sent and had any."""
    left_out: str = ""
    """Why no sum takes their upload from a link, if none does."""
    has_started: bool = True
    """False if they have been assigned texts, but have never connected or agreed to the terms at their link."""
    asked_to_leave: bool = False

    @property
    def is_awaited(self) -> bool:
        return self.standing in (Standing.STUCK, Standing.ABSENT, Standing.WORKING, Standing.LABELLING)


@dataclass(frozen=True)
class GroupStatus:
    name: str
    members: list[str]
    sent: int
    """How many of them have answers in the model, or an upload that waits for a sum."""
    has_model: bool
    """Whether 'flead export --group' can write one."""


@dataclass(frozen=True)
class HolderStatus:
    name: str
    is_helper: bool
    online: bool
    has_key: bool
    """Whether they have connected, and so registered one."""
    is_awaited: bool


@dataclass(frozen=True)
class SignupStatus:
    signed_up: int
    sent: int
    cap: int
    missing_votes: int
    """How many more the texts need, for each to have `overlap`."""
    is_awaited: bool
    """Whether the open sum waits for more of them."""


@dataclass(frozen=True)
class VisitStatus:
    """What the status of a one-visit study has besides that of rounds."""

    epsilon: float | None
    """The bound on any one answer in the sums. None under `plain`, and for a model that was fitted without a bound."""
    delta: float | None
    answers: int | None
    """How many the model rests on, "unsure" included. None for a model whose study did not count them."""
    senders: int
    """Whose they are. Some may have been revoked since."""
    reading: Reading | None
    """How far the server is with the texts, until it has read them all."""
    waiting: list[str]
    """Those whose uploads are too few for a sum of their own."""
    is_by_group: bool
    """Whether groups' sums have been opened apart, so that an upload may be `waiting` although it came in time."""
    lacking: int
    """How many more must send before those are opened."""
    leaving: list[str]
    """Withdrawn annotators whose answers are still in a sum."""
    removers: list[str]
    """The key holders who must connect to take them out."""
    lost: list[str]
    """Annotators whose answers went with a sum that a withdrawal deleted, and have not been sent again."""
    needs_other_holders: bool
    """The present key holders will not open those answers a second time."""
    sum_holders: list[str]
    """Those whose keys any withdrawal from the opened sums would need."""
    is_fitted: bool
    """The model has been fitted to the sums as they are now."""


@dataclass(frozen=True)
class OpenRoundStatus:
    round: int
    opened_at: float
    deadline_at: float | None
    updates: int
    sum_step: SumStep | None
    is_closed: bool
    """By 'flead close'."""
    resenders: list[str]
    """Those who must send again, since the round has had to start again."""
    is_refused: bool
    """The key holders will not open the uploads that it has now, as after a restore."""

    @property
    def waits_for_holders(self) -> bool:
        return self.sum_step in (SumStep.REGISTERING, SumStep.OPENING)


class Standings:
    """Reads a study's people, its sums and its open round once, and gives the parts of its status that rest on them.

    Args:
        folder: The study's folder.
        settings: Those in force.
        record: That of the newest checkpoint, if there is one.
        live: The running server's state, or None if none runs. The final evaluation is open only while one does.
    """

    def __init__(self, folder: StudyFolder, settings: Settings, record: Record | None, live: Live | None) -> None:
        self._folder, self._settings, self._record, self._live = folder, settings, record, live
        self._online = frozenset(live.online if live else ())
        self._senders = LinkSenders(folder, settings, may_write=False)
        self.roster, self._sums = self._senders.roster, read_sums(folder)
        self._kits, self._ring = self.roster.with_kits(), KeyRing.read(folder)
        self.everyone = self.roster.with_signups(self._senders.records.values())
        is_read_by_server = settings.one_visit and settings.has_texts
        self._reading = TextVectors(TextFiles(folder), settings).progress() if is_read_by_server else None
        self.state = state = self._stored_round(record) if record else None
        """The open round or the final evaluation, as the coordinator would have it."""
        self._uploaders = state.counted if state else frozenset()
        sealed_to = state.round.holders if state and self._uploaders else ()
        self._present_holders = self._ring.holders(self._kits, self.roster.everyone(), settings, sealed_to)
        """Those whom the server would choose now. A round that cannot open yet has not stored them."""

    @cached_property
    def _history(self) -> SumHistory:
        return SumHistory(self._sums)

    def _stored_round(self, record: Record) -> RoundState | None:
        settings, spool, one_visit = self._settings, Spool(self._folder.spool), self._settings.one_visit
        is_final = record.round >= settings.rounds and not one_visit
        number, invited = (
            record.round + (not is_final),
            {name: each.node for name, each in self.roster.invited().items()},
        )
        group = sum_group(len(self._sums) + 1) if one_visit else group_id(number, record.hashes[MODEL], is_final)
        opened = spool.open_round(group) or (OpenRound(group, members=tuple(invited)) if one_visit else None)
        if opened is None or (is_final and not self._live):
            return None
        conditions = Conditions(time.time(), invited, opened.holders, self._online, closed_at=spool.closed_at(group))
        phase, outcomes = Phase.OPENING if opened.listed else Phase.COLLECTING, spool.outcomes()
        state = RoundState(RoundPolicy(settings), number, opened, conditions, is_final, phase)

        def answers(group: str, nodes: Mapping[str, int]) -> dict[str, Outcome]:
            return {name: found for name, node in nodes.items() if (found := outcomes.get(message_id(group, node)))}

        openers = answers(opening_group(state.group, opened.run), {each.name: each.node for each in opened.holders})
        sent = answers(state.group, {**invited, **opened.listed})
        state = replace(state, answers=sent, openings={name: {} for name in openers})
        if one_visit:
            links = self._senders.demand(self._history, record, state)
            state = replace(
                state,
                round=replace(opened, members=(*opened.members, *links.signups)),
                answers=sent | dict.fromkeys(links.uploads, Outcome.UPDATE),
                conditions=replace(conditions, invited={**invited, **links.signups}),
            )
            demand = demand_of(self._folder, record, self._history, state, links, must_deal=False)
            demand = replace(demand, is_ready=not self._reading)
            state = replace(state, conditions=replace(state.conditions, demand=demand))
        if self._live and self._live.is_refused:
            # Only the running server has the uploads' ids. Any will do, to mark these very lists as refused.
            state = replace(state, uploads={name: {"update": ""} for name in state.counted})
            state = replace(state, refused=state.lists)
        return state

    @cached_property
    def _asked(self) -> Collection[str]:
        """The annotators from whom the round would still take an answer as in time."""
        if (state := self.state) is None or state.phase == Phase.OPENING:
            return ()
        asked = state.expected if state.conditions.demand else state.members
        is_closing = state.is_overdue and len(state.counted) >= state.quorum
        return asked & (state.awaited | state.unopened) if is_closing else asked

    def _standing(self, name: str, answer: Outcome | None, *, is_labelling: bool, is_away: bool) -> Standing:
        """`is_labelling`: they have not finished their assignment. `is_away`: they never began, or asked to leave."""
        if (state := self.state) and name in self._uploaders and name not in state.expected:
            return Standing.DONE
        if state is None or name not in self._asked:
            return Standing.IDLE
        if is_away:
            return Standing.ABSENT
        # Whoever has an upload and is still expected owes a fuller one.
        answer = None if name in self._uploaders else answer
        if answer == Outcome.LABELLING or (is_labelling and not state.is_final and answer in (None, Outcome.NO_LABELS)):
            return Standing.LABELLING
        if answer or not state.is_asking:
            return Standing.STUCK if answer else Standing.EARLY
        return Standing.WORKING if name in self._online else Standing.ABSENT

    def annotators(self, in_model: Mapping[str, int], leaving: Collection[str]) -> Iterator[AnnotatorStatus]:
        """By name. `in_model` has their counts of answers in the model, and those in `leaving` have asked to leave."""
        progress, reports = read_progress(self._folder, self._settings), read_reports(TextFiles(self._folder))
        last_heard = {**last_connected(self._folder.audit), **(self._live.last_heard if self._live else {})}
        state, none = self.state, 0 if self._settings.one_visit else False
        answers, members = state.answers if state else {}, state.members if state and not state.is_final else ()
        for name, entry in sorted(self.everyone.items()):
            if entry.is_helper or not entry.is_invited:
                continue
            link, own = self._senders.records.get(entry.node) or LinkRecord(name, entry.node), progress.get(name)
            if link.is_signup:
                own = Progress(len(link.items), sum(part.answers for part in link.parts), bool(link.parts))
            heard, answer = last_heard.get(name) or link.heard_at, answers.get(name)
            has_started = own is None or bool(heard or answer or name in reports or name in self._online)
            is_labelling, is_away = own is not None and not own.is_done, name in leaving or not has_started
            yield AnnotatorStatus(
                name,
                online=name in self._online,
                in_round=name in members,
                answer=answer,
                kit_expires=entry.expires,
                standing=self._standing(name, answer, is_labelling=is_labelling, is_away=is_away),
                last_heard=heard or None,
                assigned=own.assigned if own else None,
                labelled=own.labelled if own else None,
                in_model=in_model.get(name, none),
                group=entry.group or None,
                joined_by="signup" if link.is_signup else "link" if entry.is_link else "kit",
                passed_checks=link.passed_checks,
                left_out=self._senders.why_left_out(link) if entry.is_link else "",
                has_started=has_started,
                asked_to_leave=name in leaving,
            )

    def groups(self, annotators: Sequence[AnnotatorStatus]) -> Iterator[GroupStatus]:
        """The groups of these `annotators`, by name."""
        opened = {each.group for each in self._sums if each.senders}
        for name in sorted({each.group for each in annotators if each.group}):
            members = [each for each in annotators if each.group == name]
            sent = sum(bool(each.in_model) or each.name in self._uploaders for each in members)
            yield GroupStatus(name, [each.name for each in members], sent, has_model=name in opened)

    @cached_property
    def holders(self) -> list[HolderStatus]:
        """The key holders of the open round, or else those who will be, as far as they are known."""
        if self._settings.privacy != "secure":
            return []
        state, kits, names = self.state, self._kits, [each.name for each in self._present_holders]
        names = names or sorted(self._ring.nominees(kits, self.roster.everyone(), self._settings))
        keyless = {name for name in names if not self._ring.key_of(name, kits)}
        return [
            HolderStatus(
                name,
                is_helper=name in kits and kits[name].is_helper,
                online=name in self._online,
                has_key=name not in keyless,
                is_awaited=state is not None and name in (keyless or state.awaited_holders),
            )
            for name in names
        ]

    def open_round(self) -> OpenRoundStatus | None:
        """None in the final evaluation too, and while a one-visit study waits for nobody."""
        if (state := self.state) is None or state.is_final or state.is_idle or not state.round.opened_at:
            return None
        step = SumStep.OPENING if state.awaited_holders or state.phase == Phase.OPENING else SumStep.UPLOADING
        has_keys = state.round.holders and all(each.has_key for each in self.holders)
        return OpenRoundStatus(
            round=state.number,
            opened_at=state.round.opened_at,
            deadline_at=state.due,
            updates=len(state.counted),
            sum_step=(step if has_keys else SumStep.REGISTERING) if state.is_secure else None,
            is_closed=state.is_closed,
            resenders=sorted(state.expected.intersection(state.round.resenders)),
            is_refused=state.is_refused,
        )

    def signups(self) -> SignupStatus | None:
        """None unless 'flead signup' has been run."""
        if not (terms := SignupTerms.read(self._folder)).keys:
            return None
        state, have_sent = self.state, [bool(each.parts) for each in self._senders.records.values() if each.is_signup]
        is_awaited = state is not None and state.links.awaits_signups and not (state.is_overdue and state.may_close)
        return SignupStatus(len(have_sent), sum(have_sent), terms.cap, self._senders.pool.missing, is_awaited)

    def one_visit(self) -> VisitStatus | None:
        """None in a study of rounds."""
        if not (settings := self._settings).one_visit:
            return None
        # Read anew: if a sum has been opened since the round was read, the model must not pass for fitted.
        sums = read_sums(self._folder)
        record, nodes = self._record, {name: each.node for name, each in self._kits.items()}
        leaving = list(leavers(self._folder, sums))
        names = {name for _, name in leaving}
        removers = {
            holder.name
            for each, _ in leaving
            if not each.why_lost(names, nodes, settings.fewest_in_a_sum)
            for holder in each.holders
            if not (each.removal and holder.name in each.removal.masks)
        }
        deleted = {(name, own.upload) for each in sums if not each.senders for name, own in each.spent.items()}
        kept = ((name, own.upload) for each in sums if each.senders for name, own in each.spent.items())
        lost = {name for name, _ in deleted.difference(kept) if name in nodes}
        is_uncounted = bool(record and record.round and not record.answers)
        has_bound = settings.privacy == "secure" and not is_uncounted
        waiting = sorted(self._uploaders) if self.state and self.state.lacks_senders else []
        return VisitStatus(
            epsilon=epsilon_spent(sums, settings) if has_bound else None,
            delta=settings.delta if has_bound else None,
            answers=None if is_uncounted else sum(record.answers.values()) if record else 0,
            senders=len(record.members) if record else 0,
            reading=self._reading,
            waiting=waiting,
            is_by_group=any(each.group for each in sums),
            lacking=settings.fewest_in_a_sum - len(waiting) if waiting else 0,
            leaving=sorted(names),
            removers=sorted(removers),
            lost=sorted(lost - self._uploaders),
            needs_other_holders=not self._present_holders or bool(self._history.blocked(self._present_holders)),
            sum_holders=sorted({holder.name for each in sums if each.senders for holder in each.holders}),
            is_fitted=not leaving and fingerprint(sums) == (record.sums if record else ""),
        )
