"""Where each annotator and key holder stands in the open round, by the spool and the coordinator's own rules."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from flead_common.averaging.optimizer import MODEL
from flead_common.protocol.codes import Outcome, group_id, message_id, opening_group, sum_group
from flead_common.study.settings import Settings
from flead_server.coordination.policy import RoundPolicy
from flead_server.coordination.state import Conditions, Phase, RoundState
from flead_server.membership.holders import KeyRing
from flead_server.membership.roster import Roster
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.opened_sums import read_sums
from flead_server.storage.spool import OpenRound, Spool
from flead_server.texts.demand import demand_of
from flead_server.texts.files import TextFiles
from flead_server.texts.vectors import TextVectors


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
class HolderStatus:
    name: str
    is_helper: bool
    online: bool
    has_key: bool
    """Whether they have connected, and so registered one."""
    is_awaited: bool


def stored_round(
    folder: StudyFolder, settings: Settings, roster: Roster, record: Record, online: frozenset[str] = frozenset()
) -> RoundState | None:
    """The round that is open after `record`, or the last exchange. It lacks the ids of the uploads."""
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
        demand = replace(demand_of(folder, record, sums, state), is_ready=is_ready)
        state = replace(state, conditions=replace(conditions, demand=demand))
    return state


def sum_step(state: RoundState, holders: Sequence[HolderStatus]) -> SumStep | None:
    if not state.is_secure:
        return None
    if not (state.round.holders and all(each.has_key for each in holders)):
        return SumStep.REGISTERING
    return SumStep.OPENING if state.awaited_holders or state.phase == Phase.OPENING else SumStep.UPLOADING


def standing_of(name: str, state: RoundState | None, *, is_labelling: bool) -> Standing:
    answer = state.answers.get(name) if state else None
    if answer and answer.is_final and not (state and name in state.expected):
        return Standing.DONE
    if state and state.conditions.demand and name not in state.expected:
        return Standing.IDLE
    answer = None if answer and answer.is_final else answer
    if state is None or name not in state.members or state.phase == Phase.OPENING:
        return Standing.IDLE
    if (
        state.is_overdue
        and len(state.counted) >= state.quorum
        and not (name in state.awaited or name in state.unopened)
    ):
        return Standing.IDLE
    if answer == Outcome.LABELLING or (is_labelling and not state.is_final and answer in (None, Outcome.NO_LABELS)):
        return Standing.LABELLING
    if answer:
        return Standing.STUCK
    if not state.is_asking:
        return Standing.EARLY
    return Standing.WORKING if name in state.conditions.online else Standing.ABSENT


def key_holders(
    folder: StudyFolder, settings: Settings, roster: Roster, state: RoundState | None, online: frozenset[str]
) -> list[HolderStatus]:
    """Those of the open round, or else those who will be, as far as they are known."""
    if settings.privacy != "secure":
        return []
    ring, kits = KeyRing.read(folder), roster.with_kits()
    holders = ring.holders(kits, roster.everyone(), settings, state.round.holders if state and state.counted else ())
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
