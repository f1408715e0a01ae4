"""`leave-requests.json`: who has asked to be withdrawn. Only the running server writes it."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from flead_common.study import records
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import RosterEntry
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder


@dataclass(frozen=True)
class LeaveRequest:
    name: str
    node: int
    time: float


def _read(folder: StudyFolder) -> list[LeaveRequest]:
    if not folder.leave_requests.exists():
        return []
    return stored.load(folder.leave_requests, lambda raw: records.load(list[LeaveRequest], raw["requests"]))


def note_request(folder: StudyFolder, annotator: RosterEntry) -> bool:
    """Store an annotator's request to be withdrawn. Returns False if it was stored already."""
    requests = _read(folder)
    if any((each.name, each.node) == (annotator.name, annotator.node) for each in requests):
        return False
    requests.append(LeaveRequest(annotator.name, annotator.node, time.time()))
    stored.store(folder.leave_requests, {"requests": [asdict(each) for each in requests]})
    return True


def open_requests(folder: StudyFolder, everyone: Mapping[str, RosterEntry], ledger: Ledger) -> list[LeaveRequest]:
    """The requests still to be acted on. One ends with a withdrawal, or if its annotator is revoked and rejoins."""
    nodes = {name: annotator.node for name, annotator in everyone.items()}
    current = [each for each in _read(folder) if nodes.get(each.name) == each.node]
    return [each for each in current if not ledger.covering(each.name, each.node)]
