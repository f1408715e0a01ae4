"""What the Python API logs, as a command shows it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from flead.terminal.text import say, warn

_LOG = logging.getLogger("flead")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(f"Warning: {record.getMessage()}")
        else:
            say(record.getMessage() + "\n")


@contextmanager
def showing_warnings() -> Iterator[None]:
    _LOG.addHandler(handler := _Terminal())
    try:
        yield
    finally:
        _LOG.removeHandler(handler)


@contextmanager
def showing_how_files_are_read() -> Iterator[None]:
    former = _LOG.level
    _LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        _LOG.setLevel(former)
