"""Who is on a sum's list, and when a sum is abandoned for one with another list. It is pure.

A new list costs everyone who has uploaded another upload, and those who have left another visit. So it changes freely
only until the first upload.
"""

from collections.abc import Sequence
from dataclasses import dataclass

Names = frozenset[str]


@dataclass(frozen=True)
class Roll:
    """How a round stands."""

    sample: Names
    """Those whom the round asks."""
    reserves: Sequence[str]
    quorum: int
    present: Names
    """Those who have a key, and have not gone missing."""
    online: Names = frozenset()
    listed: Names = frozenset()
    uploaded: Names = frozenset()
    done: Names = frozenset()
    """They have uploaded, and given up their seeds."""
    unable: Names = frozenset()
    """They are listed, and have said that they have no update to give."""
    ready: Names = frozenset()
    """They are not listed, and have said that they have one."""
    returning: Names = frozenset()
    """They have been missing, and may have cost the others an upload already."""
    awaits_keys: bool = False
    """No sum has been listed yet, and some of the sample have yet to register."""
    is_broken: bool = False
    """The sum can never be completed, or must not be."""
    has_deadline: bool = False
    is_overdue: bool = False
    is_last: bool = False

    @property
    def wanted(self) -> Names:
        """The list that would be made now. It is empty if it would fall short of the quorum."""
        able = self.present - self.unable
        chosen = able & self.sample
        spare = [name for name in self.reserves if name in able]
        chosen = chosen.union(spare[: max(0, self.quorum - len(chosen))])
        return chosen if len(chosen) >= self.quorum else frozenset()

    @property
    def awaited(self) -> Names:
        return self.listed - self.done - self.unable


def next_list(roll: Roll) -> Names | None:
    """None to go on as before. An empty list abandons the sum, and waits until there can be another."""
    wanted = roll.wanted
    if roll.is_broken:
        return wanted
    if not roll.listed:
        return wanted if wanted and (roll.is_overdue or not roll.awaits_keys) else None
    if wanted and wanted != roll.listed:
        is_free = not roll.uploaded
        # With a deadline, one who lacks labels has until then, unless leaving them out sends nobody on a second trip.
        drops_the_unable = roll.unable and (roll.uploaded <= roll.online or not (roll.has_deadline or roll.awaited))
        # After the last round there is no other for a newcomer.
        takes_a_newcomer = roll.is_last and (roll.ready - roll.returning) & wanted
        if is_free or drops_the_unable or takes_a_newcomer:
            return wanted
    sure = roll.done | (roll.ready & roll.sample)
    sure = sure.union([name for name in roll.reserves if name in roll.ready][: max(0, roll.quorum - len(sure))])
    return sure if roll.is_overdue and len(sure) >= roll.quorum else None
