"""The final model's predictions on the open sample. A child process makes them, so that the server holds no torch."""

import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import cast

from flead_common.averaging.optimizer import MODEL
from flead_common.errors import FleadError
from flead_common.study.model_pin import fetch_model
from flead_common.study.settings import Settings
from flead_server.storage import stored
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import settle_terms
from flead_server.texts.batches import read_batch
from flead_server.texts.files import TextFiles
from flead_server.texts.open_sample import OpenPredictions, valid_predictions
from flead_server.texts.shares import current_deal


def _exported_round(folder: StudyFolder, settings: Settings) -> int:
    store = Checkpoints(folder.checkpoints)
    newest = store.newest_record()
    chosen = newest.export(store.rounds(), settings.averaged_rounds) if newest else None
    return chosen.rounds[-1] if chosen else 0


def predict_open_sample(files: TextFiles, settings: Settings, model: bytes) -> None:
    known, number = valid_predictions(files), _exported_round(files.study, settings)
    if not settings.open_sample or (known and known.round == number):
        return
    command = [sys.executable, "-P", "-m", __name__, str(files.study.path), str(number)]
    child = subprocess.run(command, input=model, capture_output=True)
    if child.returncode:
        last_line = (child.stderr.decode(errors="replace").strip().splitlines() or ["it was killed"])[-1]
        raise FleadError(f"The model could not be scored on the open sample ({last_line}). A restart tries again.")


def _predict(folder: StudyFolder, number: int, model: bytes) -> None:
    from flead_common.learning.devices import choose_device
    from flead_common.learning.packed import unpack_model
    from flead_common.learning.predictor import Predictor

    files, settings = TextFiles(folder), folder.settings()
    terms, batch = settle_terms(folder, settings), read_batch(files, 1)
    numbers = current_deal(files, settings).open_items
    with tempfile.TemporaryDirectory(prefix="flead-") as scratch:
        unpack_model(model, terms, fetch_model(terms.model), Path(scratch) / "model")
        predictor = Predictor(Path(scratch) / "model", choose_device("cpu"))
        _, rows = predictor.columns([batch[each].texts for each in numbers], lambda *_: None)
    answers = dict(zip(numbers, rows, strict=True))
    probabilities = {each: cast(list[float], row[1 : 1 + len(settings.labels)]) for each, row in answers.items()}
    chosen = {each: str(row[0]) for each, row in answers.items()}
    checkpoint = Checkpoints(folder.checkpoints).record(number).hashes[MODEL]
    stored.store(files.predictions, asdict(OpenPredictions(number, checkpoint, probabilities, chosen)))


if __name__ == "__main__":
    _predict(StudyFolder(Path(sys.argv[1])), int(sys.argv[2]), sys.stdin.buffer.read())
