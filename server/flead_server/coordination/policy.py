"""Who is asked in a round, and when it may close. It is pure, and the same over the network and in one process."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field

from flead_common.study.settings import Settings
from flead_server.membership.sampling import Absences, Sampling, drawn

Invited = Mapping[str, int]
"""Each invited annotator's node id. A later invitation has a higher id."""
_LONGEST_LAST_CALL = 3600.0


@dataclass(frozen=True)
class RoundPolicy:
    """Client sampling, quorum and deadline. After a withdrawal, `sampling` replays the first run's absences."""

    settings: Settings
    sampling: Sampling = field(default_factory=Sampling)

    def quorum(self, invited: Collection[str]) -> int:
        """How many updates a round needs, where these annotators are `invited`."""
        return self.settings.quorum_of(len(invited))

    def opens_at(self, number: int, last_closed: float) -> float:
        """When round `number` may open, or 0 for at once.

        `round_interval` gives people time to label, so it does not apply to a round that a withdrawal makes run again.
        """
        interval = self.settings.round_interval
        return (
            last_closed + interval
            if interval and not self.settings.one_visit and number > 1 and number not in self.sampling.repeats
            else 0.0
        )

    def members(self, invited: Invited, number: int) -> list[str]:
        """Who is asked when round `number` opens."""
        return self.sampling.members(invited, self.settings, number)

    @property
    def takes_newcomers(self) -> bool:
        """Whether someone may join a round that is open.

        Not in a plain study of annotators' own texts, whose rounds a withdrawal repeats bit for bit.
        """
        return self.settings.privacy == "secure" or self.settings.has_texts or self.settings.one_visit

    def newcomers(self, invited: Invited, number: int, members: Collection[str], online: Set[str]) -> list[str]:
        """Who joins the open round. In a rerun after a withdrawal, those absent the first time join only if online."""
        room = self.settings.most_in_a_round - len(invited.keys() & members)
        if not (self.takes_newcomers and room > 0 and (others := invited.keys() - members)):
            return []
        absent = self.sampling.repeats.get(number, Absences())
        return sorted(others - ((absent.uninvited | absent.missed) - online))[:room]

    def reserves(self, invited: Invited, number: int, members: Collection[str], expected: int) -> list[str]:
        """The further annotators to ask so as to reach the quorum, if only `expected` members can give an update."""
        if (lacking := self.quorum(invited) - expected) <= 0:
            return []
        others = invited.keys() - members
        return [name for name in self.sampling.reserves(invited, self.settings, number) if name in others][:lacking]

    def scorers(self, invited: Invited, number: int) -> list[str]:
        """Who scores the model of round `number`, if that is the last."""
        return drawn(invited, self.settings.seed, number + 1)[: self.settings.most_in_a_round]

    def due(self, since: float | None) -> float | None:
        """The deadline, where it counts from `since`."""
        return None if self.settings.deadline is None or since is None else since + self.settings.deadline

    def is_last_call(self, due: float | None, now: float) -> bool:
        """In the last tenth of a round's time, and an hour at most, those still labelling send what they have."""
        return (
            not self.settings.one_visit
            and due is not None
            and now + min((self.settings.deadline or 0) / 10, _LONGEST_LAST_CALL) >= due
        )
