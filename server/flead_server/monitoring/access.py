"""Who may read the page and the metrics."""

import base64
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.study.addresses import Address
from flead_server.storage.folder import StudyFolder

TOKEN_VARIABLE = "FLEAD_MONITOR_TOKEN"
TOKEN_FILE_VARIABLE = "FLEAD_MONITOR_TOKEN_FILE"
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Token:
    secret: str
    source: str
    """Where the operator finds it."""

    def __post_init__(self) -> None:
        if len(self.secret) < SHORTEST_TOKEN or not all("!" <= sign <= "~" for sign in self.secret):
            raise UserError(
                f"{self.source}: a token needs at least {SHORTEST_TOKEN} ASCII characters and no spaces. Make one with "
                "'openssl rand -hex 24'."
            )

    @classmethod
    def read(cls, path: Path) -> "Token":
        return cls(path.read_text(encoding="utf-8-sig", errors="replace").strip(), str(path))

    def admits(self, authorization: str) -> bool:
        """Prometheus sends it as a bearer token. A browser sends it as a password, so that it is in no URL."""
        scheme, _, value = authorization.partition(" ")
        offered = b""
        with suppress(ValueError):
            if scheme.lower() == "bearer":
                offered = value.strip().encode()
            elif scheme.lower() == "basic":
                offered = base64.b64decode(value).partition(b":")[2]
        return secrets.compare_digest(offered, self.secret.encode())


def write_token(path: Path, *, private: bool = True) -> None:
    write_file(path, secrets.token_urlsafe(24).encode() + b"\n", private=private)


def required_token(folder: StudyFolder, address: Address | None) -> Token | None:
    """One that the operator gives counts on loopback too, as a shared machine or a reverse proxy needs."""
    if given := os.environ.get(TOKEN_VARIABLE):
        return Token(given.strip(), TOKEN_VARIABLE)
    if named := os.environ.get(TOKEN_FILE_VARIABLE):
        return Token.read(Path(named))
    if address is None or address.is_loopback:
        return None
    path = folder.certs / "monitor.token"
    if not path.exists():
        write_token(path)
    return Token.read(path)


def names_loopback(host_header: str) -> bool:
    """A web site can point its own name at 127.0.0.1 and have the operator's browser read the page. Its name shows."""
    try:
        return Address(urlsplit(f"//{host_header}").hostname or "", 0).is_loopback
    except ValueError:
        return False
