"""What a withdrawal does to the opened sums of a one-visit study. Nothing here changes a file."""

from dataclasses import dataclass

from flead_common.study.settings import Settings
from flead_server.membership.roster import Roster
from flead_server.storage.folder import StudyFolder
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.demand import leavers


@dataclass(frozen=True)
class SumFate:
    """Of a sum that has the leaver's answers."""

    others: dict[str, int]
    """How many answers everyone else has in it."""
    holders: list[str]
    why_lost: str
    """Empty if the leaver can be taken out, and the others stay."""


def fates(folder: StudyFolder, settings: Settings, name: str) -> list[SumFate]:
    sums = read_sums(folder)
    leaving = {name, *(each for _, each in leavers(folder, sums))}
    nodes = {other: each.node for other, each in Roster(folder.roster).with_kits().items() if other != name}
    return [
        SumFate(
            {other: own.answers for other, own in each.senders.items() if other not in leaving},
            [holder.name for holder in each.holders],
            each.why_lost(leaving, nodes, settings.fewest_in_a_sum),
        )
        for each in sums
        if name in each.senders
    ]
