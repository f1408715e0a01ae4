"""`sums.json`: what has been asked for, masked. It holds no annotator's data, and it outlives a withdrawal.

Each client keeps such a record for itself, and trusts only that. This one covers a client that has lost its own.
"""

from dataclasses import dataclass, field
from pathlib import Path

from flead_server import stored


@dataclass
class SumLog:
    path: Path
    updates: dict[str, int] = field(default_factory=dict)
    """How often, by the round's number."""
    scored: set[str] = field(default_factory=set)
    """The hashes of checkpoints."""

    @classmethod
    def read(cls, path: Path) -> "SumLog":
        if not path.exists():
            return cls(path)
        return stored.load(path, lambda raw: cls(path, dict(raw["updates"]), set(raw["scored"])))

    def times_summed(self, number: int) -> int:
        return self.updates.get(str(number), 0)

    def note_updates(self, number: int) -> None:
        self.updates[str(number)] = self.times_summed(number) + 1
        self._write()

    def note_scores(self, checkpoint: str) -> None:
        self.scored.add(checkpoint)
        self._write()

    def _write(self) -> None:
        stored.store(self.path, {"updates": self.updates, "scored": sorted(self.scored)})
