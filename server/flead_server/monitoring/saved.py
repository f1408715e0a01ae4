"""How far a study has come, by its audit log and its checkpoints on disk, which may be damaged or gone."""

import json
import mmap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.study.settings import Settings
from flead_server.events import Kind
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import Roster
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Export, Record
from flead_server.storage.stored import Damaged

_RESTORE = "Restore the study's folder from a backup"
_NEAR_THE_END = 2**18


def newest_first(audit: Path, *kinds: Kind) -> Iterator[dict[str, Any]]:
    """The audit log, read from its end, since a long study's log is large.

    The entries of these kinds, or else all those near the end. Their `time` is in seconds since 1970.
    """
    patterns = [f'"event": "{kind}"'.encode() for kind in kinds]
    for line in _lines_backwards(audit, None if kinds else _NEAR_THE_END):
        if not patterns or any(each in line for each in patterns):
            try:
                entry = json.loads(line)
                entry |= {"event": Kind(entry["event"]), "time": datetime.fromisoformat(entry["time"]).timestamp()}
            except (ValueError, KeyError, TypeError):
                continue
            yield entry


def _lines_backwards(path: Path, most_bytes: int | None) -> Iterator[bytes]:
    # An empty file cannot be mapped, which is a ValueError.
    with (
        suppress(FileNotFoundError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log,
    ):
        end = len(log)
        while end > max(0, len(log) - (most_bytes or len(log))):
            start = log.rfind(b"\n", 0, end - 1) + 1
            yield log[start:end]
            end = start


def _logged_round(audit: Path) -> int:
    """The last round that was completed and that no withdrawal has undone."""
    rounds = (entry.get("round") for entry in newest_first(audit, Kind.ROUND_CLOSED, Kind.WITHDRAWN))
    return next((number for number in rounds if isinstance(number, int)), 0)


def last_connected(audit: Path) -> dict[str, float]:
    """When each annotator's connection last began or ended, as far as the log's end tells."""
    times: dict[str, float] = {}
    for entry in newest_first(audit):
        if entry["event"] in (Kind.CONNECTED, Kind.DISCONNECTED):
            times.setdefault(str(entry.get("annotator")), entry["time"])
    return times


@dataclass(frozen=True)
class RoundSize:
    round: int
    annotators: int
    """How many shaped it."""
    asked: int | None
    """How many were asked, and have not been revoked since."""


class Saved(NamedTuple):
    record: Record | None
    """That of the newest whole checkpoint, from which a server would go on."""
    export: Export | None
    sizes: list[RoundSize]
    warnings: list[str]


@lru_cache(256)
def _is_whole(checkpoints: Path, number: int, _files: tuple[tuple[int, ...], ...]) -> bool:
    """It reads every byte, so the verdict is kept for as long as the files stay as they are."""
    try:
        Checkpoints(checkpoints).open(number)
    except (Damaged, FileNotFoundError):
        return False
    return True


@lru_cache(8)
def _logged_sizes(audit: Path, without: frozenset[str], _checkpoint_at: float) -> dict[int, int]:
    """How many annotators each round was opened for. Of a round that ran again, the last run counts."""
    sizes: dict[int, int] = {}
    for entry in newest_first(audit, Kind.ROUND_OPENED):
        with suppress(KeyError, TypeError):
            sizes.setdefault(entry["round"], len(set(entry["members"]) - without))
    return sizes


def _sizes(folder: StudyFolder, record: Record) -> list[RoundSize]:
    revoked = frozenset(name for name, entry in Roster(folder.roster).everyone().items() if not entry.is_invited)
    shaped, asked = record.sizes, _logged_sizes(folder.audit, revoked, record.time)
    return [RoundSize(number, shaped[str(number)], asked.get(number)) for number in sorted(map(int, shaped))]


def _missing(folder: StudyFolder) -> Iterator[str]:
    # The log is read first, since a round is logged after its checkpoint is written.
    logged = _logged_round(folder.audit)
    present, given_up = max(Checkpoints(folder.checkpoints).rounds(), default=0), f"lost-{logged:06d}"
    is_known = (folder.checkpoints / given_up).exists() or any(folder.checkpoints.glob(f"damaged-{logged:06d}-*"))
    if logged > present and not is_known and not Ledger.read(folder).pending and logged == _logged_round(folder.audit):
        left = f"ends at round {present}" if present else "holds no trained round"
        yield (
            f"The audit log says that round {logged} was completed, but {folder.checkpoints.name}/ {left}. {_RESTORE}. "
            f"To train again from round {present + 1} instead, create an empty folder named "
            f"{folder.checkpoints.name}/{given_up} in the study's folder, and start the server."
        )


def require_logged_checkpoints(folder: StudyFolder) -> None:
    """Raise `UserError` if checkpoints that the audit log names are gone.

    A server that went on without them would spend the annotators' work again, and nobody would know.
    """
    for problem in _missing(folder):
        raise UserError(f"{folder.path}: {problem}")


def read_saved(folder: StudyFolder, settings: Settings) -> Saved:
    """The newest whole checkpoint, and what an export would write."""
    store, damaged = Checkpoints(folder.checkpoints), []

    @cache
    def is_whole(number: int) -> bool:
        files = tuple(signature(file) for file in sorted(store.folder(number).glob("*")))
        is_whole = _is_whole(store.path, number, files)
        # The server may have pruned it meanwhile.
        if not is_whole and store.folder(number).exists():
            damaged.append(number)
        return is_whole

    stored = store.rounds()
    try:
        record = next((store.record(number) for number in reversed(stored) if is_whole(number)), None)
    except Damaged:
        # A withdrawal has just erased it.
        record = store.newest_record()
    # An export takes the curve from the newest record that can be read, even if its weights cannot.
    newest = store.newest_record() if damaged else record
    export = newest.export(stored, settings.averaged_rounds, is_whole) if newest else None
    completed = record.round if record else 0
    warnings = [
        f"The checkpoint of round {number} is damaged. {_RESTORE}, or "
        + ("start the server anew to run that round again." if number > completed else "an export will pass it over.")
        for number in damaged
    ]
    return Saved(record, export, _sizes(folder, record) if record else [], [*warnings, *_missing(folder)])
