"""What a running server does for a study with texts. A service lasts for one `ServerRun`."""

import json
import math
from collections.abc import Callable, Mapping, Sized
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from flead_common.errors import FleadError, UserError
from flead_common.items.annotations import Picture
from flead_common.study.settings import MOST_ANNOTATORS, Settings
from flead_common.texts import calls
from flead_common.texts.assignment import key_of
from flead_common.texts.calls import Offer, PartRequest, ProgressReport
from flead_server.events import Events
from flead_server.export.model_folder import packed_model
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.texts.assignments import assignment_of, current_plan
from flead_server.texts.files import TextFiles, kept_items, note_report, read_guidelines, read_reports
from flead_server.texts.open_sample import OpenSample, OpenTotals, newest_sample, valid_predictions, write_totals
from flead_server.texts.predicting import HeadPredictions, predict_open_sample

_ASSIGNMENTS_IN_MEMORY = 8


class _Download(NamedTuple):
    sha256: str
    data: bytes
    images: Mapping[str, str] = {}
    """The paths of the image files that the download refers to, by their hashes."""


class OpenSampleTally:
    """Receives an open sample's vote totals, once only, since two totals would differ by somebody's votes."""

    def __init__(self, files: TextFiles, settings: Settings) -> None:
        self._files, self._settings = files, settings
        self._sample: OpenSample | None = None

    def ballot(self) -> tuple[str, int] | None:
        """The newest sample's ballot. The other methods are about that sample, until this is called again."""
        self._sample = sample = newest_sample(self._files, self._settings)
        return (sample.ballot.id, math.prod(sample.ballot.shape)) if sample else None

    def is_wanted(self) -> bool:
        return self._sample is not None and not self._files.totals(self._sample.batch).exists()

    def receive(self, total: ArrayLike, members: Sized) -> None:
        if (sample := self._sample) and self.is_wanted():
            votes = sample.ballot.counted(total, len(members))
            totals = OpenTotals(len(members), [sample.numbers[key] for key in votes], list(votes.values()))
            with self._files.locked():
                write_totals(self._files, self._settings, totals, sample.batch)


class TextService:
    def __init__(self, folder: StudyFolder, settings: Settings, events: Events) -> None:
        self._files, self._settings, self._events = TextFiles(folder), settings, events
        self._model: _Download | None = None
        self._contributors = frozenset[str]()
        self._head: HeadPredictions | None = None
        self._guessed = lru_cache(_ASSIGNMENTS_IN_MEMORY)(self._guess)
        self._packed = lru_cache(_ASSIGNMENTS_IN_MEMORY)(self._pack)
        self._hash = lru_cache(MOST_ANNOTATORS)(lambda name, version: self._packed(name, version).sha256)
        self.tallies = OpenSampleTally(self._files, settings)
        self.handlers: Mapping[str, Callable[[str, bytes], bytes]] = {
            calls.REPORT: self._report,
            calls.PART: self._part,
        }
        if not valid_predictions(self._files):
            self._files.predictions.unlink(missing_ok=True)

    def finish(self) -> None:
        """Offer the final model to the annotators, and score it on the open sample."""
        try:
            data = packed_model(self._files.study, self._events.warn)
            if record := Checkpoints(self._files.study.checkpoints).newest_record():
                self._contributors = record.contributors()
            self._head = HeadPredictions.of(self._files, self._settings, data)
            self._model = _Download(calls.sha256(data), data)
            predict_open_sample(self._files, self._settings, data, self._head)
        except FleadError as error:
            self._events.warn(str(error))

    def reopen(self) -> None:
        """Stop offering the final model, since the study has reopened."""
        self._model = None

    def has_labels(self) -> bool:
        return any(report.labelled for report in read_reports(self._files).values())

    def unfetched(self) -> list[str]:
        """Those who have labelled, and are yet to fetch the final model."""
        assignments, reports = current_plan(self._files, self._settings).assignments, read_reports(self._files)
        return [
            name
            for name, report in reports.items()
            if self._model and name in assignments and report.labelled and report.model != self._model.sha256
        ]

    def _version(self, name: str) -> tuple[int, str]:
        plan = current_plan(self._files, self._settings)
        if name not in plan.assignments:
            raise UserError("You are no longer in this study.")
        return plan.edition, read_guidelines(self._files)

    def _pack(self, name: str, _: tuple[int, str]) -> _Download:
        assignment = assignment_of(self._files, current_plan(self._files, self._settings), name)
        pictures = (item.texts for item in (*assignment.items, *assignment.former) if isinstance(item.texts, Picture))
        data = assignment.to_bytes()
        return _Download(calls.sha256(data), data, {picture.sha256: picture.path for picture in pictures})

    def _guess(self, name: str, _edition: int, _model: str) -> _Download | None:
        """The one-visit model's predictions for the items that `name` may have been sent, and for no others."""
        if (head := self._head) is None:
            return None
        plan, items = current_plan(self._files, self._settings), kept_items(self._files)
        numbers = (
            each for each in (*plan.open_items, *plan.offered(name)) if each < len(head.logits) and each in items
        )
        data = json.dumps({key_of(items[each].texts): head.guess(each) for each in numbers}).encode()
        return _Download(calls.sha256(data), data)

    def _report(self, name: str, request: bytes) -> bytes:
        report, version = calls.decode(ProgressReport, request), self._version(name)
        if report.labelled < 0 or len(report.model or "") > 64:
            raise UserError("The report of your progress is impossible. Give the client the server's version of FLEAD.")
        note_report(self._files, name, report)
        assignment = self._hash(name, version)
        if (model := self._model) is None:
            return calls.encode(Offer(assignment))
        guesses, contributors = self._guessed(name, version[0], model.sha256), self._contributors
        return calls.encode(
            Offer(
                assignment, model.sha256, len(contributors), name in contributors, guesses.sha256 if guesses else None
            )
        )

    def _part(self, name: str, request: bytes) -> bytes:
        asked, version, model = calls.decode(PartRequest, request), self._version(name), self._model
        assignment, guesses = self._packed(name, version), model and self._guessed(name, version[0], model.sha256)
        if 0 <= asked.offset < 2**40:
            for download in filter(None, (assignment, model, guesses)):
                if download.sha256 == asked.sha256:
                    return download.data[asked.offset : asked.offset + calls.PART_SIZE]
            if asked.sha256 in assignment.images:
                with Path(assignment.images[asked.sha256]).open("rb") as image:
                    image.seek(asked.offset)
                    return image.read(calls.PART_SIZE)
        raise UserError("That is not in your share, which may just have changed. Try again.")
