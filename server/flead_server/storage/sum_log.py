"""`sums.json`: how many lists of each round have been fixed for the key holders. It outlives a withdrawal.

Holders open a person's slot once, so a round that runs again must ask for a new slot. Its number comes from here.
"""

from flead_common.study import records
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder


def read_runs(folder: StudyFolder) -> dict[int, int]:
    """By the round's number."""
    if not folder.sum_log.exists():
        return {}
    return stored.load(folder.sum_log, lambda raw: records.load(dict[int, int], raw["updates"]))


def note_list(folder: StudyFolder, number: int, run: int) -> None:
    if (runs := read_runs(folder)).get(number, 0) <= run:
        stored.store(folder.sum_log, {"updates": {**runs, number: run + 1}})
