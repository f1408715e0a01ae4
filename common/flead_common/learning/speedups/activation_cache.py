"""The frozen layers' output for each item, kept on disk.

It only saves time. A value that is missing, damaged or past the size limit is computed again, to the same bits.
"""

import sqlite3
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import safetensors.torch
from torch import Tensor

DEFAULT_LIMIT = 4 * 2**30
_PAGE = 16384


class ActivationCache:
    """An SQLite file at `path` of at most `limit` bytes, or a database in memory when there is no `path`."""

    def __init__(self, path: Path | None = None, limit: int = DEFAULT_LIMIT) -> None:
        self.is_full, self.is_kept = False, path is not None
        try:
            self._db = _open(path or ":memory:", limit)
        except sqlite3.Error:
            if path:
                path.unlink(missing_ok=True)
            self._db = _open(":memory:", 0)

    def __contains__(self, key: str) -> bool:
        with suppress(sqlite3.Error):
            return self._db.execute("SELECT 1 FROM activations_v1 WHERE key = ?", (key,)).fetchone() is not None
        return False

    def get(self, key: str, compute: Callable[[], Tensor]) -> Tensor:
        """The value of `key`. If it is missing or damaged, `compute` gives it, and it is stored if there is room."""
        with suppress(sqlite3.Error):
            row = self._db.execute("SELECT value, checksum FROM activations_v1 WHERE key = ?", (key,)).fetchone()
            if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]:
                return safetensors.torch.load(row[0])["value"]
        value = compute().cpu().contiguous()
        data = safetensors.torch.save({"value": value})
        try:
            self._db.execute("REPLACE INTO activations_v1 VALUES (?, ?, ?)", (key, zlib.crc32(data), data))
        except sqlite3.Error:
            self.is_full = True
        return value

    def close(self) -> None:
        self._db.close()


def _open(target: Path | str, limit: int) -> sqlite3.Connection:
    db = sqlite3.connect(target, isolation_level=None)
    try:
        db.execute(f"PRAGMA page_size = {_PAGE}")
        db.execute("PRAGMA synchronous = OFF")
        db.execute("CREATE TABLE IF NOT EXISTS activations_v1 (key TEXT PRIMARY KEY, checksum INTEGER, value BLOB)")
        db.execute(f"PRAGMA max_page_count = {max(1, limit // _PAGE)}")
    except sqlite3.Error:
        db.close()
        raise
    return db
