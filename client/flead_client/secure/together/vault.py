"""What waits to enter a secure sum, and the record of what has entered one. Nothing comes out of here twice."""

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flead_client.state import StateFolder
from flead_common.files import replacing, sync_folder, write_file
from flead_common.secure.fixed_point import Digits
from flead_common.secure.steps import Part
from flead_common.seeds import digest


class Vault:
    """The record is a folder of empty files, whose names are its marks, so no damage can make it half readable."""

    def __init__(self, state: StateFolder) -> None:
        self._kept, self._record = state.summands, state.path / "summed-v1"

    def _file(self, work: str, part: Part) -> Path:
        return self._kept / f"{digest(work)[:24]}.{part}"

    def has_summed(self, mark: str) -> bool:
        return (self._record / mark).exists()

    def holds(self, work: str, part: Part) -> bool:
        return self._read(self._file(work, part)) is not None

    @property
    def is_empty(self) -> bool:
        return not any(self._kept.glob("*"))

    def clear(self) -> None:
        if self._kept.exists():
            shutil.rmtree(self._kept)

    def keep(self, work: str, part: Part, digits: Digits, marks: Sequence[str]) -> None:
        """`marks` are what to record when it is taken."""
        self._kept.mkdir(exist_ok=True)
        with replacing(self._file(work, part), private=True) as file:
            np.savez(file, digits=digits, marks=np.array(marks))

    def take(self, work: str, part: Part) -> Digits:
        """It counts as summed from now on: once it has left masked, the others can unmask it without this client."""
        path = self._file(work, part)
        if (found := self._read(path)) is None:
            raise LookupError("there is nothing to add to this sum")
        path.unlink()
        sync_folder(self._kept)
        self._record.mkdir(exist_ok=True)
        sync_folder(self._record.parent)
        for mark in found[1]:
            write_file(self._record / mark, b"")
        return found[0]

    @staticmethod
    def _read(path: Path) -> tuple[Digits, list[str]] | None:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as kept:
                return kept["digits"], kept["marks"].tolist()
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None
