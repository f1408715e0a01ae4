"""How far a study has come, by its checkpoints as they are on disk: some may be damaged, or gone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.study.settings import Settings
from flead_server.events import Kind
from flead_server.membership.ledger import Ledger
from flead_server.monitoring.recent import logged_round, members_by_round
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Export, Record
from flead_server.storage.stored import Damaged

_RESTORE = "Restore the study's folder from a backup"


@dataclass(frozen=True)
class RoundSize:
    round: int
    annotators: int
    """How many shaped it."""
    asked: int | None
    """How many were asked, and have not been revoked since."""

    @property
    def is_minority(self) -> bool:
        return 2 * self.annotators < (self.asked or 0)


@dataclass(frozen=True)
class Saved:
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
def _logged_sizes(audit: Path, kind: Kind, without: frozenset[str], _checkpoint_at: float) -> dict[int, int]:
    return members_by_round(audit, kind, without)


def _sizes(folder: StudyFolder, record: Record, revoked: frozenset[str]) -> list[RoundSize]:
    shaped = {int(number): size for number, size in record.sizes.items()}
    asked = _logged_sizes(folder.audit, Kind.ROUND_OPENED, revoked, record.time)
    return [RoundSize(each, shaped[each], asked.get(each)) for each in range(1, record.round + 1) if each in shaped]


def _missing(folder: StudyFolder) -> Iterator[str]:
    # The log is read first, since a round is logged after its checkpoint is written.
    logged = logged_round(folder.audit)
    present, given_up = max(Checkpoints(folder.checkpoints).rounds(), default=0), f"lost-{logged:06d}"
    is_known = (folder.checkpoints / given_up).exists() or any(folder.checkpoints.glob(f"damaged-{logged:06d}-*"))
    if logged > present and not is_known and not Ledger.read(folder).pending and logged == logged_round(folder.audit):
        left = f"ends at round {present}" if present else "holds no trained round"
        yield (
            f"The audit log says that round {logged} was completed, but {folder.checkpoints.name}/ {left}. {_RESTORE}. "
            f"To train again from round {present + 1} instead, create an empty folder named "
            f"{folder.checkpoints.name}/{given_up} in the study's folder, and start the server."
        )


def require_logged_checkpoints(folder: StudyFolder) -> None:
    """A server that went on without them would spend the annotators' work again, and nobody would know."""
    for problem in _missing(folder):
        raise UserError(f"{folder.path}: {problem}")


def read_saved(folder: StudyFolder, settings: Settings, revoked: frozenset[str]) -> Saved:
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
    return Saved(record, export, _sizes(folder, record, revoked) if record else [], [*warnings, *_missing(folder)])
