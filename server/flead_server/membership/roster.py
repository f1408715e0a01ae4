"""Who is invited, and with which certificates. Commands edit the file; a running server notices."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from flead_common.files import signature
from flead_common.study import records
from flead_server.storage import stored

FIRST_NODE = 2
"""Flower keeps the ids 0 and 1 for itself."""


@dataclass(frozen=True)
class RosterEntry:
    name: str
    node: int
    certificates: Mapping[str, float]
    """The fingerprint of each certificate that admits this annotator, and when it expires."""
    terms: str
    """The fingerprint of the terms in the newest kit."""
    revoked: tuple[str, ...] = ()
    """The fingerprints of this annotator's revoked certificates."""
    is_helper: bool = False
    """A helper holds a key for secure sums, and labels nothing."""

    @property
    def is_invited(self) -> bool:
        return bool(self.certificates)

    @property
    def expires(self) -> float:
        return max(self.certificates.values())


def _parse(raw: dict[str, Any]) -> dict[str, RosterEntry]:
    return {entry.name: entry for entry in records.load(list[RosterEntry], raw["annotators"])}


class Roster:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen = signature(path)
        self._everyone = stored.load(path, _parse)

    @classmethod
    def create(cls, path: Path) -> None:
        stored.store(path, {"annotators": []})

    def everyone(self) -> Mapping[str, RosterEntry]:
        """Every entry, revoked ones too. Rereads a changed file, and keeps the last good copy if it is unreadable."""
        now = signature(self._path)
        if now != self._seen:
            with suppress(stored.Damaged, OSError):
                self._everyone, self._seen = stored.load(self._path, _parse), now
        return self._everyone

    def with_kits(self) -> dict[str, RosterEntry]:
        """Annotators and helpers who are not revoked."""
        return {name: entry for name, entry in sorted(self.everyone().items()) if entry.is_invited}

    def invited(self) -> dict[str, RosterEntry]:
        """The annotators who are not revoked, without the helpers."""
        return {name: entry for name, entry in self.with_kits().items() if not entry.is_helper}

    def next_node(self) -> int:
        return max((entry.node + 1 for entry in self.everyone().values()), default=FIRST_NODE)

    def put(self, entry: RosterEntry) -> None:
        everyone = {**self.everyone(), entry.name: entry}
        stored.store(self._path, {"annotators": [asdict(each) for each in everyone.values()]})
