"""What a client keeps between runs, in a folder of its own for each study and name."""

import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from flwr.app import Message
from platformdirs import user_state_path

from flead_common.envelope import Envelope, open_envelope
from flead_common.files import append_line, remove_partials, replacing
from flead_common.kit import Kit
from flead_common.locks import exclusive
from flead_common.protocol import Malformed
from flead_common.seeds import digest


class Standing(StrEnum):
    """How near its end the study was, when this client last heard. A finished server exits, and cannot be asked."""

    OPEN = "open"
    DELIVERED = "delivered"
    """The server has this annotator's update for the last round."""
    ENDED = "ended"


PATIENCE = {Standing.OPEN: math.inf, Standing.DELIVERED: 1800.0, Standing.ENDED: 30.0}
"""The most seconds to try a server that cannot be reached. Near the end, it has most likely finished and exited."""


class StateFolder:
    def __init__(self, kit: Kit, root: Path | None = None) -> None:
        root = root or Path(os.environ.get("FLEAD_STATE_DIR") or user_state_path("flead", appauthor=False))
        readable = re.sub(r"[^A-Za-z0-9]+", "_", kit.name)[:24]
        self.path = root / f"{readable}-{digest(kit.terms.study, kit.name)[:12]}"
        self.log = self.path / "sent.log"
        self._work = self.path / "work-v1"
        self.summands = self._work / "summands"
        self.cache = self._work / "activations.sqlite"

    @contextmanager
    def held(self) -> Iterator[None]:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        refusal = "A client with this kit is already running on this computer. Use that one, or stop it first."
        with exclusive(self.path / "client.lock", refusal):
            self._work.mkdir(exist_ok=True)
            remove_partials(self._work)
            yield

    def make_way(self, key: str) -> None:
        """Remove the messages of other work."""
        for path in self._work.iterdir():
            if path.suffix in (".instruction", ".answer") and path.stem != key:
                path.unlink()

    def instruction_file(self, key: str) -> Path:
        return self._work / f"{key}.instruction"

    def _open(self, key: str, kind: str) -> Message | None:
        try:
            return open_envelope(self._work / f"{key}.{kind}")
        except (FileNotFoundError, Malformed):
            return None

    def instruction(self, key: str) -> Message | None:
        return self._open(key, "instruction")

    def answer(self, key: str) -> Message | None:
        return self._open(key, "answer")

    def keep_answer(self, key: str, envelope: Envelope) -> Envelope:
        """The same, read from disk, so that it takes no memory."""
        path = self._work / f"{key}.answer"
        with replacing(path, private=True) as file:
            file.writelines(envelope.chunks())
        return Envelope(open_envelope(path, check=False))

    def note(self, text: str) -> None:
        append_line(self.log, f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S %z}  {text}")

    @property
    def standing(self) -> Standing:
        return next(
            (each for each in (Standing.ENDED, Standing.DELIVERED) if (self.path / each).exists()), Standing.OPEN
        )

    def set_standing(self, standing: Standing) -> None:
        if standing != (former := self.standing):
            with suppress(OSError):
                if former == Standing.OPEN:
                    (self.path / standing).touch()
                elif standing == Standing.OPEN:
                    (self.path / former).unlink()
                else:
                    (self.path / former).replace(self.path / standing)

    def clear_work(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)
