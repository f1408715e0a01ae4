"""Putting an envelope back together from the pieces in which it travels, on disk or in memory."""

from abc import ABC, abstractmethod
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from flead_common.files import partial_path, sync_file
from flead_common.protocol.words import Malformed

_RESIDUE = 0x2144DF1C
"""The CRC-32 of any bytes that end with their own CRC-32."""


class _Pieces(ABC):
    def __init__(self, size: int) -> None:
        self._size, self._filled, self._checksum = size, 0, 0

    @abstractmethod
    def _keep(self, piece: memoryview) -> None: ...

    def add(self, offset: int, piece: bytes | memoryview) -> bool:
        """Whether the envelope is now whole."""
        if offset != self._filled or not piece or offset + len(piece) > self._size:
            raise Malformed("a piece is out of place")
        self._keep(memoryview(piece))
        self._checksum, self._filled = crc32(piece, self._checksum), offset + len(piece)
        return self._filled == self._size

    @property
    def is_intact(self) -> bool:
        """Whether the whole envelope has its checksum, which spares reading it back."""
        return self._checksum == _RESIDUE


class MemoryAssembly(_Pieces):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._pieces: list[memoryview] = []

    def _keep(self, piece: memoryview) -> None:
        self._pieces.append(piece)

    def finish(self) -> bytes:
        return b"".join(self._pieces)


class Assembly(_Pieces):
    def __init__(self, folder: Path, size: int) -> None:
        super().__init__(size)
        self.path = partial_path(folder / "incoming")
        self._file = self.path.open("xb", buffering=0)

    def _keep(self, piece: memoryview) -> None:
        while piece:
            piece = piece[self._file.write(piece) :]

    def finish(self, *, durable: bool) -> Path:
        with self._file:
            if durable:
                sync_file(self._file)
        return self.path

    def discard(self) -> None:
        self._file.close()
        self.path.unlink(missing_ok=True)
