"""How far a study has come, by its audit log and its checkpoints on disk, which may be damaged or gone."""

import json
import mmap
import re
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
    """The audit log's entries of these `kinds`, or else all those near its end, since a long study's log is large.

    Their `time` is in seconds since 1970. A line that cannot be read is passed over.
    """
    mark = re.compile(f'"event": "(?:{"|".join(kinds or Kind)})"'.encode())
    # An empty file cannot be mapped, which is a ValueError.
    with (
        suppress(FileNotFoundError, ValueError),
        audit.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log,
    ):
        for place in reversed([each.start() for each in mark.finditer(log, 0 if kinds else len(log) - _NEAR_THE_END)]):
            log.seek(log.rfind(b"\n", 0, place) + 1)
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(log.readline())
                yield entry | {"event": Kind(entry["event"]), "time": datetime.fromisoformat(entry["time"]).timestamp()}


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
def _verified(checkpoints: Path, number: int, _files: tuple[tuple[int, ...], ...]) -> Record | None:
    """A checkpoint's record, or None if it is damaged. Every byte is read, but only once while its files stay."""
    try:
        return Checkpoints(checkpoints).open(number).record
    except (Damaged, FileNotFoundError):
        return None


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
    def whole(number: int) -> Record | None:
        found = _verified(store.path, number, tuple(map(signature, sorted(store.folder(number).glob("*")))))
        # The server may have pruned or erased it meanwhile.
        if not found and store.folder(number).exists():
            damaged.append(number)
        return found

    stored = store.rounds()
    record = next(filter(None, map(whole, reversed(stored))), None)
    # An export takes the curve from the newest record that can be read, even if its weights cannot.
    newest = store.newest_record() if damaged else record
    export = newest.export(stored, settings.averaged_rounds, lambda number: bool(whole(number))) if newest else None
    completed = record.round if record else 0
    warnings = [
        f"The checkpoint of round {number} is damaged. {_RESTORE}, or "
        + ("start the server anew to run that round again." if number > completed else "an export will pass it over.")
        for number in damaged
    ]
    return Saved(record, export, _sizes(folder, record) if record else [], [*warnings, *_missing(folder)])
