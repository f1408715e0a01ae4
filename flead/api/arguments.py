"""Python values as the rest of FLEAD takes them, and the log that its warnings go to."""

import logging
from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Number
from os import PathLike, fspath
from pathlib import Path

from flead_common.errors import UserError
from flead_common.study.addresses import Address

AnyPath = str | PathLike[str]
log = logging.getLogger("flead")


def as_path(path: AnyPath) -> Path:
    return Path(path).expanduser()


def optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else as_path(path)


def as_address(address: str | Address | None) -> Address | None:
    try:
        return address if address is None or isinstance(address, Address) else Address.parse(address)
    except ValueError as error:
        raise UserError(f"address: {address!r} is not allowed. Use {error}.") from None


def local_folder(model: str) -> Path | None:
    """The folder that `model` names, as seen from the working folder, if there is one."""
    path = Path(model).expanduser()
    return path.resolve() if model.strip() and path.is_dir() else None


def as_setting(value: object) -> object:
    """Convert a Python value to the form that study.yaml gives. Labels are text, so [0, 1] means "0" and "1"."""
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {_as_text(key): _as_text(entry) for key, entry in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(_as_text, value))
    return value


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, Number) else value
