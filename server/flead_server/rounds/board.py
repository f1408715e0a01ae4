"""What each client is told and asked, from a snapshot of the round."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from flead_common.protocol.codes import Outcome, Place, message_id, opening_group
from flead_common.protocol.frames import Notice
from flead_common.seeds import digest
from flead_server.coordination.state import Phase, RoundState
from flead_server.transport.mailbox import Request


@dataclass(frozen=True)
class RoundBoard:
    """The coordinator's `Board`. It is immutable, so the connections read it without a lock."""

    common: Notice
    """The fields of the notice that are the same for every client."""
    contributors: frozenset[str] = frozenset()
    state: RoundState | None = None
    """None before the first round, and after the last."""
    instruction: Callable[[str, RoundState], Request] | None = None
    holder_requests: Mapping[str, Request] = field(default_factory=dict)
    """What is asked of each key holder, by name."""

    @cached_property
    def outline(self) -> object:
        """A summary of the board. While it is unchanged, only key holders and those who answered need a new notice."""
        if (state := self.state) is None:
            return self.common
        demand = state.conditions.demand
        asks = demand and (demand.wanted, demand.is_ready, demand.removing)
        return self.common, state.phase, state.group, state.round.members, state.conditions.invited, asks

    def _opening(self, name: str) -> Request | None:
        return self.holder_requests.get(name) if self.state and name not in self.state.openings else None

    def _asked(self, name: str, node: int) -> Request | None:
        if (state := self.state) is None or self.instruction is None or state.phase == Phase.COMPLETE:
            return None
        is_asked = state.asks(name) and state.conditions.invited[name] == node
        return self._opening(name) or (self.instruction(name, state) if is_asked else None)

    def request(self, name: str, node: int, key: str) -> Request | Outcome:
        if (asked := self._asked(name, node)) and key == message_id(asked.group, node):
            return asked
        if state := self.state:
            answered = {state.group: state.counted, opening_group(state.group, state.round.run): state.openings.keys()}
            if any(name in names and key == message_id(group, node) for group, names in answered.items()):
                return Outcome.DUPLICATE
        return Outcome.LATE

    def notice(self, name: str, node: int) -> Notice:
        notice, state = replace(self.common, in_model=name in self.contributors), self.state
        asked = self._asked(name, node)
        if state is None or (state.phase == Phase.PENDING and not asked):
            return notice
        if asked:
            place = Place.OPENING if self._opening(name) else Place.ASKED
        elif name in state.counted:
            place = Place.DONE
        elif state.phase == Phase.COLLECTING and name in state.members and not state.is_asking:
            place = Place.READING if state.is_reading else Place.EARLY
        else:
            place = Place.LEFT_OUT
        must_open = name in state.unopened and state.phase != Phase.COMPLETE and not state.lacks_senders
        stay = must_open and _is_near(state)
        if demand := state.conditions.demand:
            # `training_config` is in the client's work key, so new items or answers make the client compute again.
            wanted = demand.wanted.get(name)
            training_config = digest(wanted, demand.next_upload(name).upload)[:16]
            notice = replace(
                notice,
                training_config=training_config,
                is_labelling=bool(wanted and not wanted.labelled),
                is_blocked=name in demand.blocked,
            )
            # Stay connected if an upload can be taken soon: once the texts are encoded, or the earlier sum is opened.
            is_next = (
                place == Place.LEFT_OUT and state.phase == Phase.OPENING and state.unopened <= state.conditions.online
            )
            stay = stay or place == Place.READING or (is_next and name in state.members)
        key = message_id(asked.group, node) if asked else ""
        return replace(notice, asked=key, place=place, must_open=must_open, stay=stay)


def _is_near(state: RoundState) -> bool:
    """Whether everyone whom the round awaits is online and working, so that a key holder should stay connected."""
    at_work = (state.expected & state.conditions.online) - state.answers.keys()
    has_quorum = len(state.counted | at_work) >= state.quorum
    can_go_on = (
        not (state.conditions.why_paused or state.awaits_signups or state.refused)
        and state.links.checkers <= state.conditions.online
    )
    return can_go_on and has_quorum and (state.is_final or state.awaited <= at_work)
