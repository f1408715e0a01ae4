"""`withdrawals.json`: every withdrawal, begun or done. Whoever writes it holds the study's edit lock.

`leave-requests.json`: who has asked to be withdrawn. Only the running server writes it.
"""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from flead_common.study import records
from flead_server.membership.roster import RosterEntry
from flead_server.membership.sampling import Absences, Sampling
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder

_WRITING_REQUESTS = threading.Lock()


@dataclass(frozen=True)
class Deletion:
    """What a withdrawal deletes."""

    completed: int
    """The last round that was completed before the withdrawal."""
    back_to: int
    """The last round that is kept."""
    checkpoints: list[str]
    """The names of the checkpoint folders to delete."""
    final_scores: list[int]
    """The rounds that are kept, but whose scores from a final evaluation are deleted."""
    answers: list[str]
    """The names of the spool files to delete."""
    sums: int | None = None
    """How many opened one-visit sums held the annotator's answers. None if the model is not fitted to such sums."""


@dataclass(frozen=True)
class Withdrawal:
    number: int
    name: str
    node: int
    """The annotator's node id. Someone who is invited again afterwards gets a higher one."""
    begun_at: float
    loss: Deletion | None = None
    """What to delete. Recorded first, since deleting destroys the evidence from which it is worked out."""
    is_done: bool = False


@dataclass(frozen=True)
class Ledger:
    """A study's withdrawals by number, and who was absent from the rounds that they undid."""

    withdrawals: Mapping[int, Withdrawal] = field(default_factory=dict)
    sampling: Sampling = field(default_factory=Sampling)

    @property
    def pending(self) -> list[Withdrawal]:
        return [each for each in self.withdrawals.values() if not each.is_done]

    def covering(self, name: str, node: int) -> Withdrawal | None:
        """The withdrawal that takes out what `name` sent under the node id `node`, if there is one."""
        return next((each for each in self.withdrawals.values() if each.name == name and each.node >= node), None)

    def put(self, withdrawal: Withdrawal, sampling: Sampling | None = None) -> "Ledger":
        """A copy with `withdrawal` added or updated, and with `sampling` if it is given."""
        return Ledger({**self.withdrawals, withdrawal.number: withdrawal}, sampling or self.sampling)

    @classmethod
    def read(cls, folder: StudyFolder) -> "Ledger":
        return stored.load(folder.withdrawals, cls._parse) if folder.withdrawals.exists() else cls()

    @classmethod
    def _parse(cls, raw: dict[str, Any]) -> "Ledger":
        entries = records.load(list[Withdrawal], raw["withdrawals"])
        repeats = {each.pop("round"): records.load(Absences, each) for each in raw["repeats"]}
        return cls({each.number: each for each in entries}, Sampling(repeats))

    def write(self, folder: StudyFolder) -> None:
        repeats = [
            {"round": number, "uninvited": sorted(absent.uninvited), "missed": sorted(absent.missed)}
            for number, absent in self.sampling.repeats.items()
        ]
        stored.store(folder.withdrawals, {"withdrawals": list(self.withdrawals.values()), "repeats": repeats})


@dataclass(frozen=True)
class LeaveRequest:
    name: str
    node: int
    time: float


def _requests(folder: StudyFolder) -> list[LeaveRequest]:
    if not folder.leave_requests.exists():
        return []
    return stored.load(folder.leave_requests, lambda raw: records.load(list[LeaveRequest], raw["requests"]))


def store_request(folder: StudyFolder, name: str, node: int) -> bool:
    """Store an annotator's request to be withdrawn. Returns False if it was stored already."""
    with _WRITING_REQUESTS:
        requests = _requests(folder)
        if is_new := not any((each.name, each.node) == (name, node) for each in requests):
            requests.append(LeaveRequest(name, node, time.time()))
            stored.store(folder.leave_requests, {"requests": requests})
    return is_new


def open_requests(folder: StudyFolder, everyone: Mapping[str, RosterEntry], ledger: Ledger) -> list[LeaveRequest]:
    """The requests still to be acted on. One ends with a withdrawal, or if its annotator is revoked and rejoins."""
    current = (each for each in _requests(folder) if each.name in everyone and everyone[each.name].node == each.node)
    return [each for each in current if not ledger.covering(each.name, each.node)]
