"""Encodes ("reads") a one-visit study's texts: each item's embedding, and the query vector that annotators get.

A child process runs the encoder, so that the server holds no torch. It stores a chunk at a time, and can resume.
"""

import io
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flead_common.errors import FleadError
from flead_common.files import remove_partials, write_file
from flead_common.one_visit.features import Vectors, queries_of
from flead_common.seeds import digest
from flead_common.study.model_pin import fetch_model
from flead_common.study.settings import Settings
from flead_common.tables import Item
from flead_server.child_process import ChildProcess
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import Identity
from flead_server.texts.files import RemovedItem, TextFiles, batches, kept_items, read_batch

_CHUNK = 128
_RETRY_AFTER = 300.0
_TELL_EVERY = 30.0


@dataclass(frozen=True)
class Reading:
    """How many of the study's texts the server has read."""

    done: int
    total: int


@dataclass(frozen=True)
class TextVectors:
    files: TextFiles
    settings: Settings

    @property
    def folder(self) -> Path:
        """The vectors' folder, named by a hash of the model and its settings, which may change until someone sends."""
        settings, pin = self.settings, Identity.read(self.files.study).pin
        basis = (pin and pin.fingerprint, settings.question, settings.max_length, settings.encoder_layers)
        return self.files.study.texts / f"vectors-{digest(basis)[:12]}"

    def _chunks(self, folder: Path, batch: int) -> Iterator[tuple[int, Path]]:
        for start in range(0, batches(self.files)[batch - 1].size, _CHUNK):
            yield start, folder / f"{batch:04d}-{start:07d}.npy"

    def _unread(self, folder: Path) -> list[int]:
        return [each for each in range(1, self.files.batch_count + 1) if not _queries(folder, each).exists()]

    def progress(self) -> Reading | None:
        """How far the encoding of the unfinished batches has come. None once all texts are encoded."""
        if not (unread := self._unread(folder := self.folder)):
            return None
        total = sum(each.size for batch, each in enumerate(batches(self.files), 1) if batch in unread)
        done = _CHUNK * sum(1 for batch in unread for _ in folder.glob(f"{batch:04d}-*.npy"))
        return Reading(min(done, total - 1), total)

    def _read(self) -> tuple[Path, range]:
        folder = self.folder
        return folder, range(1, min(self._unread(folder), default=self.files.batch_count + 1))

    def vectors(self) -> Vectors:
        """The embeddings of the batches that are fully encoded, indexed by item number."""
        folder, read = self._read()
        return np.concatenate([np.load(path) for batch in read for _, path in self._chunks(folder, batch)])

    def queries(self) -> NDArray[np.int16]:
        folder, read = self._read()
        return np.concatenate([np.load(_queries(folder, batch)) for batch in read])

    def encoder(self) -> Callable[[Sequence[Item]], Vectors]:
        """Load the study's model, on a GPU if there is one. This loads torch, so the server itself never calls it."""
        from flead_common.learning.devices import choose_device, limit_threads
        from flead_common.learning.fitting import vectors_of
        from flead_common.learning.network import Base, Network
        from flead_common.learning.speedups.activation_cache import ActivationCache

        settings, pin = self.settings, Identity.read(self.files.study).pin
        assert pin
        base = Base(settings.task, fetch_model(pin), pin.fingerprint, settings.labels)
        limit_threads(None)
        network = Network(base, settings, choose_device("auto"), ActivationCache())
        return lambda items: vectors_of(network, [item.texts for item in items]).numpy()

    def read_texts(self) -> None:
        """Encode the remaining texts. This runs in the child process."""
        encode, folder = self.encoder(), self.folder
        folder.mkdir(exist_ok=True)
        remove_partials(folder)
        # A removed item keeps its row, which no answer is ever added to.
        stand_in = next(iter(kept_items(self.files).values()))
        for batch in self._unread(folder):
            items = [stand_in if isinstance(item, RemovedItem) else item for item in read_batch(self.files, batch)]
            chunks = dict(self._chunks(folder, batch))
            for start, path in chunks.items():
                if not path.exists():
                    _save(path, encode(items[start : start + _CHUNK]))
            _save(_queries(folder, batch), queries_of(np.concatenate(list(map(np.load, chunks.values())))))


def _queries(folder: Path, batch: int) -> Path:
    return folder / f"queries-{batch:04d}.npy"


def _save(path: Path, values: NDArray[np.generic]) -> None:
    np.save(data := io.BytesIO(), values)
    write_file(path, data.getvalue())


class Reader:
    """Keeps a child process encoding for as long as there are texts left to encode."""

    def __init__(self, vectors: TextVectors, tell: Callable[[str], None], warn: Callable[[str], None]) -> None:
        self._vectors, self._tell, self._warn = vectors, tell, warn
        self._child: ChildProcess | None = None
        self._start_at = self._tell_at = 0.0

    def is_done(self) -> bool:
        """Whether all texts are encoded. Call it at every poll, since it also starts and restarts the child."""
        reading, now = self._vectors.progress(), time.monotonic()
        if self._child and not self._child.is_running:
            try:
                self._child.wait()
            except FleadError as error:
                self._warn(f"The server could not read the texts ({error}). It tries again in 5 minutes.")
                self._start_at = now + _RETRY_AFTER
            self._child = None
        if reading and self._child is None and now >= self._start_at:
            self._child = ChildProcess(partial(_read_texts, self._vectors.files.study))
        if reading and self._child and now >= self._tell_at:
            self._tell(f"Reading the texts: {reading.done:,} of {reading.total:,}. Invited annotators can label.")
            self._tell_at = now + _TELL_EVERY
        return reading is None

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child = None


def _read_texts(study: StudyFolder) -> None:
    TextVectors(TextFiles(study), study.settings()).read_texts()
