"""What a client keeps between runs, in a folder of its own for each study and name."""

import hashlib
import math
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_state_path

from flead_client.migration import upgrade
from flead_common.errors import UserError
from flead_common.files import append_line, remove_partials, write_file
from flead_common.locks import exclusive
from flead_common.protocol.codes import Place
from flead_common.seeds import digest
from flead_common.study.kit import Kit

if TYPE_CHECKING:
    from flead_common.protocol.frames import Notice


class LastHeard(StrEnum):
    """How near its end the study was, when this client last heard. A finished server exits, and cannot be asked."""

    OPEN = "open"
    DELIVERED = "delivered"
    """The server has this annotator's update for the last round."""
    ENDED = "ended"


PATIENCE = {LastHeard.OPEN: math.inf, LastHeard.DELIVERED: 1800.0, LastHeard.ENDED: 30.0}
"""The most seconds to try a server that cannot be reached. Near the end, it has most likely finished and exited."""

_SECRET_HEAD = b"flead-label-secret 1"
_SECRET_COST = "Labels that were used under the old secret get a second, different noise, which protects them less."


def _with_checksum(secret: bytes) -> bytes:
    return b" ".join([_SECRET_HEAD, secret, hashlib.sha256(secret).hexdigest()[:16].encode()])


def state_root(given: Path | None = None) -> Path:
    """The folder that holds the state folders: `given`, or FLEAD_STATE_DIR, or the system's usual place."""
    return given or Path(os.environ.get("FLEAD_STATE_DIR") or user_state_path("flead", appauthor=False))


class StateFolder:
    """The state folder for `kit`, under `root` or the default of `state_root`."""

    def __init__(self, kit: Kit, root: Path | None = None) -> None:
        self._terms = kit.terms
        readable = re.sub(r"[^A-Za-z0-9]+", "_", kit.name)[:24]
        self.path = state_root(root) / f"{readable}-{digest(kit.terms.study, kit.name)[:12]}"
        self.log, self.holders = self.path / "sent.log", self.path / "holders.txt"
        self.answers = self.path / "answers.json"
        self.work = self.path / "work-v1"
        self.cache = self.work / "activations.sqlite"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Make, lock and upgrade the folder. Raises UserError if another client has it."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        refusal = "A client with this kit is already running on this computer. Use that one, or stop it first."
        with exclusive(self.path / "client.lock", refusal):
            upgrade(self.path, self._terms)
            self.work.mkdir(exist_ok=True)
            remove_partials(self.work)
            yield

    def known_holders(self, kit: Kit) -> list[str]:
        """The key holders as this client last heard of them, or else as its kit names them."""
        return self.holders.read_text("utf-8", "replace").splitlines() if self.holders.exists() else sorted(kit.holders)

    def label_secret(self, warn: Callable[[str], None]) -> bytes:
        """The seed of the annotator's label noise, which is made once and never leaves. `warn` hears if it was lost."""
        path = self.path / "label.secret"
        if not path.exists():
            if self.log.exists():
                warn(f"This client has answered before, but {path} is missing, so a new secret is made. {_SECRET_COST}")
            write_file(path, _with_checksum(secrets.token_hex(32).encode()) + b"\n", private=True)
        content = path.read_bytes()
        secret = content[len(_SECRET_HEAD) + 1 :][:64]
        if content.strip() != _with_checksum(secret):
            raise UserError(
                f"{path} is damaged. It holds the secret that decides which of your labels are swapped. Restore it "
                f"from a backup if you can. Otherwise delete it, and a new one is made. {_SECRET_COST}"
            )
        return secret

    def note(self, text: str) -> None:
        """Add a line to the log of what was sent."""
        append_line(self.log, f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S %z}  {text}")

    @property
    def standing(self) -> LastHeard:
        """How near its end the study is. An empty file marks each value but `OPEN`."""
        marked = (each for each in (LastHeard.ENDED, LastHeard.DELIVERED) if (self.path / each).exists())
        return next(marked, LastHeard.OPEN)

    def note_standing(self, notice: "Notice", *, is_done: bool) -> None:
        """Store how near its end the study is. `is_done`: the open round needs nothing more of this client."""
        left = notice.rounds - notice.round
        if left <= 0:
            self._set_standing(LastHeard.ENDED)
        elif left == 1 and is_done:
            self._set_standing(LastHeard.DELIVERED)
        elif left > 1 or notice.place != Place.UNKNOWN or self.standing == LastHeard.ENDED:
            self._set_standing(LastHeard.OPEN)

    def _set_standing(self, standing: LastHeard) -> None:
        if standing != (former := self.standing):
            with suppress(OSError):
                if standing != LastHeard.OPEN:
                    (self.path / standing).touch()
                (self.path / former).unlink(missing_ok=True)

    def clear_cache(self) -> None:
        """Delete the cached texts after the last round's update, since the client may never run again."""
        for path in self.work.glob(f"{self.cache.name}*"):
            path.unlink(missing_ok=True)

    def clear_work(self) -> None:
        """Delete the cached texts and the saved messages, once the study needs nothing more."""
        shutil.rmtree(self.work, ignore_errors=True)
