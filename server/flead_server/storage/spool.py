"""The open round on disk: who is in it, and the answers that have come. A restarted server picks it up from here."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from flead_common.files import PARTIAL, sync_folder
from flead_common.protocol.words import Outcome
from flead_server.storage import stored


@dataclass(frozen=True)
class OpenRound:
    group: str
    opened_at: float
    members: tuple[str, ...]


class Spool:
    """An answer is a file named `<message id>.<outcome>`. It is empty unless the outcome is final."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._round = path / "round.json"

    def open_round(self, group: str) -> OpenRound | None:
        try:
            found = stored.read(self._round, OpenRound)
        except stored.Damaged:
            return None
        # What follows the underscore tells a secure round's attempts apart.
        return found if found.group.partition("_")[0] == group.partition("_")[0] else None

    def save_round(self, opened: OpenRound) -> None:
        stored.store(self._round, asdict(opened))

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
        return not {Outcome.UPDATE, Outcome.READY, Outcome.MASKED}.isdisjoint(self.outcomes().values())

    def keep(self, message_id: str, outcome: Outcome, envelope: Path | None, replacing: Outcome | None) -> Path:
        path = self.file(message_id, outcome)
        if outcome.is_final and envelope:
            envelope.replace(path)
        else:
            path.touch()
        if replacing and replacing != outcome:
            self.file(message_id, replacing).unlink(missing_ok=True)
        sync_folder(self.path)
        return path

    def clear(self, but: str | None = None) -> None:
        """Remove all but the answers of one group. Uploads under way are left to their connections."""
        for path in self.path.glob("*"):
            if path.suffix != PARTIAL and not path.name.startswith(f"{but}-"):
                with suppress(OSError):
                    path.unlink()
