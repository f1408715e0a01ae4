"""Named float32 tensors that are read a block at a time, from memory or from a file.

Files are safetensors. That library takes and maps whole files, which would make the server grow with the model, so the
few lines of its layout are written here.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

Float32s = NDArray[np.float32]
Layout = Mapping[str, tuple[int, ...]]
FLOAT32 = np.dtype("<f4")
BLOCK = 2**20
"""The most values that are read at once."""


def byte_size(shape: tuple[int, ...]) -> int:
    return math.prod(shape) * FLOAT32.itemsize


@dataclass(frozen=True)
class Extent:
    """A run of bytes in a file, which is sliced like `bytes`."""

    path: Path
    offset: int
    size: int

    def __len__(self) -> int:
        return self.size

    def within(self, start: int, size: int) -> "Extent":
        """`size` of its bytes, from `start` on. Nothing is read."""
        return Extent(self.path, self.offset + start, size)

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self.size)
        # One read of the system gives at most about 2 GB. Below that, a buffer is only in the way.
        with self.path.open("rb", buffering=0 if stop - start < 2**30 else -1) as file:
            file.seek(self.offset + start)
            return file.read(stop - start)


Source = bytes | memoryview | Extent
SMALL = 2**25
"""A model of at most this many bytes may be held in memory, where a larger one stays on disk."""


class BlockRange(NamedTuple):
    """A block of one tensor's values, counted as if it were flat."""

    name: str
    start: int
    stop: int


def spans(layout: Layout) -> Iterator[BlockRange]:
    """Every value once, in the order of the tensors' names."""
    for name in sorted(layout):
        size = math.prod(layout[name])
        for start in range(0, size, BLOCK):
            yield BlockRange(name, start, min(start + BLOCK, size))


def file_header(layout: Layout) -> bytes:
    """What precedes the values in a safetensors file. The values follow in the order of `spans`."""
    entries, offset = {}, 0
    for name, shape in sorted(layout.items()):
        entries[name] = {"dtype": "F32", "shape": shape, "data_offsets": [offset, offset + byte_size(shape)]}
        offset += byte_size(shape)
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header


def to_bytes(values: NDArray[np.floating]) -> bytes:
    return values.astype(FLOAT32, copy=False).tobytes()


class Weights(Mapping[str, Float32s]):
    """Each tensor's shape in `layout`, and its bytes in `sources`. A tensor is read when it is asked for."""

    def __init__(self, layout: Layout, sources: Mapping[str, Source]) -> None:
        self.layout = layout
        self.sources = sources

    @classmethod
    def of(cls, tensors: Mapping[str, Float32s]) -> "Weights":
        layout = {name: tensor.shape for name, tensor in tensors.items()}
        return cls(layout, {name: to_bytes(tensor) for name, tensor in tensors.items()})

    @classmethod
    def open(cls, path: Path) -> "Weights":
        """A file that starts with a `file_header`, and whose checksum the caller has verified."""
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            entries = json.loads(file.read(size))
        layout = {name: tuple(entry["shape"]) for name, entry in entries.items()}
        starts = {name: 8 + size + entry["data_offsets"][0] for name, entry in entries.items()}
        return cls(layout, {name: Extent(path, starts[name], byte_size(layout[name])) for name in entries})

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(map(len, self.sources.values()))

    def block(self, span: BlockRange) -> Float32s:
        width = FLOAT32.itemsize
        return np.frombuffer(self.sources[span.name][span.start * width : span.stop * width], FLOAT32)

    def __getitem__(self, name: str) -> Float32s:
        return np.frombuffer(self.sources[name][:], FLOAT32).reshape(self.layout[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout)

    def __len__(self) -> int:
        return len(self.layout)


def write_weights(file: BinaryIO, tensors: Mapping[str, Float32s]) -> None:
    """Write `tensors` to `file` as safetensors."""
    file.write(file_header({name: tensor.shape for name, tensor in tensors.items()}))
    for name in sorted(tensors):
        file.write(to_bytes(tensors[name]))
