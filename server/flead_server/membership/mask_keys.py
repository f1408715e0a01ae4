"""`keys.json`: the public key that each annotator has registered for secure sums, and who has gone missing."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from flead_common.protocol.words import Refusal, Refused
from flead_common.secure.pairwise import is_usable
from flead_common.study import records
from flead_server.membership.roster import RosterEntry
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder

_MOST_RETIRED = 20


@dataclass(frozen=True)
class Registration:
    node: int
    key: str
    retired: tuple[str, ...] = ()
    """The keys of copies of the client that another has replaced."""
    absent_since: int | None = None
    """The round in which they gave no update. No sum lists them until they say that they have one to give."""


class MaskKeys:
    """The listener writes it, and so does the round loop."""

    def __init__(self, path: Path, entries: Mapping[str, Registration]) -> None:
        self._path, self._entries, self._lock = path, entries, threading.Lock()

    @classmethod
    def read(cls, folder: StudyFolder) -> "MaskKeys":
        if not (path := folder.path / "keys.json").exists():
            return cls(path, {})
        return cls(path, stored.load(path, lambda raw: records.load(dict[str, Registration], raw["annotators"])))

    def registered(self, invited: Mapping[str, RosterEntry]) -> dict[str, Registration]:
        return {name: own for name, own in self._entries.items() if name in invited and invited[name].node == own.node}

    def register(self, annotator: RosterEntry, key: str) -> bool:
        """Whether the key is new. It replaces an earlier one, whose copy of the client is refused from then on."""
        with self._lock:
            former = self.registered({annotator.name: annotator}).get(annotator.name)
            if not key or (former and former.key == key):
                return False
            if former and key in former.retired:
                raise Refused(Refusal.MOVED)
            if not _is_key(key) or any(
                each.key == key for name, each in self._entries.items() if name != annotator.name
            ):
                raise Refused(Refusal.BAD_FRAME)
            new = Registration(annotator.node, key)
            if former:
                new = replace(former, key=key, retired=(*former.retired, former.key)[-_MOST_RETIRED:])
            try:
                self._write({**self._entries, annotator.name: new})
            except OSError:
                raise Refused(Refusal.CANNOT_STORE) from None
        return True

    def set_absent(self, names: Iterable[str], since: int | None) -> None:
        with self._lock:
            changed = {
                name: replace(self._entries[name], absent_since=since) for name in names if name in self._entries
            }
            self._write({**self._entries, **changed})

    def forget(self, name: str) -> None:
        with self._lock:
            self._write({other: own for other, own in self._entries.items() if other != name})

    def _write(self, entries: Mapping[str, Registration]) -> None:
        if entries != self._entries:
            stored.store(self._path, {"annotators": {name: asdict(own) for name, own in entries.items()}})
            self._entries = entries


def _is_key(key: str) -> bool:
    try:
        return bytes.fromhex(key).hex() == key and is_usable(bytes.fromhex(key))
    except ValueError:
        return False
