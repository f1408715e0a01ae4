"""The study's model on the annotator's machine, and what it says of the items that they labelled."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from flead_client.context import Options
from flead_client.events import Listener, Progress
from flead_client.state import StateFolder
from flead_client.texts.downloads import Downloads
from flead_common.files import new_folder, write_file
from flead_common.texts.assignment import AssignedItem
from flead_common.texts.calls import Guesses


class FinalModel:
    """The unpacked final model. It can be rebuilt, so it lives in the state folder, under the current model's id."""

    def __init__(self, state: StateFolder, downloads: Downloads) -> None:
        self._models, self._downloads = state.path / "final", downloads

    @property
    def _folder(self) -> Path:
        return self._models / str(self._downloads.held.model)[:16]

    @property
    def is_ready(self) -> bool:
        """Whether the model that the server last offered is unpacked."""
        return (self._folder / "model").is_dir()

    def guesses(self) -> Guesses | None:
        """The model's predictions as computed here or, failing that, by the server. None if there are none yet."""
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads((self._folder / "guesses.json").read_bytes()))
        return self._downloads.guesses()

    def build(self, options: Options) -> None:
        """Unpack the final model, unless that is done. Downloads the pretrained model if it is not on this machine."""
        if not self.is_ready:
            shutil.rmtree(self._models, ignore_errors=True)
            with new_folder(self._folder) as building:
                self._downloads.write_model(building / "model", options.model_dir)

    def prepare(self, items: Sequence[AssignedItem], options: Options, listen: Listener) -> None:
        """Build the model and run it on the items. Does only what has not been done."""
        self.build(options)
        folder, known = self._folder, self.guesses()
        new = [item for item in items if item.key not in (known or {})]
        if new or known is None:
            guesses = (known or {}) | _guess(folder / "model", new, options, listen)
            write_file(folder / "guesses.json", json.dumps(guesses).encode(), private=True)

    def zipped(self) -> Iterator[bytes]:
        """The unpacked model as a zip file, a piece at a time."""
        model = self._folder / "model"
        with tempfile.TemporaryFile(dir=self._models) as file:
            with zipfile.ZipFile(file, "w") as archive:
                for path in sorted(model.rglob("*")):
                    archive.write(path, path.relative_to(model.parent))
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")


def _guess(model: Path, items: Sequence[AssignedItem], options: Options, listen: Listener) -> Guesses:
    from flead_common.learning.devices import choose_device, limit_threads
    from flead_common.learning.predictor import Predictor

    limit_threads(options.threads)
    predictor = Predictor(model, choose_device(options.device))
    _, rows = predictor.columns([item.texts for item in items], lambda *progress: listen(Progress(*progress)))
    return {
        item.key: (str(value), cast(list[float], numbers[: len(predictor.labels)]))
        for item, (value, *numbers) in zip(items, rows, strict=True)
    }
