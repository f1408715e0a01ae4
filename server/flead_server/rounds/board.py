"""What each client is told and asked, from a snapshot of the round."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from flead_common.protocol.frames import Notice
from flead_common.protocol.words import Outcome, Place, message_id, opening_group
from flead_server.coordination.state import Phase, RoundState
from flead_server.transport.mailbox import Request


@dataclass(frozen=True)
class RoundBoard:
    common: Notice
    """What everyone is told alike."""
    contributors: frozenset[str] = frozenset()
    state: RoundState | None = None
    """None before the first round, and after the last."""
    instruction: Request | None = None
    lists: Mapping[str, Request] = field(default_factory=dict)
    """By key holder."""

    @cached_property
    def outline(self) -> object:
        """While this stays the same, only those who have answered and the key holders have news."""
        state = self.state
        return self.common, state and (state.phase, state.group, state.round.members, state.conditions.invited)

    def _asked(self, name: str, node: int) -> Request | None:
        if (state := self.state) is None:
            return None
        if state.phase == Phase.OPENING:
            return self.lists[name] if name in state.unopened else None
        is_member = name in state.members and state.conditions.invited[name] == node
        return self.instruction if state.is_asking and is_member and name not in state.counted else None

    def request(self, name: str, node: int, key: str) -> Request | Outcome:
        if (asked := self._asked(name, node)) and key == message_id(asked.group, node):
            return asked
        if state := self.state:
            answered = {state.group: state.counted, opening_group(state.group): state.openings.keys()}
            if any(name in names and key == message_id(group, node) for group, names in answered.items()):
                return Outcome.DUPLICATE
        return Outcome.LATE

    def notice(self, name: str, node: int) -> Notice:
        notice, state = replace(self.common, in_model=name in self.contributors), self.state
        if state is None or state.phase == Phase.PENDING:
            return notice
        if asked := self._asked(name, node):
            place = Place.OPENING if state.phase == Phase.OPENING else Place.ASKED
        elif name in state.counted:
            place = Place.DONE
        else:
            is_early = state.phase == Phase.COLLECTING and name in state.members
            place = Place.EARLY if is_early else Place.LEFT_OUT
        must_open = name in state.unopened and state.phase != Phase.COMPLETE
        key = message_id(asked.group, node) if asked else ""
        return replace(notice, asked=key, place=place, must_open=must_open, stay=must_open and _is_near(state))


def _is_near(state: RoundState) -> bool:
    """Whether all whom the round waits for are at work, so that a key holder who stays is spared another visit."""
    at_work = (state.expected & state.conditions.online) - state.answers.keys()
    has_quorum = len(state.counted | at_work) >= state.quorum
    return not state.conditions.hold and has_quorum and (state.is_final or state.awaited <= at_work)
