"""A record that a client keeps as a JSON file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Generic, TypeVar

from flead_common.errors import UserError
from flead_common.files import signature, write_file
from flead_common.study import records

T = TypeVar("T")

RESTORE_OR_DELETE = "Restore this file alone from a backup if you can, and otherwise delete it."


class RecordFile(Generic[T]):
    """A private file that is replaced whole, so that one process may read it while another writes.

    Args:
        path: The file. If it is missing, the record is `kind()`.
        kind: A dataclass whose fields all have defaults, or a list of dataclasses.
        if_damaged: What the record is for and how to repair it, for the error that a damaged file raises. Leave it
            out for a record that can be made again: a damaged file then counts as a missing one.
        version: The format's number, stored beside the record's fields. A file with another number is refused.
    """

    def __init__(self, path: Path, kind: type[T], *, if_damaged: str = "", version: int | None = None) -> None:
        self._path, self._kind, self._if_damaged, self._version = path, kind, if_damaged, version
        self._cached: tuple[tuple[int, ...], T] | None = None

    def read(self) -> T:
        """The stored record. The file is parsed again only if it has changed."""
        now, cached = signature(self._path), self._cached
        if cached is None or cached[0] != now:
            cached = self._cached = now, self._load()
        return cached[1]

    def write(self, record: T) -> None:
        """Store `record` atomically and durably."""
        content = record if self._version is None else {"version": self._version, **vars(record)}
        write_file(self._path, json.dumps(content, default=asdict).encode(), private=True)
        self._cached = None

    def _load(self) -> T:
        try:
            content = json.loads(self._path.read_bytes())
            if self._version is not None and content.pop("version") != self._version:
                raise UserError(f"{self._path} is from a newer FLEAD. Upgrade FLEAD.")
            return records.load(self._kind, content)
        except FileNotFoundError:
            pass
        except (ValueError, TypeError, KeyError, AttributeError):
            if self._if_damaged:
                raise UserError(f"{self._path} is damaged. {self._if_damaged}") from None
        return self._kind()
