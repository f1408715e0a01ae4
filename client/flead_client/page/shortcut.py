"""A desktop shortcut that runs a command, in the form that each operating system takes."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_data_path, user_desktop_path

from flead_common.files import write_file


def _batch_file(_: str, command: Sequence[str]) -> str:
    line = " ".join('"' + word.replace("%", "%%") + '"' for word in command)
    # Code page 65001 makes cmd read the rest as UTF-8. The pause keeps an error on the screen.
    return f"@echo off\r\nchcp 65001 >nul\r\n{line} || pause\r\n"


def _shell_script(_: str, command: Sequence[str]) -> str:
    return f"#!/bin/sh\nexec {shlex.join(command)}\n"


def _desktop_entry(title: str, command: Sequence[str]) -> str:
    # The Desktop Entry Specification escapes twice: inside the quotes, and then as any string.
    quoted = ('"' + re.sub(r'(["`$\\])', r"\\\1", word).replace("%", "%%") + '"' for word in command)
    line = " ".join(quoted).replace("\\", "\\\\")
    return (
        f"[Desktop Entry]\nType=Application\nName={title}\nExec={line}\nTerminal=true\nIcon=accessories-text-editor\n"
    )


def shortcut_paths(title: str, platform: str = sys.platform) -> list[Path]:
    """Where the shortcut called `title` goes on `platform`, a value of `sys.platform`."""
    if platform in ("win32", "darwin"):
        return [user_desktop_path() / (title + (".cmd" if platform == "win32" else ".command"))]
    # GNOME shows no desktop, so it goes among the applications too.
    return [folder / f"{title}.desktop" for folder in (user_desktop_path(), user_data_path("applications"))]


def make_shortcut(title: str, command: Sequence[str], platform: str = sys.platform) -> Path:
    """A file on the desktop that opens the page again with a double click."""
    content = {"win32": _batch_file, "darwin": _shell_script}.get(platform, _desktop_entry)(title, command)
    paths = shortcut_paths(title, platform)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, content.encode())
        path.chmod(0o700)
    return paths[0]
