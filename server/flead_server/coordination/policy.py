"""Who is asked in a round, and when it may close. It is pure, and the same over the network and in one process."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from flead_common.study.settings import Settings
from flead_server.membership.sampling import Sampling, drawn

Invited = Mapping[str, int]
"""Each annotator's node. A later invitation has a higher one."""
_LONGEST_LAST_CALL = 3600.0


@dataclass(frozen=True)
class RoundPolicy:
    settings: Settings
    sampling: Sampling = field(default_factory=Sampling)

    def quorum(self, invited: Collection[str]) -> int:
        return self.settings.quorum_of(len(invited))

    def opens_at(self, number: int, not_before: float) -> float:
        """The interval gives people time to label, which they have had if the round has opened before."""
        return 0 if number in self.sampling.repeats else not_before

    def members(self, invited: Invited, number: int) -> list[str]:
        return self.sampling.members(invited, self.settings, number)

    def reserves(self, invited: Invited, number: int, members: Collection[str], expected: int) -> list[str]:
        """Who is asked too, if only `expected` of the members can still give an update."""
        if (lacking := self.quorum(invited) - expected) <= 0:
            return []
        others = invited.keys() - members
        return [name for name in self.sampling.reserves(invited, self.settings, number) if name in others][:lacking]

    def scorers(self, invited: Invited, number: int) -> list[str]:
        """Who scores the model of round `number`, if that is the last."""
        return drawn(invited, self.settings.seed, number + 1)[: self.settings.most_in_a_round]

    def due(self, opened_at: float) -> float | None:
        return None if self.settings.deadline is None else opened_at + self.settings.deadline

    def is_overdue(self, opened_at: float, now: float) -> bool:
        return (due := self.due(opened_at)) is not None and now >= due

    def is_last_call(self, opened_at: float, now: float) -> bool:
        """In the last tenth of a round's time, and an hour at most, those still labelling send what they have."""
        return self.is_overdue(opened_at, now + min((self.settings.deadline or 0) / 10, _LONGEST_LAST_CALL))

    def may_close(self, invited: Collection[str], answered: int, awaited: int, opened_at: float, now: float) -> bool:
        return answered >= self.quorum(invited) and (not awaited or self.is_overdue(opened_at, now))

    def caution(self, number: int, answered: int, asked: int) -> str | None:
        if 2 * answered >= asked:
            return None
        return (
            f"Round {number} closes on a minority: {answered} of the {asked} annotators who were asked. The model "
            "leans towards their views. To wait for more, raise quorum or deadline."
        )
