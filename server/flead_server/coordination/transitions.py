"""How a round moves on: how it records an event, and the table of its transitions. All of it is pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from flead_common.one_visit.accounting import epsilon_after
from flead_common.protocol.codes import Outcome, Purpose
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.tables.phrases import some_of
from flead_server.coordination.state import Conditions, Coverage, Lists, Phase, RoundState

_LONGEST_PAUSE = 300.0


@dataclass(frozen=True)
class Answered:
    """What the round needs to know of one member's answer."""

    name: str
    outcome: Outcome
    uploads: Mapping[str, str] = field(default_factory=dict)
    """Under `secure`, the id of each part of the upload."""
    coverage: Coverage | None = None


def with_answers(state: RoundState, answers: Sequence[Answered]) -> RoundState:
    """Record answers. A crowd's come in one call, since each call copies the state."""
    return replace(
        state,
        answers={**state.answers, **{each.name: each.outcome for each in answers}},
        uploads={**state.uploads, **{each.name: each.uploads for each in answers if each.outcome.is_accepted}},
        coverage={**state.coverage, **{each.name: each.coverage for each in answers if each.coverage}},
    )


def with_opening(state: RoundState, holder: str, lists: Lists) -> RoundState:
    """Record the `lists` that a key holder has answered for."""
    return replace(state, openings={**state.openings, holder: lists})


def with_conditions(state: RoundState, now: Conditions) -> RoundState:
    """Record new conditions, and drop the answers that they make void."""
    if (former := state.conditions.demand) and now.demand and (wanted := now.demand.wanted) != former.wanted:
        # An answer with no upload, such as "still labelling", lapses when its sender is asked for something else.
        changed = {name for name in state.answers.keys() - state.counted if wanted.get(name) != former.wanted.get(name)}
        state = replace(state, answers={name: each for name, each in state.answers.items() if name not in changed})
    state, before = replace(state, conditions=now), state.conditions.invited
    if now.demand and (outdated := tuple(sorted(state.counted & now.demand.awaited))) != state.round.outdated:
        state = _with_round(state, outdated=outdated)
    if state.phase != Phase.COLLECTING or now.invited == before:
        return state
    # What a revoked kit sent is dropped, unless the holders may have its list already.
    kept = {name: each for name, each in state.answers.items() if now.invited.get(name) == before.get(name)}
    return replace(state, answers=kept, uploads={name: each for name, each in state.uploads.items() if name in kept})


def _with_round(state: RoundState, **changes: Any) -> RoundState:
    return replace(state, round=replace(state.round, **changes))


def _may_open(state: RoundState) -> bool:
    return not state.conditions.why_paused and state.has_enough_invited and state.conditions.now >= state.not_before


def _open(state: RoundState) -> RoundState:
    if not state.round.opened_at:
        choose = state.policy.scorers if state.is_final else state.policy.members
        members = tuple(choose(state.conditions.invited, state.number))
        state = _with_round(state, opened_at=state.conditions.now, members=members)
    return replace(state, phase=Phase.COLLECTING)


def restart(state: RoundState, why: str, *, is_fault: bool = True) -> RoundState:
    """Void the uploads and ask for new ones. The round keeps its members and its deadline.

    Holders open a slot only once, so if they may have seen a list, the next uploads are for a new run, with a new slot.
    After a fault each run waits longer, since a faulty client would spoil the next one too.
    """
    old, now = state.round, state.conditions.now
    run = old.run + bool(old.listed)
    if state.counted or old.resenders:
        old = replace(old, restarted_at=now, resenders=tuple(sorted(state.counted.union(old.resenders))))
    return replace(
        state,
        round=replace(old, run=run, holders=state.conditions.holders, listed={}, ready_at=None),
        phase=Phase.PENDING,
        not_before=now + min(2.0 ** min(run, 9), _LONGEST_PAUSE) if is_fault and run > 1 else 0.0,
        answers={},
        uploads={},
        openings={},
        faults=state.faults + is_fault,
        refused={},
        setback=why,
    )


def _have_holders_changed(state: RoundState) -> bool:
    return state.conditions.holders != state.round.holders


def _take_new_holders(state: RoundState) -> RoundState:
    why, settings = "its key holders have changed, or one of them has a new key", state.policy.settings
    if settings.one_visit and (lists := state.round.run + bool(state.round.listed)):
        bound = epsilon_after(1 + lists, settings.epsilon, settings.delta)
        why += f" (the former ones had been sent a list, so for its answers epsilon may rise to {bound:.1f})"
    return restart(state, why, is_fault=False)


def _newcomers(state: RoundState) -> list[str]:
    if state.is_final:
        return []
    policy, now, members = state.policy, state.conditions, state.round.members
    joined = policy.newcomers(now.invited, state.number, members, now.online)
    return joined or policy.reserves(now.invited, state.number, members, len(state.expected) + len(state.counted))


def _add_members(state: RoundState) -> RoundState:
    return _with_round(state, members=(*state.round.members, *_newcomers(state)))


def _has_labels(state: RoundState) -> bool:
    if demand := state.conditions.demand:
        return not state.lacks_senders and (demand.has_labels or bool(state.counted and not demand.has_model))
    return state.conditions.has_labels or bool(state.counted)


def _has_first_labels(state: RoundState) -> bool:
    return state.round.labelled_at is None and _has_labels(state)


def _start_deadline(state: RoundState) -> RoundState:
    return _with_round(state, labelled_at=state.conditions.now)


def _has_idle_deadline(state: RoundState) -> bool:
    return state.round.labelled_at is not None and state.lacks_senders


def _stop_deadline(state: RoundState) -> RoundState:
    """Reset the deadline: a one-visit round stays open for late uploads, and the next batch gets a full one."""
    return _with_round(state, labelled_at=None)


def _wait_for_holders_began_or_ended(state: RoundState) -> bool:
    return bool(state.awaited_holders) == (state.round.ready_at is None)


def _note_readiness(state: RoundState) -> RoundState:
    return _with_round(state, ready_at=state.conditions.now if state.awaited_holders else None)


def _needs_no_opening(state: RoundState) -> bool:
    has_nothing_to_open = not state.is_secure or len(state.counted) < FEWEST_IN_A_SUM
    return not state.conditions.why_paused and state.may_close and has_nothing_to_open


def _may_list(state: RoundState) -> bool:
    return not state.conditions.why_paused and state.may_close and not state.awaited_holders


def _fix_list(state: RoundState) -> RoundState:
    listed = {name: state.conditions.invited[name] for name in sorted(state.counted)}
    return _with_round(replace(state, phase=Phase.OPENING), listed=listed, ready_at=state.conditions.now)


def _lacks_an_upload(state: RoundState) -> bool:
    return not state.uploads.keys() >= state.round.listed.keys()


def _replace_lost_list(state: RoundState) -> RoundState:
    return restart(state, "an upload on its list is withdrawn or lost", is_fault=False)


def _is_opened(state: RoundState) -> bool:
    """Whether the opening phase is over.

    The final evaluation gets no second try and no long wait, since a study can end without those scores.
    """
    if state.conditions.why_paused or not state.is_final:
        return not state.conditions.why_paused and bool(state.opened_updates)
    # 'flead close' ends the wait for a key holder who is offline, and not for one who is about to answer.
    is_given_up = state.is_closed and not state.unopened <= state.conditions.online
    return not state.unopened or is_given_up or state.conditions.now >= (state.due or 0)


def _cannot_be_opened(state: RoundState) -> bool:
    return not (state.is_final or state.unopened or state.opened_updates)


def _replace_spent_list(state: RoundState) -> RoundState:
    """Restart a round whose list the holders could not open.

    One-visit answers are released only once, so that round instead waits for the uploads of the list that was opened.
    """
    if state.policy.settings.one_visit:
        reopened = replace(state, phase=Phase.COLLECTING, openings={}, refused=state.lists)
        return _with_round(reopened, run=state.round.run + 1, listed={}, ready_at=None)
    why = "its key holders cannot open these uploads: they have opened others for this round, or a client is at fault"
    first, *others = (set(lists.get(Purpose.UPDATE, ())) for lists in state.openings.values())
    if disputed := sorted(name for each in others for name in first ^ each):
        why += f" (they disagree about the upload of {some_of(disputed)}; if that recurs, use 'flead revoke')"
    return restart(state, why)


def _complete(state: RoundState) -> RoundState:
    return replace(state, phase=Phase.COMPLETE)


class Transition(NamedTuple):
    """In `phase`, a state for which `when` holds is replaced by what `then` makes of it."""

    phase: Phase
    when: Callable[[RoundState], bool]
    then: Callable[[RoundState], RoundState]


TRANSITIONS = (
    Transition(Phase.PENDING, _may_open, _open),
    Transition(Phase.COLLECTING, _have_holders_changed, _take_new_holders),
    Transition(Phase.COLLECTING, lambda state: bool(_newcomers(state)), _add_members),
    Transition(Phase.COLLECTING, _has_first_labels, _start_deadline),
    Transition(Phase.COLLECTING, _has_idle_deadline, _stop_deadline),
    Transition(Phase.COLLECTING, _needs_no_opening, _complete),
    Transition(Phase.COLLECTING, _may_list, _fix_list),
    Transition(Phase.COLLECTING, _wait_for_holders_began_or_ended, _note_readiness),
    Transition(Phase.OPENING, _is_opened, _complete),
    Transition(Phase.OPENING, _cannot_be_opened, _replace_spent_list),
    Transition(Phase.OPENING, _lacks_an_upload, _replace_lost_list),
    Transition(Phase.OPENING, lambda state: bool(state.unopened) and _have_holders_changed(state), _take_new_holders),
)
"""The first row that applies is taken. docs/architecture.md has the same table in words."""


def settle(state: RoundState) -> RoundState:
    """Take transitions until none applies."""
    while taken := next((row for row in TRANSITIONS if row.phase == state.phase and row.when(state)), None):
        state = taken.then(state)
    return state
