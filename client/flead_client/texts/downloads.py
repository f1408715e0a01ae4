"""What a client fetches from the server, a part at a time: its items, their images and the final model."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flead_client.record_file import RecordFile
from flead_common.errors import FleadError, UserError
from flead_common.files import replacing
from flead_common.study.kit import Terms
from flead_common.study.model_pin import fetch_model
from flead_common.texts import calls
from flead_common.texts.calls import Guesses, Offer, PartRequest, ProgressReport

Caller = Callable[[str, bytes], bytes]
"""Makes the named call on the study's server."""
_LARGEST = 2**34


def download(call: Caller, sha256: str, path: Path) -> None:
    """Download a file in parts. It appears at `path` only if it is complete and has the hash `sha256`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    state = hashlib.sha256()
    with replacing(path, private=True) as file:
        for offset in range(0, _LARGEST, calls.PART_SIZE):
            part = call(calls.PART, calls.encode(PartRequest(sha256, offset)))
            file.write(part)
            state.update(part)
            if len(part) != calls.PART_SIZE:
                break
        if state.hexdigest() != sha256:
            raise FleadError("A download from the study's server arrived damaged. It will be fetched again.")


@dataclass(frozen=True)
class Held:
    """`held.json`: the hash of each download that is here, and the last report to the server with its reply."""

    share: str | None = None
    """The hash of the assignment as the server offered it."""
    model: str | None = None
    reported: ProgressReport | None = None
    offer: Offer | None = None
    """The server's latest offer, which says how many annotators' labels are in `model`, and whether this one's."""
    guesses: str | None = None


@dataclass(frozen=True)
class _HeldFile:
    held: Held = Held()


class Downloads:
    """The record of what has been fetched, and the final model with its predictions."""

    def __init__(self, terms: Terms, folder: Path, call: Caller) -> None:
        self._terms, self._call = terms, call
        self._file = RecordFile(folder / "held.json", _HeldFile, version=1)
        self._model_file, self._guesses_file = folder / "final-model", folder / "guesses.json"

    @property
    def held(self) -> Held:
        """The contents of `held.json`. A lost or damaged file counts as empty, since all can be fetched again."""
        return self._file.read().held

    def note(self, **changes: Any) -> None:
        """Change some fields of `held`. The file is written only if they differ."""
        if (changed := replace(self.held, **changes)) != self.held:
            self._file.write(_HeldFile(changed))

    @property
    def has_model(self) -> bool:
        """Whether the final model is here, whole."""
        return self.held.model is not None

    @property
    def model_offer(self) -> Offer | None:
        """What the server said of the model that is here."""
        held = self.held
        return held.offer if held.offer and held.offer.model == held.model else None

    def guesses(self) -> Guesses | None:
        """The final model's predictions, if the server has sent them."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            if (offer := self.model_offer) and offer.guesses and offer.guesses == self.held.guesses:
                return dict(json.loads(self._guesses_file.read_bytes()))
        return None

    def write_model(self, out: Path, model_dir: Path | None = None) -> None:
        """The final model, as 'flead export' would write it. `model_dir` is a copy of the pretrained one."""
        if not self.has_model:
            raise UserError("The study has no final model yet. Come back once it is finished.")
        from flead_common.learning.packed import unpack_model

        unpack_model(self._model_file.read_bytes(), self._terms, fetch_model(self._terms.model, model_dir), out)

    def fetch_model(self, offer: Offer) -> None:
        """Download the model and predictions that `offer` names, or drop those that are no longer offered."""
        # Fetch the predictions first, since the server may exit once everyone has the model.
        for name, path in (("guesses", self._guesses_file), ("model", self._model_file)):
            if (sha256 := getattr(offer, name)) != getattr(self.held, name):
                self.note(**{name: None})
                path.unlink(missing_ok=True)
                if sha256:
                    download(self._call, sha256, path)
                    self.note(**{name: sha256})
