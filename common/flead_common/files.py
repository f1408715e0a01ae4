"""Writes that a crash or a full disk cannot leave half done."""

import errno
import filecmp
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from flead_common.errors import UserError

PARTIAL = ".partial"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PAUSES = [0.01 * 2**step for step in range(9)] if os.name == "nt" else []
"""Seconds between tries to replace a file, about five in all."""


def partial_path(path: Path) -> Path:
    """A fresh name beside `path`, to build it under."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")


def sync_folder(folder: Path) -> None:
    """Make a rename inside `folder` survive a power cut. Windows cannot open a folder, and journals renames."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _replace(source: Path, target: Path) -> None:
    """Windows refuses while another process has `target` open. Readers and virus scanners soon close it."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. A private one is readable by its owner alone."""
    partial = partial_path(path)
    mode = 0o600 if private else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            sync_file(file)
        _replace(partial, path)
        sync_folder(path.parent)
    except OSError as error:
        error.filename, error.filename2 = str(path), None
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace `path` with `data` atomically, as `replacing` does."""
    with replacing(path, private=private) as file:
        file.write(data)


def append_line(path: Path, line: str) -> None:
    """Add a line to a log. One that a crash or a full disk cut short is ended first, so it spoils no other."""
    with path.open("ab+") as file:
        file.seek(max(0, file.tell() - 1))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(start + line.encode("utf-8", "backslashreplace") + b"\n")
        sync_file(file)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` only once it is whole."""
    partial = partial_path(path)
    try:
        partial.mkdir(parents=True)
        yield partial
        sync_folder(partial)
        if path.is_dir():
            path.rmdir()
        partial.rename(path)
        sync_folder(path.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _move_in(source: Path, target: Path, undo: ExitStack) -> None:
    if not os.path.lexists(target):
        source.rename(target)
        undo.callback(target.rename, source)
    elif source.is_dir() and target.is_dir():
        for entry in sorted(source.iterdir()):
            _move_in(entry, target / entry.name, undo)
    elif not filecmp.cmp(source, target, shallow=False):
        raise UserError(f"{target} exists, and would be replaced. Move it away, or name a new folder.")


@contextmanager
def filling(path: Path, last: str) -> Iterator[Path]:
    """A folder whose entries are moved into `path` once all are written, with `last` at the end.

    Unlike `new_folder`, it never replaces `path`, which may be a mount point or hold other files. After an error,
    `path` is as it was, or is not there. If it has to be made, it is readable by its owner alone.
    """
    partial = partial_path(path / last)
    with ExitStack() as undo:
        for lacking in reversed([each for each in (path, *path.parents) if not each.exists()]):
            undo.callback(_remove_if_empty, lacking)
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        undo.callback(shutil.rmtree, partial, ignore_errors=True)
        try:
            partial.mkdir(mode=0o700)
            yield partial
            for entry in sorted(partial.iterdir(), key=lambda entry: (entry.name == last, entry.name)):
                _move_in(entry, path / entry.name, undo)
            sync_folder(path)
        except OSError as error:
            error.filename = error.filename and str(error.filename).replace(str(partial), str(path))
            raise
        undo.pop_all()
    shutil.rmtree(partial, ignore_errors=True)


def remove_partials(folder: Path) -> None:
    """Clear away what a killed process left half built. The caller must be the only writer in `folder`."""
    for path in folder.glob(f".*{PARTIAL}"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def signature(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. Empty if the file cannot be seen."""
    try:
        found = path.stat()
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
