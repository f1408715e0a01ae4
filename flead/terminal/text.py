"""Plain output. Whatever came from a file or the network is shown as text, never obeyed by the terminal."""

import io
import json
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from flead_common.errors import FleadError, UserError

_LOG = logging.getLogger("flead")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def prepare_streams() -> None:
    """A console that cannot show a character gets an escape for it, and a pipe gets each line as it is written."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _fields(value: Any) -> dict[str, object]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def say_json(value: object) -> None:
    """A dataclass in `value` is written as its fields, without the copies that `asdict` would make."""
    print(json.dumps(value, indent=2, allow_nan=False, default=_fields))


def quoted(argument: object) -> str:
    """As it must be typed in a command."""
    return subprocess.list2cmdline([str(argument)]) if os.name == "nt" else shlex.quote(str(argument))


def program() -> str:
    """What to type to run this very FLEAD, whose environment may not be on the PATH."""
    script = shutil.which("flead", path=sysconfig.get_path("scripts"))
    if script is None:
        return f"{quoted(sys.executable)} -m flead"
    if (found := shutil.which("flead")) and Path(found).samefile(script):
        return "flead"
    path = Path(script)
    return quoted(path.relative_to(Path.cwd()) if Path.cwd() in path.parent.parents else path)


def wrapped(text: str, indent: int = 0) -> str:
    """Broken between words on a terminal. A log keeps its lines whole, and so does an indented command."""
    if not sys.stdout.isatty():
        return text
    width = max(40, shutil.get_terminal_size().columns - 1)
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(line if line.startswith("    ") else wrapper.fill(line) for line in text.split("\n"))


def say_wrapped(text: str, indent: int = 0) -> None:
    say(wrapped(text, indent))


def say_next(command: str, folder: Path) -> None:
    """Name the command to run next on the study in `folder`."""
    say(f"Next: {program()} {command} {quoted(folder)}")


def confirm(question: str, action: str) -> None:
    """Raises unless the answer is yes. `action` completes "To ... without being asked"."""
    say(f"{question} Type yes or no:")
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        raise UserError(f"Nobody answered, so nothing was changed. To {action} without being asked, add --yes.")
    if answer.strip().lower() not in ("y", "yes"):
        raise FleadError("The answer was not yes, so nothing was changed.")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(f"Warning: {record.getMessage()}")
        else:
            say(record.getMessage() + "\n")


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print what the Python API logs, until the block ends."""
    _LOG.addHandler(handler := _Terminal())
    try:
        yield
    finally:
        _LOG.removeHandler(handler)


@contextmanager
def showing_how_files_are_read() -> Iterator[None]:
    """Print the API's reports of the files that it reads too, which it logs below the level of a warning."""
    former = _LOG.level
    _LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        _LOG.setLevel(former)
