"""The choice of a study's aggregator."""

from flead_server.membership.mask_keys import MaskKeys
from flead_server.rounds.anytime.aggregator import SummedAnytime
from flead_server.rounds.anytime.listing import Lister, OpenVotes
from flead_server.rounds.collection import Collecting
from flead_server.rounds.gathering import Gathering
from flead_server.rounds.in_clear import InClear
from flead_server.rounds.sum_log import SumLog
from flead_server.storage.folder import StudyFolder
from flead_server.transport.admission import Gate


def aggregator_of(gathering: Gathering, folder: StudyFolder, gate: Gate, tallies: OpenVotes | None) -> Collecting:
    if (kind := gathering.policy.settings.aggregator) == "clear":
        return InClear(gathering)
    if kind == "anytime":
        aggregator = SummedAnytime(Lister(gathering, MaskKeys.read(folder), SumLog.read(folder.sum_log), tallies))
        gate.register = aggregator.register
        return aggregator
    # Flower's workflow takes a second to import, and memory that no other study needs.
    from flead_server.rounds.together.aggregator import SummedTogether

    return SummedTogether(gathering, SumLog.read(folder.sum_log))
