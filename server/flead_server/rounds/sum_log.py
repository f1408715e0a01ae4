"""`sums.json`: what has been asked for, masked. It holds no annotator's data, and it outlives a withdrawal.

Each client keeps such a record for itself. This one covers a client that has lost its own.
"""

from dataclasses import dataclass, field
from pathlib import Path

from flead_common.protocol.messages import Instruction, Summing
from flead_common.seeds import digest
from flead_common.study.settings import Settings
from flead_server.storage import stored


@dataclass
class SumLog:
    path: Path
    updates: dict[str, int] = field(default_factory=dict)
    """How many sums of updates may have been opened, by the round's number."""
    scored: set[str] = field(default_factory=set)
    """The hashes of checkpoints whose scores may have been."""
    unopened: list[str] = field(default_factory=list)
    """The ids of sums under `anytime` for which the server lacks an upload, or a seed that can no longer come."""

    @classmethod
    def read(cls, path: Path) -> "SumLog":
        if not path.exists():
            return cls(path)
        return stored.load(
            path, lambda raw: cls(path, dict(raw["updates"]), set(raw["scored"]), list(raw.get("unopened", [])))
        )

    @property
    def is_empty(self) -> bool:
        return not (self.updates or self.unopened)

    def summing(self, asked: Instruction, settings: Settings, suffix: str) -> Summing:
        """For a new sum, whose id is its `work` and `suffix`."""
        times, rules = self.updates.get(str(asked.round), 0), (settings.weighting, settings.max_update_norm)
        work = digest(asked.group, asked.recipe.resolved(), rules, times)[:16]
        is_repeat = times > 0 or (asked.is_closed_form and any(self.updates.values()))
        return Summing(work, work + suffix, is_repeat, *rules)

    def note_updates(self, number: int) -> None:
        self.updates[str(number)] = self.updates.get(str(number), 0) + 1
        self._write()

    def note_scores(self, checkpoint: str) -> None:
        self.scored.add(checkpoint)
        self._write()

    def note(self, sum_id: str, *, may_be_opened: bool, number: int | None, checkpoint: str | None) -> None:
        """A sum of the updates of round `number`, of the scores of `checkpoint`, or both. It may be noted again."""
        if may_be_opened == (sum_id in self.unopened):
            self.unopened = [each for each in self.unopened if each != sum_id] + [sum_id] * (not may_be_opened)
            if number is not None:
                self.updates[str(number)] = self.updates.get(str(number), 0) + (1 if may_be_opened else -1)
            if checkpoint is not None:
                (self.scored.add if may_be_opened else self.scored.discard)(checkpoint)
        self._write()

    def _write(self) -> None:
        stored.store(self.path, {"updates": self.updates, "scored": sorted(self.scored), "unopened": self.unopened})
