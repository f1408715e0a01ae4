"""Putting an envelope back together on disk, from the pieces in which it travels."""

from pathlib import Path

from zlib_ng.zlib_ng import crc32

from flead_common.files import partial_path, sync_file
from flead_common.protocol import Malformed

_RESIDUE = 0x2144DF1C
"""The CRC-32 of any bytes that end with their own CRC-32."""


class Assembly:
    def __init__(self, folder: Path, size: int) -> None:
        self.path = partial_path(folder / "incoming")
        self._size, self._checksum = size, 0
        self._file = self.path.open("xb", buffering=0)

    def add(self, offset: int, piece: bytes | memoryview) -> bool:
        """Whether the envelope is now whole."""
        if offset != self._file.tell() or not piece or offset + len(piece) > self._size:
            raise Malformed("a piece is out of place")
        self._checksum, remaining = crc32(piece, self._checksum), memoryview(piece)
        while remaining:
            remaining = remaining[self._file.write(remaining) :]
        return self._file.tell() == self._size

    @property
    def is_intact(self) -> bool:
        """Whether the whole envelope has its checksum, which spares reading it back."""
        return self._checksum == _RESIDUE

    def finish(self, *, durable: bool) -> Path:
        with self._file:
            if durable:
                sync_file(self._file)
        return self.path

    def discard(self) -> None:
        self._file.close()
        self.path.unlink(missing_ok=True)
