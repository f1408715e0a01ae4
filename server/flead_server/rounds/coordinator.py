"""The round coordinator: one loop that moves a round on with a transport's events, and tells the operator of it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from flead_common.averaging.mean import Block
from flead_common.one_visit.sums import Integers
from flead_common.protocol.codes import Purpose, State
from flead_common.protocol.messages import Instruction, OneVisitUpload
from flead_common.secure.messages import Masked
from flead_common.study.schema import spell_duration
from flead_common.tables.phrases import some_of
from flead_common.weights import BlockRange
from flead_server.coordination.state import Demand, Phase, RoundState
from flead_server.coordination.transitions import restart, settle
from flead_server.events import Events, Kind
from flead_server.server_state import Scoring, ServerState
from flead_server.storage.history import CurvePoint, Record
from flead_server.storage.link_records import LinkRecord
from flead_server.storage.spool import Holder
from flead_server.transport.mailbox import Request

_QUIET_BEFORE_TELLING = 5.0
_REFUSED = (
    "The key holders cannot open these uploads: they opened other ones before the study's folder was restored, or a "
    "client is at fault. Ask everyone who had sent to connect again. If that does not help, have a key holder start "
    "once with --take-over: everyone then sends again, which adds to their epsilon."
)


@dataclass(frozen=True)
class Collected:
    """A round's aggregate, as the algorithm gets it."""

    members: tuple[str, ...]
    mean: Callable[[BlockRange], Block] | None = None
    """The weighted mean of the updates, a block at a time. Only a training round has one."""
    point: CurvePoint | None = None
    """The scores of the model that the round started from."""
    totals: Mapping[tuple[str, ...], Integers] = field(default_factory=dict)
    """In a one-visit study, each sum of uploads, with the key holders' noise, by its senders. Groups have one each."""
    item_sums: Mapping[str, OneVisitUpload] = field(default_factory=dict)
    """In a one-visit study, each member's upload. Under `secure` its words are masked."""


@dataclass
class RoundPlan:
    """What an algorithm asks of one round. These defaults are those of a round of training."""

    asked: Instruction
    record: Record
    """The metadata of the checkpoint that the round starts from."""

    @property
    def sealed_to(self) -> tuple[Holder, ...]:
        """The key holders of uploads that wait outside the round."""
        return ()

    def demand(self, state: RoundState) -> Demand | None:
        """Whom the round asks and awaits, unless that is every member."""
        return None

    def instruction_for(self, name: str, demand: Demand | None) -> Instruction:
        """The instruction for one annotator. May be called on any thread."""
        return self.asked

    def link_upload(self, record: LinkRecord, ballot: str | None) -> tuple[Mapping[Purpose, Masked], OneVisitUpload]:
        """One of the demand's uploads from links, as a client's would be. `ballot` is the id of a wanted ballot."""
        raise NotImplementedError

    def side_requests(self, state: RoundState) -> Mapping[str, Request]:
        """What each key holder is asked while the round has no list."""
        return {}

    def is_over(self, state: RoundState) -> bool:
        """Whether the coordinator should return now, leaving the round open and with no sum."""
        return False


class ImpossibleSum(Exception):
    """The total of masked uploads is one that no honest clients could have sent."""


class Transport(Protocol):
    """Carries a round's messages and keeps its answers: over the network, through Flower's runtime, or in a process."""

    def begin(self, plan: RoundPlan) -> RoundState:
        """Restore the round's saved state, or start a new round."""

    def publish(self, state: RoundState) -> None:
        """Save a snapshot, and notify the clients that it asks for an answer."""

    def receive(self, state: RoundState) -> RoundState:
        """Record in `state` the events since the last call. Blocks briefly if there are none."""

    def collected(self, state: RoundState) -> Collected:
        """The sum of a complete round. Raises `ImpossibleSum`."""

    def clear(self) -> None:
        """Discard the round's answers, once their result has been stored."""

    def finish(self, record: Record) -> None:
        """Tell everyone that the rounds are over."""

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        """After the last round, go on taking note of who connects."""


@dataclass
class RoundCoordinator:
    """Runs a study's rounds one after another, over one `transport`."""

    transport: Transport
    server_state: ServerState
    events: Events
    _quiet: tuple[object, float] = field(default=(None, 0.0), init=False)
    """A summary of the round's last state, and when to tell the operator whom it awaits if that does not change."""

    def run(self, plan: RoundPlan) -> tuple[RoundState, Collected | None]:
        """Drive one round, with no time limit. Returns its last state, and its sum unless the plan ended it early."""
        state = before = self.transport.begin(plan)
        while True:
            state = settle(state)
            self.transport.publish(state)
            self._report(before, before := state)
            if state.phase == Phase.COMPLETE:
                try:
                    collected = self.transport.collected(state)
                except ImpossibleSum:
                    state = restart(state, "its sum is impossible, so a client is at fault")
                else:
                    self._report_absences(state, collected.members)
                    return state, collected
            elif plan.is_over(state):
                return state, None
            else:
                state = self.transport.receive(state)

    def finish(self, record: Record) -> None:
        """Tell the clients and the operator that the study has ended with the checkpoint of `record`."""
        self.transport.finish(record)
        text = f"The study is finished at round {record.round}. Next: 'flead export', or raise rounds to go on."
        self.server_state.enter(State.FINISHED, record.round, text)

    def _report(self, before: RoundState, state: RoundState) -> None:
        if state.is_final:
            awaited = tuple(sorted(state.awaited_holders or state.expected))
            self.server_state.scoring = Scoring(awaited, state.due and round(state.due))
        elif state.round is not before.round:
            self._report_changes(before, state)
        self.server_state.is_refused = state.is_refused
        self.server_state.enter(state.state, state.completed, _why_in(state))
        standing = (state.group, state.phase, len(state.expected), len(state.counted), state.awaited_holders)
        if standing != self._quiet[0]:
            self._quiet = standing, time.monotonic() + _QUIET_BEFORE_TELLING
        elif state.state == State.TRAINING and not state.is_reading and time.monotonic() > self._quiet[1]:
            self._quiet = standing, float("inf")
            self._report_waiting(state)

    def _report_changes(self, before: RoundState, state: RoundState) -> None:
        number, members, holders = state.number, list(state.round.members), [each.name for each in state.round.holders]
        if added := members[len(before.round.members) :]:
            text = f"Round {number} of {state.policy.settings.rounds} is open for {some_of(members)}."
            text = f"Round {number} now includes {some_of(added)}." if before.round.opened_at else text
            text = "" if state.conditions.demand else text
            joined = {"joined": added} if before.round.opened_at and state.policy.takes_newcomers else {}
            self.events.emit(Kind.ROUND_OPENED, text, round=number, members=members, **joined)
        if state.group != before.group and before.counted:
            self.events.warn(
                f"{_title(state)} starts again, because {state.setback}. Ask "
                f"{some_of(sorted(state.members.intersection(state.round.resenders)))} to connect and send once more."
            )
        if state.refused and not before.refused:
            self.events.warn(_REFUSED)
        if holders and state.round.holders != before.round.holders and not state.is_idle:
            which = "" if state.conditions.demand else f" of round {number}"
            text = f"The sum{which} is to be opened by {' and '.join(holders)}."
            self.events.emit(Kind.HOLDERS_CHOSEN, text, round=number, holders=holders)

    def _report_waiting(self, state: RoundState) -> None:
        is_short, online = len(state.counted) < state.quorum, state.conditions.online
        unsent = state.expected if state.conditions.demand else state.members - state.counted
        names = sorted(state.awaited_holders or (unsent if is_short else state.awaited))

        def why(name: str) -> str:
            if name in state.awaited_holders:
                return "holds a key"
            if answer := state.answers.get(name):
                return answer.said(one_visit=bool(state.conditions.demand))
            return "working" if name in online else "offline"

        whom = some_of([f"{name} ({why(name)})" for name in names]) or "more annotators to be invited"
        whom = "sign-ups to label its texts" if state.awaits_signups and not names else whom
        whom = "its key holders to connect" if state.is_secure and not state.round.holders else whom
        facts = {"round": state.number, "updates": len(state.counted), "quorum": state.quorum}
        so_far = f"Updates so far: {len(state.counted)}; quorum: {state.quorum}."
        so_far = "'flead status' counts the uploads so far." if state.awaits_signups else so_far
        why_now = "They must take a withdrawn annotator's answers out of a sum." if state.removing else so_far
        self.events.emit(Kind.WAITING, f"{_title(state)} is waiting for {whom}. {why_now}", awaited=names, **facts)

    def _report_absences(self, state: RoundState, members: tuple[str, ...]) -> None:
        if state.is_final:
            return
        offered = {name for names in state.update_lists.values() for name in names}
        if dropped := sorted(offered - set(members)):
            self.events.warn(
                f"{_title(state)} has no update from {some_of(dropped)}: the key holders could not read it, or "
                "had opened this round without it before the study's folder was restored."
            )
        if too_few := sorted(state.round.listed.keys() - offered):
            self.events.warn(
                f"The answers of {some_of(too_few)} wait for another sum: the others' were opened by group, and a sum "
                "needs three. They enter the model once three such uploads have come."
            )
        asked = len(state.expected.union(members) if state.conditions.demand else state.members)
        if 2 * len(members) < asked:
            what = "The sum" if state.conditions.demand else f"Round {state.number}"
            self.events.warn(
                f"{what} closes on a minority: {len(members)} of the {asked} annotators who were asked. The model "
                "leans towards their views. To wait for more, raise quorum or deadline."
            )


def _title(state: RoundState) -> str:
    return "The next sum" if state.policy.settings.one_visit else f"Round {state.number}"


def _why_in(state: RoundState) -> str:
    settings, coming = state.policy.settings, f"{_title(state)} opens"
    match state.state:
        case State.WAITING_FOR_ANNOTATORS:
            remedy = "Use 'flead invite'" + ", or set privacy: plain" * state.is_secure
            return f"{coming} once {settings.needed_to_open} annotators are invited. {remedy}."
        case State.BETWEEN_ROUNDS:
            return f"{coming} in {spell_duration(state.not_before - state.conditions.now)}."
        case State.FINISHED:
            return "The study is finished. Next: 'flead export'. Late uploads are taken while the server runs."
        case State.SCORING:
            wait = spell_duration(max(0, round(state.round.opened_at + settings.final_wait - state.conditions.now)))
            return f"Scoring the final model. Annotators who are offline have {wait} to connect."
    return state.conditions.why_paused
