"""The open round or sum, read from the study's folder: how far it is, and where each annotator and key holder stands.

It follows the coordinator's own rules, so that the status says what the server does.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from flead_common.averaging.optimizer import MODEL
from flead_common.protocol.codes import Outcome, group_id, message_id, opening_group, sum_group
from flead_common.study.settings import Settings
from flead_server.coordination.policy import RoundPolicy
from flead_server.coordination.state import Conditions, Phase, RoundState
from flead_server.links.senders import LinkSenders
from flead_server.membership.holders import KeyRing
from flead_server.membership.roster import Roster
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.link_records import SignupTerms
from flead_server.storage.opened_sums import SumHistory, epsilon_spent, fingerprint, read_sums
from flead_server.storage.spool import Holder, OpenRound, Spool
from flead_server.texts.demand import demand_of, leavers
from flead_server.texts.files import TextFiles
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


def read_groups(
    folder: StudyFolder, annotators: Sequence[AnnotatorStatus], state: RoundState | None
) -> list[GroupStatus]:
    members: dict[str, list[AnnotatorStatus]] = {}
    for each in annotators:
        if each.group:
            members.setdefault(each.group, []).append(each)
    opened, uploads = {each.group for each in read_sums(folder) if each.senders}, state.counted if state else ()
    return [
        GroupStatus(
            name,
            [each.name for each in own],
            sum(bool(each.in_model) or each.name in uploads for each in own),
            has_model=name in opened,
        )
        for name, own in sorted(members.items())
    ]


@dataclass(frozen=True)
class HolderStatus:
    name: str
    is_helper: bool
    online: bool
    has_key: bool
    """Whether they have connected, and so registered one."""
    is_awaited: bool


def stored_round(
    folder: StudyFolder,
    settings: Settings,
    roster: Roster,
    record: Record,
    online: frozenset[str] = frozenset(),
    senders: LinkSenders | None = None,
) -> RoundState | None:
    """The round that is open after `record`, or the final evaluation. It lacks the ids of the uploads."""
    is_final, spool = record.round >= settings.rounds and not settings.one_visit, Spool(folder.spool)
    number, sums = record.round + (not is_final), read_sums(folder)
    group = sum_group(len(sums) + 1) if settings.one_visit else group_id(number, record.hashes[MODEL], is_final)
    if (opened := spool.open_round(group)) is None:
        if not settings.one_visit:
            return None
        opened = OpenRound(group, members=tuple(roster.invited()))
    invited, outcomes = {name: entry.node for name, entry in roster.invited().items()}, spool.outcomes()
    conditions = Conditions(time.time(), invited, opened.holders, online, closed_at=spool.closed_at(opened.group))
    phase = Phase.OPENING if opened.listed else Phase.COLLECTING
    bare = RoundState(RoundPolicy(settings), number, opened, conditions, is_final, phase)

    def answers(group: str, nodes: Mapping[str, int]) -> dict[str, Outcome]:
        return {name: found for name, node in nodes.items() if (found := outcomes.get(message_id(group, node)))}

    openers = answers(opening_group(bare.group, opened.run), {each.name: each.node for each in opened.holders})
    sent = answers(bare.group, {**invited, **opened.listed})
    state = replace(bare, answers=sent, openings={name: {} for name in openers})
    if settings.one_visit:
        is_ready = not (settings.has_texts and TextVectors(TextFiles(folder), settings).progress())
        history, senders = SumHistory(sums), senders or LinkSenders(folder, settings, may_write=False)
        links = senders.demand(history, record, state)
        state = replace(
            state,
            round=replace(opened, members=(*opened.members, *links.signups)),
            answers=sent | dict.fromkeys(links.uploads, Outcome.UPDATE),
            conditions=replace(conditions, invited={**invited, **links.signups}),
        )
        demand = replace(demand_of(folder, record, history, state, links, must_deal=False), is_ready=is_ready)
        state = replace(state, conditions=replace(state.conditions, demand=demand))
    return state


def as_refused(state: RoundState) -> RoundState:
    """A stored round whose uploads the key holders have refused, which only the running server knows."""
    state = replace(state, uploads={name: {"update": ""} for name in state.counted})
    return replace(state, refused=state.lists)


def sum_step(state: RoundState, holders: Sequence[HolderStatus]) -> SumStep | None:
    if not state.is_secure:
        return None
    if not (state.round.holders and all(each.has_key for each in holders)):
        return SumStep.REGISTERING
    return SumStep.OPENING if state.awaited_holders or state.phase == Phase.OPENING else SumStep.UPLOADING


def standing_of(name: str, state: RoundState | None, *, is_labelling: bool, is_away: bool) -> Standing:
    """Where `name` stands in the open round.

    `is_labelling` says that they have not finished their assignment, and `is_away` that they have never begun it or
    have asked to leave.
    """
    if state is None:
        return Standing.IDLE
    answer = state.answers.get(name)
    if answer and answer.is_final:
        if name not in state.expected:
            return Standing.DONE
        answer = None
    is_asked = name in state.members and (name in state.expected or not state.conditions.demand)
    is_too_late = state.is_overdue and len(state.counted) >= state.quorum and name not in state.awaited | state.unopened
    if not is_asked or is_too_late or state.phase == Phase.OPENING:
        return Standing.IDLE
    if is_away:
        return Standing.ABSENT
    if answer == Outcome.LABELLING or (is_labelling and not state.is_final and answer in (None, Outcome.NO_LABELS)):
        return Standing.LABELLING
    if answer:
        return Standing.STUCK
    if not state.is_asking:
        return Standing.EARLY
    return Standing.WORKING if name in state.conditions.online else Standing.ABSENT


def _present_holders(
    folder: StudyFolder, settings: Settings, roster: Roster, state: RoundState | None
) -> tuple[Holder, ...]:
    """Those that the server would choose now. A round that cannot open yet has not stored them."""
    sealed_to = state.round.holders if state and state.counted else ()
    return KeyRing.read(folder).holders(roster.with_kits(), roster.everyone(), settings, sealed_to)


def key_holders(
    folder: StudyFolder, settings: Settings, roster: Roster, state: RoundState | None, online: frozenset[str]
) -> list[HolderStatus]:
    """Those of the open round, or else those who will be, as far as they are known."""
    if settings.privacy != "secure":
        return []
    ring, kits = KeyRing.read(folder), roster.with_kits()
    holders = _present_holders(folder, settings, roster, state)
    names = [each.name for each in holders] or sorted(ring.nominees(kits, roster.everyone(), settings))
    keyless = {name for name in names if not ring.key_of(name, kits)}
    awaited = keyless or (state.awaited_holders if state else ())
    return [
        HolderStatus(
            name,
            is_helper=name in kits and kits[name].is_helper,
            online=name in online,
            has_key=name not in keyless,
            is_awaited=state is not None and name in awaited,
        )
        for name in names
    ]


@dataclass(frozen=True)
class SignupStatus:
    signed_up: int
    sent: int
    cap: int
    missing_votes: int
    """How many more the texts need, for each to have `overlap`."""
    is_awaited: bool
    """Whether the open sum waits for more of them."""


def read_signups(senders: LinkSenders, state: RoundState | None) -> SignupStatus | None:
    if not (terms := SignupTerms.read(senders.folder)).keys:
        return None
    people = [each for each in senders.records.values() if each.is_signup]
    is_awaited = state is not None and state.links.awaits_signups and not (state.is_overdue and state.may_close)
    return SignupStatus(
        len(people), sum(bool(each.parts) for each in people), terms.cap, senders.pool.missing, is_awaited
    )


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


def read_visit(folder: StudyFolder, settings: Settings, record: Record | None, state: RoundState | None) -> VisitStatus:
    sums, nodes = read_sums(folder), {name: each.node for name, each in Roster(folder.roster).with_kits().items()}
    leaving = list(leavers(folder, sums))
    names = {name for _, name in leaving}
    removers = {
        holder.name
        for each, _ in leaving
        if not each.why_lost(names, nodes, settings.fewest_in_a_sum)
        for holder in each.holders
        if not (each.removal and holder.name in each.removal.masks)
    }
    kept = {(name, own.upload) for each in sums if each.senders for name, own in each.spent.items()}
    lost = {name for each in sums for name, own in each.spent.items() if (name, own.upload) not in kept}
    holders = _present_holders(folder, settings, Roster(folder.roster), state)
    is_uncounted = bool(record and record.round and not record.answers)
    has_bound = settings.privacy == "secure" and not is_uncounted
    waiting = sorted(state.counted) if state and state.lacks_senders else []
    return VisitStatus(
        epsilon=epsilon_spent(sums, settings) if has_bound else None,
        delta=settings.delta if has_bound else None,
        answers=None if is_uncounted else sum(record.answers.values()) if record else 0,
        senders=len(record.members) if record else 0,
        reading=TextVectors(TextFiles(folder), settings).progress() if settings.has_texts else None,
        waiting=waiting,
        is_by_group=any(each.group for each in sums),
        lacking=settings.fewest_in_a_sum - len(waiting) if waiting else 0,
        leaving=sorted(names),
        removers=sorted(removers),
        lost=sorted((lost & nodes.keys()).difference(state.counted if state else ())),
        needs_other_holders=bool(SumHistory(sums).blocked(holders)) or not holders,
        sum_holders=sorted({holder.name for each in sums if each.senders for holder in each.holders}),
        is_fitted=not leaving and fingerprint(sums) == (record.sums if record else ""),
    )
