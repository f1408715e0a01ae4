"""Locks that the system releases when their process dies, on every platform."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from flead_common.errors import UserError


@contextmanager
def exclusive(path: Path, refusal: str, *, patience: float = 2.0) -> Iterator[None]:
    """Hold the lock at `path`, or raise `UserError(refusal)` after `patience` seconds.

    The default outlasts another process's `is_held`, which takes the lock for a moment.
    """
    lock = FileLock(path)
    try:
        lock.acquire(timeout=patience)
    except Timeout:
        raise UserError(refusal) from None
    try:
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    """Whether the lock at `path` is held."""
    try:
        # Waiting a moment tells a holder from another process that is only looking.
        with FileLock(path, timeout=0.1):
            return False
    except Timeout:
        return True
