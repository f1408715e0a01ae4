"""Cached hashes of revoked certificates. The client sends them when it connects, so a server can detect a rollback."""

from contextlib import suppress

from flead_client.state import StateFolder
from flead_common.files import write_file
from flead_common.protocol.revocation_digests import spelled


class RevocationCache:
    def __init__(self, state: StateFolder) -> None:
        self._path, self.digests = state.path / "shut-out-v1.txt", ""
        with suppress(OSError, ValueError):
            self.digests = _well_formed(self._path.read_text(encoding="ascii"))

    def hear(self, digests: str) -> None:
        if (known := _well_formed(f"{self.digests} {digests}")) != self.digests:
            self.digests = known
            with suppress(OSError):
                write_file(self._path, known.encode())


def _well_formed(digests: str) -> str:
    return spelled(each for each in digests.split() if len(each) == 9 and each.isascii())
