"""The final model's predictions on the study's own texts, made so that the server holds no torch.

After one visit they follow from the vectors that the server has read. After rounds, a child process runs the model.
"""

import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from flead_common.averaging.optimizer import MODEL
from flead_common.errors import FleadError
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.solver import head_logits
from flead_common.one_visit.sums import Reals
from flead_common.study.label_types import label_type
from flead_common.study.model_pin import fetch_model
from flead_common.study.settings import Settings
from flead_common.study.trained import unpack
from flead_server.child_process import ChildProcess
from flead_server.storage import stored
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import settle_terms
from flead_server.texts.assignments import current_plan
from flead_server.texts.files import TextFiles, kept_items
from flead_server.texts.open_sample import OpenPredictions, valid_predictions
from flead_server.texts.vectors import TextVectors


@dataclass(frozen=True)
class HeadPredictions:
    """What a one-visit model makes of each of the study's items, as its export would."""

    model: LabelModel
    logits: Reals
    """The logits of each item that the server had encoded, a row each."""
    preferences: tuple[float, ...]

    @classmethod
    def of(cls, files: TextFiles, settings: Settings, packed: bytes) -> "HeadPredictions | None":
        if not settings.one_visit or (read := TextVectors(files, settings)).progress():
            return None
        weights, finish, _ = unpack(packed, len(settings.labels))
        logits = head_logits(weights, read.vectors()) / finish.temperature
        return cls(LabelModel.of(settings), logits, finish.preferences)

    def guess(self, number: int) -> tuple[str, list[float]]:
        """The model's answer, and its probability for each label."""
        logits = self.logits[number]
        answer = label_type(self.model.task, self.model.labels).choose(logits + np.log(self.preferences or 1))
        return answer, self.model.probabilities(logits[None])[0].round(6).tolist()


def _exported_round(folder: StudyFolder, settings: Settings) -> int:
    store = Checkpoints(folder.checkpoints)
    newest = store.newest_record()
    chosen = newest.export(store.rounds(), settings.averaged_rounds) if newest else None
    return chosen.rounds[-1] if chosen else 0


def _open_items(files: TextFiles, settings: Settings) -> list[int]:
    plan = current_plan(files, settings)
    return [each for each in plan.open_items if each not in plan.removed]


def predict_open_sample(files: TextFiles, settings: Settings, model: bytes, head: HeadPredictions | None) -> None:
    known, number = valid_predictions(files), _exported_round(files.study, settings)
    numbers = _open_items(files, settings)
    if not numbers or (known and known.round == number and known.chosen.keys() >= set(numbers)):
        return
    if head:
        _store(files, number, {each: head.guess(each) for each in numbers if each < len(head.logits)})
        return
    try:
        ChildProcess(partial(_predict, files.study, number, model)).wait()
    except FleadError as error:
        raise FleadError(
            f"The model could not be scored on the open sample ({error}). A restart tries again."
        ) from None


def _predict(folder: StudyFolder, number: int, model: bytes) -> None:
    from flead_common.learning.devices import choose_device
    from flead_common.learning.packed import unpack_model
    from flead_common.learning.predictor import Predictor

    files, settings = TextFiles(folder), folder.settings()
    terms, items, numbers = settle_terms(folder, settings), kept_items(files), _open_items(files, settings)
    with tempfile.TemporaryDirectory(prefix="flead-") as scratch:
        unpack_model(model, terms, fetch_model(terms.model), Path(scratch) / "model")
        predictor = Predictor(Path(scratch) / "model", choose_device("cpu"))
        _, rows = predictor.columns([items[each].texts for each in numbers], lambda *_: None)
    guesses = [(str(row[0]), cast(list[float], row[1 : 1 + len(settings.labels)])) for row in rows]
    _store(files, number, dict(zip(numbers, guesses, strict=True)))


def _store(files: TextFiles, number: int, guesses: Mapping[int, tuple[str, list[float]]]) -> None:
    chosen = {each: answer for each, (answer, _) in guesses.items()}
    probabilities = {each: row for each, (_, row) in guesses.items()}
    checkpoint = Checkpoints(files.study.checkpoints).record(number).hashes[MODEL]
    stored.store(files.predictions, asdict(OpenPredictions(number, checkpoint, probabilities, chosen)))
