"""The open round on disk: who is in it, and the answers that have come. A restarted server picks it up from here."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from flead_common.files import PARTIAL, sync_folder
from flead_common.protocol.codes import Outcome, sum_group
from flead_common.study import records
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder


def read_runs(folder: StudyFolder) -> dict[int, int]:
    """Read `sums.json`: by round number, how many lists have been fixed for the key holders.

    Holders open a person's slot only once, so a round that runs again needs a new slot, whose run number comes from
    here. The file outlives a withdrawal.
    """
    if not folder.sum_log.exists():
        return {}
    return stored.load(folder.sum_log, lambda raw: records.load(dict[int, int], raw["updates"]))


def note_list(folder: StudyFolder, number: int, run: int) -> None:
    if (runs := read_runs(folder)).get(number, 0) <= run:
        stored.store(folder.sum_log, {"updates": {**runs, number: run + 1}})


@dataclass(frozen=True)
class Holder:
    name: str
    node: int
    key: str
    """Their public key, in hexadecimal."""


def keys_of(holders: Iterable[Holder]) -> list[str]:
    """What a seed is sealed to. A holder who is invited again has a new node, and may well have the same key."""
    return [each.key for each in holders]


@dataclass(frozen=True)
class OpenRound:
    group: str
    opened_at: float = 0.0
    members: tuple[str, ...] = ()
    labelled_at: float | None = None
    """The deadline counts from here: the round's opening or, if nobody had labelled then, the first sign of a label."""
    holders: tuple[Holder, ...] = ()
    """Under `secure`, the key holders to whom the uploads' seeds are encrypted."""
    run: int = 0
    """How many earlier lists of this round were fixed for the holders."""
    listed: Mapping[str, int] = field(default_factory=dict)
    """The node of each sender, once the list is fixed."""
    ready_at: float | None = None
    """Since when the round has waited only for key holders."""
    restarted_at: float = 0.0
    resenders: tuple[str, ...] = ()
    """Those whose uploads a restart has voided."""
    outdated: tuple[str, ...] = ()
    """In a one-visit study, the annotators who have an upload in this round, and from whom a fuller one is awaited."""


@dataclass(frozen=True)
class _Closing:
    group: str
    time: float


_Stored = TypeVar("_Stored", OpenRound, _Closing)


def _of_group(path: Path, kind: type[_Stored], group: str) -> _Stored | None:
    with suppress(stored.Damaged):
        found = stored.read(path, kind)
        return found if found.group == group else None
    return None


class Spool:
    """An answer is a file named `<message id>.<outcome>`. It is empty unless the outcome is final."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._round, self._closing = path / "round.json", path / "close.json"

    def open_round(self, group: str) -> OpenRound | None:
        """The stored state of the round `group`, or None if it has not opened."""
        return _of_group(self._round, OpenRound, group)

    def save_round(self, opened: OpenRound) -> None:
        stored.store(self._round, asdict(opened))

    def close_round(self, group: str, time: float) -> None:
        """Have the server stop waiting for more answers."""
        stored.store(self._closing, asdict(_Closing(group, time)))

    def closed_at(self, group: str) -> float:
        """When the operator ran 'flead close' on this round, or 0."""
        closing = _of_group(self._closing, _Closing, group)
        return closing.time if closing else 0.0

    def file(self, message_id: str, outcome: Outcome) -> Path:
        return self.path / f"{message_id}.{outcome}"

    def outcomes(self) -> dict[str, Outcome]:
        """By message id. Where a crash left two for one message, the final one counts."""
        found: list[tuple[str, Outcome]] = []
        for path in self.path.glob("*"):
            with suppress(ValueError):
                found.append((path.stem, Outcome(path.suffix[1:])))
        return dict(sorted(found, key=lambda pair: pair[1].is_final))

    def has_updates(self) -> bool:
        return Outcome.UPDATE in self.outcomes().values()

    def keep(self, message_id: str, outcome: Outcome, envelope: Path | None, replacing: Outcome | None) -> Path:
        """Store the answer to `message_id` durably, in place of its earlier outcome `replacing`.

        The file `envelope` is moved into the spool if `outcome` is final. Returns the answer's path.
        """
        path = self.file(message_id, outcome)
        if outcome.is_final and envelope:
            envelope.replace(path)
        else:
            path.touch()
        if replacing and replacing != outcome:
            self.file(message_id, replacing).unlink(missing_ok=True)
        sync_folder(self.path)
        return path

    def carry_over(self, number: int, summed: Callable[[int], Collection[int]], now: float) -> None:
        """Begin one visit's sum `number` with the uploads that the round before it has left unopened.

        Args:
            number: That of the sum to collect next.
            summed: Gives the nodes that need no place in it, for the number of the sum that the spool was collecting.
            now: The time.
        """
        group, updates = sum_group(number), list(self.path.glob(f"sum*.{Outcome.UPDATE}"))
        former = next(filter(None, map(self.open_round, map(sum_group, range(number - 1, 0, -1)))), None)
        if former is None:
            return
        done, carried = summed(int(former.group.removeprefix("sum"))), []
        for path in updates:
            before, attempt, node = re.split(r"[_-]", path.stem) if "_" in path.stem else ("", "", "0")
            if before in (former.group, group) and int(node) not in done:
                carried.append(path.replace(path.with_stem(f"{group}_{attempt}-{node}")))
        if carried:
            self.save_round(OpenRound(group, now, holders=former.holders))
        self.clear(but=carried[0].stem.rpartition("-")[0] if carried else None)

    def clear(self, but: str | None = None) -> None:
        """Delete the spool's files. With `but`, keep the round's state and the answers of that group.

        Uploads in progress are left for their connections to remove.
        """
        for path in self.path.glob("*"):
            is_kept = but is not None and (path.name.startswith(f"{but}-") or path in (self._round, self._closing))
            if path.suffix != PARTIAL and not is_kept:
                with suppress(OSError):
                    path.unlink()
