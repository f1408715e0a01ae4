"""Starts an annotator's labelling page: its folder, lock, port and `PageSession`."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from flead_client.context import Options
from flead_client.events import Listener
from flead_client.page.folder import LabelFolder
from flead_client.page.routes import HOST, PageAddress, application
from flead_client.page.session import PageSession
from flead_client.state import StateFolder
from flead_common.errors import UserError
from flead_common.files import remove_partials, write_file
from flead_common.locks import exclusive, is_held
from flead_common.study.kit import Kit
from flead_common.web import serving

_OPENER = '<!doctype html><meta http-equiv="refresh" content="0; url={0}"><a href="{0}">Open FLEAD</a>\n'
"""The browser is given this private file and not the address, since other users can read its command line."""


def running_page(folder: LabelFolder) -> str | None:
    """The page's URL if another process is serving it, else None."""
    return folder.address.read_text() if folder.address.exists() and is_held(folder.lock) else None


def _listen_on(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UserError(f"--port: cannot listen on {port}: {reason}. Leave it out, and a free one is chosen.") from None


@contextmanager
def open_page(
    kit: Kit, options: Options, listen: Listener, port: int = 0, flags: dict[str, str] | None = None
) -> Iterator[tuple[PageAddress, PageSession]]:
    """Serve the page for the duration of the block. The command-line `flags` are saved for the next run."""
    folder = LabelFolder.beside(StateFolder(kit, options.state_dir).path)
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    refusal = "Your page is just starting in another window. Use that one."
    with exclusive(folder.lock, refusal), _listen_on(port) as listening:
        address = PageAddress(listening.getsockname()[1])
        write_file(folder.address, str(address).encode(), private=True)
        write_file(folder.opener, _OPENER.format(address).encode(), private=True)
        remove_partials(folder.path)
        kit.write(folder.kit)
        folder.update(flags=flags or {})
        session = PageSession(kit, options, listen)
        try:
            session.begin()
            with serving(listening, application(session, address)):
                yield address, session
        finally:
            session.end()
            folder.address.unlink()
            folder.opener.unlink()
    if session.departure and session.departure.farewell:
        folder.clear(is_withdrawn=session.departure.farewell.is_withdrawn)
