"""Summaries of a study's large files, kept beside them, so that `flead status` need not parse those files.

A summary is only a cache. One that is missing, damaged or stale is made again, and a small file has none.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.study import records
from flead_server.storage import stored

T = TypeVar("T")
LARGE_FILE = 2**18
"""In bytes."""
_seen: dict[tuple[Path, str], tuple[object, object]] = {}


def _stamp(source: Path) -> list[int]:
    """The size and the time of the last write, which both survive a backup."""
    return list(signature(source)[1:3])


def _place(source: Path, name: str) -> Path:
    return source.with_name(f".{source.stem}.{name}.json")


def keep(source: Path, stamp: list[int] | None, summary: object, name: str = "summary", of: object = ()) -> None:
    """Store a summary of `source` as it was at `stamp`. None is for the holder of its lock, who has just written it."""
    stamp, place = stamp or _stamp(source), _place(source, name)
    if stamp and stamp[0] >= LARGE_FILE:
        # The folder may be read-only, or its disk full.
        with suppress(OSError):
            stored.store(place, {"stamp": stamp, "of": of, "summary": summary}, indent=None)
            if _stamp(source) != stamp:
                place.unlink()


def discard(source: Path) -> None:
    """Delete the summaries of a file, which may quote what has just been taken out of it."""
    for path in source.parent.glob(_place(source, "*").name):
        path.unlink(missing_ok=True)


def summary_of(
    source: Path, kind: type[T], summarise: Callable[..., T], name: str = "summary", of: tuple[int, ...] = ()
) -> T:
    """`summarise(source, *of)`, which gives a `kind`. Each `name` is a further summary of the same file."""
    version, known = (signature(source), of), _seen.get((source, name))
    if known is None or known[0] != version:
        known = _seen[source, name] = version, _stored_or_made(source, kind, summarise, name, of)
    return cast(T, known[1])


def _stored_or_made(source: Path, kind: type[T], summarise: Callable[..., T], name: str, of: tuple[int, ...]) -> T:
    stamp = _stamp(source)
    with suppress(UserError, OSError, KeyError, ValueError):
        found = stored.load(_place(source, name), dict)
        if (found["stamp"], found["of"]) == (stamp, list(of)):
            return records.load(kind, found["summary"])
    summary = summarise(source, *of)
    if stamp:
        keep(source, stamp, summary, name, of)
    return summary
