"""Checkpoints: a folder for each round, which appears whole or not at all, and whose every byte has a checksum."""

import hashlib
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flead_common.averaging.optimizer import MODEL
from flead_common.files import PARTIAL, new_folder, partial_path, remove_partials, sync_file, sync_folder
from flead_common.seeds import digest
from flead_common.study import records
from flead_common.study.migration import newest, upgraded
from flead_common.study.model_pin import file_hash
from flead_common.weights import Layout, Weights, file_header, spans, to_bytes
from flead_server.storage import stored
from flead_server.storage.history import Record
from flead_server.storage.migration import RECORD_STEPS

RECORD_VERSION = newest(RECORD_STEPS)
_RECORD = "record.json"


@dataclass(frozen=True)
class Checkpoint:
    record: Record
    parts: Mapping[str, Weights]
    """The model, and the server optimiser's state."""

    @property
    def weights(self) -> Weights:
        return self.parts[MODEL]

    @property
    def hash(self) -> str:
        return self.record.hashes[MODEL]


def without_final_score(record: Record) -> Record:
    return replace(record, curve=tuple(point for point in record.curve if point.round < record.round), finished=False)


def _store_record(folder: Path, record: Record) -> None:
    content = asdict(record)
    stored.store(folder / _RECORD, {**content, "checksum": digest(content)}, RECORD_VERSION)


def _checked_record(raw: dict[str, Any], version: int) -> Record:
    if raw.pop("checksum") != digest(raw):
        raise ValueError("the checksum differs")
    return records.load(Record, upgraded(raw, version, RECORD_STEPS))


class Checkpoints:
    def __init__(self, path: Path) -> None:
        self.path = path

    def folder(self, number: int) -> Path:
        return self.path / f"round-{number:06d}"

    def _file(self, number: int, part: str) -> Path:
        return self.folder(number) / f"{part}.safetensors"

    def rounds(self) -> list[int]:
        names = (re.fullmatch(r"round-([0-9]{6})", path.name) for path in self.path.glob("round-*"))
        return sorted(int(name[1]) for name in names if name)

    def record(self, number: int) -> Record:
        record = stored.load_versioned(self.folder(number) / _RECORD, _checked_record, RECORD_VERSION)
        if record.round != number:
            raise stored.Damaged(self.folder(number) / _RECORD)
        return record

    def newest_record(self) -> Record | None:
        """The newest undamaged record. It is quick, since the weights are not read or verified."""
        for number in reversed(self.rounds()):
            with suppress(stored.Damaged):
                return self.record(number)
        return None

    def _opened(self, record: Record) -> Checkpoint:
        return Checkpoint(record, {part: Weights.open(self._file(record.round, part)) for part in record.hashes})

    def open(self, number: int) -> Checkpoint:
        """Raises `Damaged` unless every file is as it was written."""
        record = self.record(number)
        for part, expected in record.hashes.items():
            path = self._file(number, part)
            if not path.is_file() or file_hash(path) != expected:
                raise stored.Damaged(path)
        return self._opened(record)

    def resume(self, warn: Callable[[str], None]) -> Checkpoint | None:
        """The newest whole checkpoint. Damaged ones after it are moved aside, so that their rounds can run again."""
        for number in reversed(self.rounds()):
            try:
                return self.open(number)
            except stored.Damaged as damage:
                aside = self.folder(number).rename(self.path / f"damaged-{number:06d}-{secrets.token_hex(3)}")
                warn(
                    f"The checkpoint of round {number} is damaged ({damage.path.name}) and is skipped. It is now in "
                    f"{aside}, and its round will run again."
                )
        return None

    def commit_weights(self, record: Record, weights: Weights) -> Checkpoint:
        """Write a checkpoint of `weights` alone, with no optimiser state."""
        return self.commit(record, weights.layout, ({MODEL: weights.block(span)} for span in spans(weights.layout)))

    def commit(
        self, record: Record, layout: Layout, blocks: Iterable[Mapping[str, NDArray[np.floating]]]
    ) -> Checkpoint:
        """Write a checkpoint atomically. `blocks` gives each part's values in the order of `spans`."""
        with new_folder(self.folder(record.round)) as folder, ExitStack() as closing:
            files, hashes = {}, {}
            for block in blocks:
                for part, values in block.items():
                    data = to_bytes(values)
                    if part not in files:
                        files[part] = closing.enter_context((folder / f"{part}.safetensors").open("xb"))
                        hashes[part] = hashlib.sha256()
                        data = file_header(layout) + data
                    files[part].write(data)
                    hashes[part].update(data)
            for file in files.values():
                sync_file(file)
            record = replace(record, hashes={part: state.hexdigest() for part, state in hashes.items()})
            _store_record(folder, record)
        return self._opened(record)

    def rewrite(self, record: Record) -> None:
        remove_partials(self.folder(record.round))
        _store_record(self.folder(record.round), record)

    def amend(self, record: Record) -> Checkpoint:
        self.rewrite(record)
        return self._opened(record)

    def set_aside(self) -> list[Path]:
        return sorted(self.path.glob("damaged-*"))

    def erase(self, names: Iterable[str]) -> None:
        """Delete these folders and any that are half built or half pruned. Unlike pruning, it fails if it cannot."""
        for name in sorted(names, reverse=True):
            with suppress(FileNotFoundError):
                (self.path / name).rename(partial_path(self.path / name))
        for path in self.path.glob(f".*{PARTIAL}"):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        if self.path.exists():
            sync_folder(self.path)

    def prune(self, keep: set[int]) -> None:
        for number in set(self.rounds()) - keep:
            # Rename first, so that a crash leaves no partial checkpoint. A folder that cannot go now goes later.
            with suppress(OSError):
                shutil.rmtree(self.folder(number).rename(partial_path(self.folder(number))))
