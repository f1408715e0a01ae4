"""The images' health checks: `python -m flead.health server` or `client`. They exit with 0 or 1, as Docker wants."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from flead_common.study.addresses import Address

_PATIENCE = 5.0


def server_problem() -> str | None:
    try:
        address = Address.parse(os.environ.get("FLEAD_MONITOR"))
    except ValueError as error:
        return f"Set FLEAD_MONITOR to the server's monitoring address: {error}."
    host = "127.0.0.1" if address.ip and address.ip.is_unspecified else address.host
    # Unlike urllib, this heeds no proxy, which a container often has for its downloads.
    connection = HTTPConnection(host, address.port, timeout=_PATIENCE)
    try:
        connection.request("GET", "/readyz")
        return None if connection.getresponse().status == 200 else "The server is not ready for annotators yet."
    except (OSError, HTTPException) as error:
        return f"The server does not answer on {address}: {error}."
    finally:
        connection.close()


def _has_open(pid: int, files: list[Path]) -> bool:
    """By inode, since a process under another root shows its files by other paths."""
    return any(opened.samefile(file) for opened in Path(f"/proc/{pid}/fd").iterdir() for file in files)


def client_problem() -> str | None:
    """A client opens no port to ask, so this finds the process that holds the state folder, and its connection."""
    if not (state := os.environ.get("FLEAD_STATE_DIR")):
        return "Set FLEAD_STATE_DIR to the client's state folder."
    locks = list(Path(state).glob("*/client.lock"))
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _has_open(process.pid, locks):
                is_connected = any(each.status == psutil.CONN_ESTABLISHED for each in process.net_connections("tcp"))
                return None if is_connected else "The client is not connected to its server."
    return "No client is running."


_CHECKS: dict[str, Callable[[], str | None]] = {"server": server_problem, "client": client_problem}

if __name__ == "__main__":
    check = _CHECKS.get(" ".join(sys.argv[1:]))
    sys.exit(check() if check else "Name what to check: server or client.")
