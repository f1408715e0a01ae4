"""Where everything lies in a study's `texts` folder."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from flead_common.locks import exclusive
from flead_server.storage.folder import StudyFolder


@dataclass(frozen=True)
class TextFiles:
    study: StudyFolder

    def locked(self) -> AbstractContextManager[None]:
        """Held by whoever writes a batch, the shares or the progress. The study's edit lock is taken before it."""
        self.study.texts.mkdir(exist_ok=True)
        return exclusive(self.study.texts / "edit.lock", f"{self.study.texts} is busy. Try again.", patience=120)

    def batch(self, number: int) -> Path:
        return self.study.texts / f"batch-{number:04d}.json"

    @property
    def batch_count(self) -> int:
        return sum(1 for _ in self.study.texts.glob("batch-*.json"))

    @property
    def images(self) -> Path:
        return self.study.texts / "images"

    @property
    def guidelines(self) -> Path:
        return self.study.texts / "guidelines.md"

    @property
    def shares(self) -> Path:
        return self.study.texts / "shares.json"

    @property
    def progress(self) -> Path:
        return self.study.texts / "progress.json"

    @property
    def reopening(self) -> Path:
        return self.study.texts / "reopening.json"

    @property
    def totals(self) -> Path:
        return self.study.texts / "open-sample.json"

    @property
    def totals_table(self) -> Path:
        return self.study.texts / "open-sample.csv"

    @property
    def predictions(self) -> Path:
        return self.study.texts / "open-sample-predictions.json"
