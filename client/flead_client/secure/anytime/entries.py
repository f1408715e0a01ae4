"""The sums that this client has entered. Each is on disk before anything leaves."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from flead_client.state import StateFolder
from flead_common.errors import UserError
from flead_common.files import sync_folder, write_file
from flead_common.seeds import digest
from flead_common.study import records


@dataclass(frozen=True)
class SumEntry:
    sum: str
    members: int
    marks: tuple[str, ...]
    vector: str
    """The hash of what was masked. Nothing else is ever masked for this sum."""
    seeds: tuple[str, ...]
    """In hexadecimal. They are erased once a later sum is entered, after which nobody can have them."""
    is_revealed: bool = False
    """Whether the seeds may have left."""
    is_opened: bool = False
    """Whether the server has ever failed to call it abandoned, after that."""


class Entries:
    def __init__(self, state: StateFolder) -> None:
        self._state, self._folder = state.path, state.path / "sums-v1"
        self._entries = {entry.sum: entry for entry in map(self._read, self._folder.glob("*.json"))}

    def _read(self, path: Path) -> SumEntry:
        try:
            return records.load(SumEntry, json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise UserError(
                f"{path} is damaged. It keeps a mask from being used twice. Delete {self._folder}, and start once with "
                "--take-over, which makes a new key."
            ) from None

    def get(self, sum_id: str) -> SumEntry | None:
        return self._entries.get(sum_id)

    def put(self, entry: SumEntry) -> None:
        if entry != self._entries.get(entry.sum):
            self._folder.mkdir(exist_ok=True)
            sync_folder(self._state)
            write_file(
                self._folder / f"{digest(entry.sum)[:24]}.json", json.dumps(asdict(entry)).encode(), private=True
            )
            self._entries[entry.sum] = entry

    def move_on_to(self, sum_id: str, abandoned: Collection[str]) -> None:
        for entry in [each for each in self._entries.values() if each.sum != sum_id]:
            is_opened = entry.is_opened or (entry.is_revealed and entry.sum not in abandoned)
            self.put(replace(entry, seeds=(), is_opened=is_opened))

    def revealed(self, marks: Collection[str], but: str) -> list[SumEntry]:
        """Those with one of these marks whose seeds the server may have."""
        found = (each for each in self._entries.values() if each.is_revealed and each.sum != but)
        return [each for each in found if not set(each.marks).isdisjoint(marks)]
