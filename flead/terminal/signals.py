"""Stopping cleanly when a service manager or a container runtime asks."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from flead.terminal.text import warn


class _Terminated(BaseException):
    pass


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Terminated


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """SIGTERM unwinds the block as Ctrl-C does, and counts as success. Every write is atomic, so any moment will do."""
    former = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except _Terminated:
        warn("Stopped.")
    finally:
        signal.signal(signal.SIGTERM, former)
