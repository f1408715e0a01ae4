"""Summaries of a study's large files, kept beside them, so that `flead status` need not parse those files.

A summary is only a cache. One that is missing, damaged or stale is made again, and a small file has none.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.study import records
from flead_server.storage import stored

T = TypeVar("T")
LARGE_FILE = 2**18
"""In bytes."""
_STAMP = slice(1, 3)
"""The part of a file's signature that survives a backup: its size, and the time of its last write."""


def _place(source: Path) -> Path:
    return source.with_name(f".{source.stem}.summary.json")


def keep(source: Path, summary: object, version: tuple[int, ...] | None = None) -> None:
    """Store a summary of `source` as it was at the signature `version`. Whoever has just written it gives none."""
    stamp = (signature(source) if version is None else version)[_STAMP]
    if stamp and stamp[0] >= LARGE_FILE:
        # The folder may be read-only, or its disk full.
        with suppress(OSError):
            stored.store(_place(source), {"stamp": stamp, "summary": summary}, indent=None)


def summary_of(source: Path, kind: type[T], summarise: Callable[[Path], T]) -> T:
    """`summarise(source)`, which gives a `kind`, and is run only if no stored summary will do."""
    return cast(T, _stored_or_made(source, signature(source), cast(Any, kind), summarise))


@lru_cache(maxsize=4096)
def _stored_or_made(source: Path, version: tuple[int, ...], kind: type, summarise: Callable[[Path], object]) -> object:
    with suppress(UserError, OSError, KeyError, ValueError):
        found = stored.load(_place(source), dict)
        if found["stamp"] == list(version[_STAMP]):
            return records.load(kind, found["summary"])
    keep(source, summary := summarise(source), version)
    return summary
