"""An immutable snapshot of one round. `transitions` has the table by which one snapshot follows another."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from flead_common.protocol.codes import Outcome, Purpose, State, attempt_group
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_server.coordination.policy import RoundPolicy
from flead_server.storage.link_records import LinkRecord
from flead_server.storage.opened_sums import Spent
from flead_server.storage.spool import Holder, OpenRound

Names = frozenset[str]
Lists = Mapping[str, Mapping[str, str]]
"""For each part of the uploads (update, scores, ballot): the id of each sender's upload."""
FINAL_WAIT_WHILE_CONNECTED = 600.0
HOLDER_PATIENCE = 3 * 86400.0
"""A new key holder costs everyone another upload, so a missing one gets this long even under a shorter deadline."""


class Phase(StrEnum):
    """In order. A plain round skips `OPENING`, and a restart goes back to `PENDING`."""

    PENDING = "pending"
    """The round has yet to open: it waits for enough invitations, for `round_interval`, or for a pause to end."""
    COLLECTING = "collecting"
    OPENING = "opening"
    """The list of uploads is fixed, and the key holders are asked to open their sum."""
    COMPLETE = "complete"


class Coverage(NamedTuple):
    """What a one-visit upload was made from: how many items, and its sender's reported progress."""

    items: int
    labelled: int
    """0 until the sender reports being done, then one more than their count of answers."""


@dataclass(frozen=True)
class LinkDemand:
    """What those who label from a link add to a one-visit round. They are never asked: their browsers post."""

    uploads: Mapping[str, LinkRecord] = field(default_factory=dict)
    """Those who are to be in the sum, each with the parts for it. A crowd is here only once no more are awaited."""
    invited: Names = frozenset()
    """Those who have a personal link."""
    unfinished: Names = frozenset()
    """Those in `invited` who have yet to send."""
    awaits_signups: bool = False
    has_uploads: bool = False

    @cached_property
    def signups(self) -> Mapping[str, int]:
        """The node id of each sign-up in `uploads`."""
        return {name: each.node for name, each in self.uploads.items() if each.is_signup}

    @cached_property
    def checkers(self) -> Names:
        """The key holders who have yet to answer the range check of some upload."""
        unchecked = (own for each in self.uploads.values() for own in each.masked if own.is_in_range is None)
        return frozenset(holder for own in unchecked for holder in own.checkers)


@dataclass(frozen=True)
class Demand:
    """Whom a one-visit study asks and awaits. Training rounds have none: they ask every member until they answer."""

    has_model: bool
    earlier: Mapping[str, Spent]
    """For each annotator who has sent before, the part at which their next upload starts."""
    removing: Names
    """The key holders who are asked to open a leaver's upload."""
    asked: Names = frozenset()
    """The annotators who have no upload in this sum, or an outdated one."""
    awaited: Names = frozenset()
    """The annotators in `asked` whom the sum waits for, because they are not late."""
    wanted: Mapping[str, Coverage] = field(default_factory=dict)
    blocked: Names = frozenset()
    """Those whose answers went with a deleted sum, and can be sent again only to other key holders."""
    has_labels: bool = False
    is_ready: bool = True
    """Whether the server has encoded all the texts."""
    links: LinkDemand = field(default_factory=LinkDemand)
    groups: Mapping[str, str] = field(default_factory=dict)
    """The group of each annotator who has one."""

    def by_group(self, senders: Collection[str]) -> dict[str, list[str]]:
        """The senders of each group that has three or more, and under "" all the others."""
        sizes = Counter(self.groups.get(name, "") for name in senders)
        parts: dict[str, list[str]] = {}
        for name in senders:
            group = self.groups.get(name, "")
            parts.setdefault(group if sizes[group] >= FEWEST_IN_A_SUM else "", []).append(name)
        return parts

    def next_upload(self, name: str) -> Spent:
        """The part at which this annotator's next upload starts, and how many items earlier ones covered."""
        return self.earlier.get(name, Spent(0, 0))


@dataclass(frozen=True)
class Conditions:
    """All that a round depends on, besides its answers."""

    now: float
    invited: Mapping[str, int]
    """Each invited annotator's node id."""
    holders: tuple[Holder, ...] = ()
    """The key holders. Empty until all of them have registered a key."""
    online: Names = frozenset()
    arrived: Names = frozenset()
    """The clients that are connected, and have not answered since they connected."""
    why_paused: str = ""
    """Why no round may open or close. Usually empty."""
    has_labels: bool = True
    """Whether anyone is known to have labelled."""
    closed_at: float = 0.0
    """When the operator last ran 'flead close' for this round."""
    demand: Demand | None = None


@dataclass(frozen=True)
class RoundState:
    """One round at one moment. Its properties work out whom it asks, whom it awaits, and whether it may close."""

    policy: RoundPolicy
    number: int
    round: OpenRound
    """The part of the state that is saved in the spool, and survives a restart."""
    conditions: Conditions
    is_final: bool = False
    """Whether this is the final evaluation, in which the model of round `number` is scored and not trained."""
    phase: Phase = Phase.PENDING
    not_before: float = 0.0
    answers: Mapping[str, Outcome] = field(default_factory=dict)
    uploads: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Under `secure`, by sender: the id of each part of their upload."""
    coverage: Mapping[str, Coverage] = field(default_factory=dict)
    openings: Mapping[str, Lists] = field(default_factory=dict)
    """By key holder: the lists that they have answered for."""
    faults: int = 0
    """How often, since the server started, this round has restarted because its sum was unusable."""
    refused: Lists = field(default_factory=dict)
    """The one-visit lists that the holders would not open. The same lists are not offered again."""
    setback: str = ""
    """Why the round last had to start again."""

    @property
    def is_secure(self) -> bool:
        return self.policy.settings.privacy == "secure"

    @property
    def completed(self) -> int:
        """The last completed round."""
        return self.number if self.is_final else self.number - 1

    @cached_property
    def group(self) -> str:
        """The group id of the current instruction, which changes with each secure attempt."""
        keys = [holder.key for holder in self.round.holders]
        run = 0 if self.policy.settings.one_visit else self.round.run
        return attempt_group(self.round.group, run, keys) if self.is_secure else self.round.group

    @property
    def state(self) -> State:
        """The study's state, as shown to annotators and the operator."""
        if self.phase == Phase.COMPLETE:
            return State.SCORING if self.is_final else State.AVERAGING
        if self.is_idle:
            return State.FINISHED
        if self.conditions.why_paused:
            return State.PAUSED
        if self.phase == Phase.PENDING and not self.is_final:
            return State.BETWEEN_ROUNDS if self.has_enough_invited else State.WAITING_FOR_ANNOTATORS
        return State.SCORING if self.is_final else State.TRAINING

    @property
    def has_model(self) -> bool:
        """Whether this is a one-visit study that has a model already."""
        return self.conditions.demand is not None and self.conditions.demand.has_model

    @property
    def lacks_senders(self) -> bool:
        """Whether a one-visit study has a model, and too few senders, counted or awaited, for one more sum."""
        demand = self.conditions.demand
        if not (demand and demand.has_model) or self.phase not in (Phase.PENDING, Phase.COLLECTING):
            return False
        senders = self.counted.union(demand.awaited, demand.links.uploads)
        return len(senders) < self.policy.settings.fewest_in_a_sum and not demand.links.awaits_signups

    @property
    def links(self) -> LinkDemand:
        return self.conditions.demand.links if self.conditions.demand else LinkDemand()

    @property
    def awaits_signups(self) -> bool:
        return self.links.awaits_signups and not self.is_overdue

    @property
    def is_idle(self) -> bool:
        """Whether a one-visit study has nothing to do until more annotators send. It then counts as finished."""
        return self.lacks_senders and not self.removing

    @property
    def removing(self) -> Names:
        """The key holders who are asked to open a leaver's upload."""
        return self.conditions.demand.removing if self.conditions.demand else frozenset()

    @property
    def is_reading(self) -> bool:
        """Whether a one-visit study's server is still encoding the texts."""
        return self.conditions.demand is not None and not self.conditions.demand.is_ready

    def asks(self, name: str) -> bool:
        """Whether the round has an instruction for this annotator now."""
        demand = self.conditions.demand
        return (
            self.is_asking and name in self.members and (name in demand.asked if demand else name not in self.counted)
        )

    @property
    def has_enough_invited(self) -> bool:
        """Whether there are annotators enough for the round to open."""
        is_enough = len(self.conditions.invited) >= self.policy.settings.needed_to_open
        return is_enough or self.is_final or self.has_model or self.links.awaits_signups or self.links.has_uploads

    @cached_property
    def members(self) -> Names:
        """The round's members, less those who have been revoked since they were asked."""
        return frozenset(self.conditions.invited.keys() & self.round.members)

    @property
    def is_asking(self) -> bool:
        """Whether members can answer. Nothing can be masked until the holders' keys are known."""
        has_keys = bool(self.round.holders) or not self.is_secure
        return self.phase == Phase.COLLECTING and has_keys and not self.is_reading

    @cached_property
    def counted(self) -> Names:
        """The members whose answer has been accepted."""
        return frozenset(name for name, outcome in self.answers.items() if outcome.is_accepted)

    @cached_property
    def expected(self) -> Names:
        """Members who have not answered, or have said that they are still labelling."""
        if demand := self.conditions.demand:
            return self.members & demand.awaited
        return self.members - {name for name, outcome in self.answers.items() if outcome != Outcome.LABELLING}

    @property
    def is_closed(self) -> bool:
        """Whether the operator has run 'flead close' since the round opened."""
        return self.conditions.closed_at >= self.round.opened_at > 0

    @property
    def quorum(self) -> int:
        """How many accepted answers the round needs. After 'flead close' or a first model, the fewest for a sum."""
        is_lowest = self.is_closed or self.has_model
        return self.policy.settings.fewest_in_a_sum if is_lowest else self.policy.quorum(self.conditions.invited)

    @property
    def due(self) -> float | None:
        """When the round stops waiting for those who have not answered.

        The final evaluation has `final_wait`, extended while someone whom it awaits is connected. For a key holder,
        the extension counts from when the list is fixed.
        """
        if not self.is_final:
            return self.policy.due(self.round.labelled_at)
        awaited = self.unopened if self.phase == Phase.OPENING else self.expected
        asked_at = max(self.round.opened_at, self.round.ready_at or 0)
        at_work = asked_at + FINAL_WAIT_WHILE_CONNECTED if awaited & self.conditions.online else 0
        return max(self.round.opened_at + self.policy.settings.final_wait, at_work)

    @property
    def is_overdue(self) -> bool:
        """Whether the deadline has passed, or the operator has closed the round."""
        return self.is_closed or (self.due is not None and self.conditions.now >= self.due)

    @cached_property
    def awaited(self) -> Names:
        """The members whom the round waits for, once it has its quorum.

        Those whose uploads a restart has voided came in time, so they get one more `deadline` to send again.
        """
        if not self.is_overdue:
            return self.expected
        due = self.policy.due(restarted_at := self.round.restarted_at)
        is_over = self.is_final or self.conditions.closed_at > restarted_at or (due and self.conditions.now >= due)
        return frozenset() if is_over else self.expected.intersection(self.round.resenders)

    @property
    def is_refused(self) -> bool:
        """Whether the key holders have refused to open the very uploads that the round has now."""
        return bool(self.refused) and self.lists == self.refused

    @property
    def may_close(self) -> bool:
        """Whether the round awaits no more annotators, and has its quorum."""
        return not (self.awaited or self.awaits_signups or self.is_refused) and (
            self.is_final or len(self.counted) >= self.quorum
        )

    @cached_property
    def unopened(self) -> Names:
        """The key holders whose opening the round has yet to get."""
        return frozenset(holder.name for holder in self.round.holders) - self.openings.keys()

    @cached_property
    def awaited_holders(self) -> Names:
        """The key holders who alone keep the round from closing.

        The list is fixed only once a holder is there to take it, so that an upload is in time until then. A holder
        who is also a member must come anyway, and so is never left out for being late.
        """
        if self.phase == Phase.OPENING:
            return self.unopened
        if self.removing:
            return self.removing
        if self.phase != Phase.COLLECTING or not self.may_close or self.is_final:
            return frozenset()
        if self.links.checkers:
            return self.links.checkers
        heard = self.counted | (self.answers.keys() - self.conditions.arrived)
        if unheard := (self.unopened & (self.expected if self.conditions.demand else self.members)) - heard:
            return unheard
        return frozenset() if self.unopened & self.conditions.online else self.unopened

    @property
    def vanished(self) -> Names:
        """Offline key holders who have blocked a round with a deadline for so long that others should take over."""
        deadline, since = self.policy.settings.deadline, self.round.ready_at
        if deadline is None or since is None or self.conditions.now < since + max(deadline, HOLDER_PATIENCE):
            return frozenset()
        return self.awaited_holders - self.conditions.online - self.removing

    @cached_property
    def lists(self) -> Lists:
        """The uploads that the holders are, or would be, asked to open. A part with under three senders is left out."""
        lists: dict[str, dict[str, str]] = {}
        for name in self.round.listed or sorted(self.counted):
            for part, upload in self.uploads.get(name, {}).items():
                lists.setdefault(part, {})[name] = upload
        if (demand := self.conditions.demand) and demand.groups:
            updates = lists.pop(Purpose.UPDATE, {})
            for group, names in demand.by_group(updates).items():
                lists[Purpose.UPDATE.key(group)] = {name: updates[name] for name in names}
        return {part: each for part, each in lists.items() if len(each) >= FEWEST_IN_A_SUM}

    @property
    def update_lists(self) -> Lists:
        """The `lists` of updates: one, or one for each group."""
        return {part: each for part, each in self.lists.items() if Purpose.of(part) == Purpose.UPDATE}

    def opened(self, part: str) -> tuple[str, ...]:
        """The senders of a part's sum, if all holders have answered for one list whose uploads are all here."""
        first, *others = [lists.get(part, {}) for lists in self.openings.values()] or [{}]
        is_here = all(self.uploads.get(name, {}).get(Purpose.of(part)) == upload for name, upload in first.items())
        is_open = not self.unopened and is_here and all(each == first for each in others)
        return tuple(sorted(first)) if is_open and len(first) >= FEWEST_IN_A_SUM else ()

    @property
    def opened_updates(self) -> dict[str, tuple[str, ...]]:
        """The senders of each sum of updates that is open, by its list. With groups there may be several.

        After a restore, the holders may answer two lists with the same earlier one, which counts once.
        """
        parts = {self.opened(part): part for part in self.update_lists}
        return {part: senders for senders, part in parts.items() if senders}
