"""The study folder's JSON files. Each carries the version of its format."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from io import FileIO
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from flead_common.errors import UserError
from flead_common.files import signature, write_file
from flead_common.study import records

T = TypeVar("T")
File = TypeVar("File", bound=os.PathLike[str])
"""A `Path`, or an entry that `os.scandir` gave."""
VERSION = 1


class Damaged(UserError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged. Restore it from a backup of the study's folder.")
        self.path = path


def store(path: Path, content: Mapping[str, Any], version: int = VERSION, *, indent: int | None = 1) -> None:
    """Write `content` to `path` atomically, marked with the format's `version`. `indent=None` writes one line.

    A dataclass in it is written as its fields, without the copies that `asdict` would make.
    """
    write_file(path, json.dumps({"version": version, **content}, indent=indent, default=vars).encode() + b"\n")


def read(path: Path, kind: type[T], newest: int = VERSION) -> T:
    """Read a file that holds one dataclass of `kind`. Otherwise as `load`."""
    return load(path, partial(records.load, kind), newest)


_validator = cache(TypeAdapter)


def read_quickly(path: os.PathLike[str], kind: type[T]) -> T:
    """As `read`, in half the time, for files that grow with a crowd. `read` is left to say what is wrong with one."""
    with FileIO(path) as file, suppress(ValidationError):
        if (data := file.readall()).startswith(b'{"version": %d,' % VERSION):
            return cast(T, _validator(cast(Any, kind)).validate_json(data))
    return read(Path(path), kind)


def load(path: Path, parse: Callable[[dict[str, Any]], T], newest: int = VERSION) -> T:
    """Read the file at `path`, and give its content to `parse`.

    Raises `Damaged` if either fails, and a plain `UserError` if the file's version is above `newest`.
    """
    return load_versioned(path, lambda content, _: parse(content), newest)


def load_versioned(path: Path, parse: Callable[[dict[str, Any], int], T], newest: int) -> T:
    """As `load`, but `parse` is also told the file's version."""
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("version")
        if version in range(1, newest + 1):
            return parse(content, int(version))
        is_newer = version > newest
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError, RecursionError, UserError):
        is_newer = False
    if is_newer:
        raise UserError(f"{path} was written by a newer version of FLEAD. Upgrade FLEAD to open this study.")
    raise Damaged(path)


_seen: dict[str, tuple[tuple[int, ...], object]] = {}


def cached(path: File, read: Callable[[File], T]) -> T:
    """`read(path)`, which is run again only once the file has changed. The live page asks twice a second."""
    now, known = signature(cast(Path, path)), _seen.get(name := os.fspath(path))
    if known is None or known[0] != now:
        known = _seen[name] = now, read(path)
    return cast(T, known[1])
