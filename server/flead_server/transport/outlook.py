"""What the round loop last saw of the open round, from which each annotator is told where they stand."""

import math
from dataclasses import dataclass, field, replace

from flead_common.protocol.frames import Notice
from flead_common.protocol.words import Place


@dataclass(frozen=True)
class Outlook:
    round: int = -1
    """The last completed one."""
    due: float | None = None
    is_last_call: bool = False
    members: frozenset[str] | None = None
    """None until it is settled who is in the round."""
    done: frozenset[str] = frozenset()
    """Those who are done if nothing is asked of them."""
    stay: frozenset[str] = frozenset()
    looked_at: float = field(default=math.inf, compare=False)
    """On the monotonic clock. An annotator who has connected or answered since then stays for the next look."""

    def told_to(self, name: str, acted_at: float, notice: Notice) -> Notice:
        if notice.round != self.round:
            return notice
        if notice.asked:
            place = Place.ASKED
        elif self.members is None:
            place = Place.EARLY
        else:
            place = Place.DONE if name in self.done else Place.ASKED if name in self.members else Place.LEFT_OUT
        stay = name in self.stay or acted_at > self.looked_at
        return replace(notice, place=place, due=float(self.due or 0), is_last_call=self.is_last_call, stay=stay)
