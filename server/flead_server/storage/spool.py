"""The open round on disk: who is in it, and the answers that have come. A restarted server picks it up from here."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from flead_common.files import PARTIAL, sync_folder
from flead_common.protocol.codes import Outcome, attempt_group, message_id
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


def count_fixed_list(folder: StudyFolder, number: int, run: int) -> None:
    """Record in `sums.json` that a list has been fixed in this `run` of round `number`."""
    if (runs := read_runs(folder)).get(number, 0) <= run:
        stored.store(folder.sum_log, {"updates": {**runs, number: run + 1}})


@dataclass(frozen=True)
class Holder:
    """A key holder, as the server knows them."""

    name: str
    node: int
    key: str
    """Their public key, in hexadecimal."""


def keys_of(holders: Iterable[Holder]) -> list[str]:
    """What a seed is sealed to. A holder who is invited again has a new node, and may well have the same key."""
    return [each.key for each in holders]


@dataclass(frozen=True)
class OpenRound:
    """`round.json`: what a restarted server needs to know of the open round, besides its answers."""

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


T = TypeVar("T")


def _read(path: Path, kind: type[T]) -> T | None:
    with suppress(stored.Damaged):
        return stored.read(path, kind)
    return None


class Spool:
    """An answer is a file named `<message id>.<outcome>`. It is empty unless the outcome is final."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._round, self._closing = path / "round.json", path / "close.json"

    def saved_round(self) -> OpenRound | None:
        """The round that was stored last, if any."""
        return _read(self._round, OpenRound)

    def open_round(self, group: str) -> OpenRound | None:
        """The stored state of the round `group`, or None if it has not opened."""
        return saved if (saved := self.saved_round()) and saved.group == group else None

    def save_round(self, opened: OpenRound) -> None:
        stored.store(self._round, asdict(opened))

    def close_round(self, group: str, time: float) -> None:
        """Have the server stop waiting for more answers."""
        stored.store(self._closing, asdict(_Closing(group, time)))

    def closed_at(self, group: str) -> float:
        """When the operator ran 'flead close' on this round, or 0."""
        closing = _read(self._closing, _Closing)
        return closing.time if closing and closing.group == group else 0.0

    def file(self, key: str, outcome: Outcome) -> Path:
        """The path of an answer to the message with the id `key`."""
        return self.path / f"{key}.{outcome}"

    def outcomes(self) -> dict[str, Outcome]:
        """By message id. Where a crash left two for one message, the final one counts."""
        found: list[tuple[str, Outcome]] = []
        for path in self.path.glob("*"):
            with suppress(ValueError):
                found.append((path.stem, Outcome(path.suffix[1:])))
        return dict(sorted(found, key=lambda pair: pair[1].is_accepted))

    def has_updates(self) -> bool:
        return Outcome.UPDATE in self.outcomes().values()

    def keep(self, key: str, outcome: Outcome, envelope: Path | None, replacing: Outcome | None) -> Path:
        """Store the answer to the message `key` durably, in place of its earlier outcome `replacing`.

        The file `envelope` is moved into the spool if `outcome` is final. Returns the answer's path.
        """
        path = self.file(key, outcome)
        if outcome.is_accepted and envelope:
            envelope.replace(path)
        else:
            path.touch()
        if replacing and replacing != outcome:
            self.file(key, replacing).unlink(missing_ok=True)
        sync_folder(self.path)
        return path

    def carry_over(self, former: OpenRound, group: str, nodes: Iterable[int], now: float) -> None:
        """Begin the next sum of one visit with masked uploads that the sum before it has left unopened.

        Args:
            former: The stored round, whose sum has been opened.
            group: The group id of the next sum.
            nodes: Those whose uploads are kept. All other answers are deleted.
            now: The time at which the next sum opens.
        """
        old, new = (attempt_group(each, 0, keys_of(former.holders)) for each in (former.group, group))
        has_uploads = False
        for node in nodes:
            source, target = (self.file(message_id(each, node), Outcome.UPDATE) for each in (old, new))
            # After a crash, some have been moved already.
            with suppress(FileNotFoundError):
                source.replace(target)
            has_uploads |= target.exists()
        if has_uploads:
            self.save_round(OpenRound(group, now, holders=former.holders))
        self.clear(but=new if has_uploads else None)

    def clear(self, but: str | None = None) -> None:
        """Delete the spool's files. With `but`, keep the round's state and the answers of that group.

        Uploads in progress are left for their connections to remove.
        """
        for path in sorted(self.path.glob("*")):
            is_kept = but is not None and (path.name.startswith(f"{but}-") or path in (self._round, self._closing))
            if path.suffix != PARTIAL and not is_kept:
                with suppress(OSError):
                    path.unlink()
