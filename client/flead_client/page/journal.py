"""The answers that an annotator gives in the page, in a file that only grows: a line of JSON for each action."""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from flead_client.page.folder import LabelFolder
from flead_client.state import StateFolder
from flead_client.texts.assignment import AssignmentClient
from flead_common.errors import UserError
from flead_common.files import append_line, write_file
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit
from flead_common.texts.assignment import Votes

_HEADER = {"format": "flead-answers", "version": 1}


class JudgementKind(StrEnum):
    """What an annotator did with an item. The values are stored in the journal."""

    LABEL = "label"
    UNSURE = "unsure"
    SKIPPED = "skipped"


@dataclass(frozen=True, slots=True)
class Judgement:
    """An answer to one item. Only the kind `LABEL` has a `label`."""

    kind: JudgementKind
    label: str = ""


Changes = Mapping[str, Judgement | None]
"""New answers, by item key. None takes an answer back."""


class Journal:
    """An append-only log of answers. One process writes it, and another may follow it with `catch_up`.

    An answer with a label that the study has dropped counts as no answer.
    """

    def __init__(
        self, path: Path, is_known: Callable[[str], bool] = lambda _: True, *, one_visit: bool = False
    ) -> None:
        """In `one_visit`, answering a skipped item also takes back "finished", so that nothing is sent unasked."""
        self._path, self._is_known, self._one_visit = path, is_known, one_visit
        self.answers: dict[str, Judgement] = {}
        self._votes: Votes | None = None
        self._reading = threading.RLock()
        self.has_said_finished = False
        """Whether the annotator has said "finished" since they last answered a new item, or took an answer back."""
        if not path.exists():
            write_file(path, json.dumps(_HEADER).encode() + b"\n", private=True)
        with path.open("rb") as file:
            if file.readline(200).strip() != json.dumps(_HEADER).encode():
                raise UserError(
                    f"{path} holds your labels, but is damaged or from a newer FLEAD. Upgrade FLEAD, or restore the "
                    "file from a backup."
                )
            self._read_up_to = file.tell()
        self.catch_up()

    @property
    def revision(self) -> int:
        """Rises with every change."""
        return self._read_up_to

    def record(self, changes: Changes, *, finishing: bool = False) -> None:
        """Append the changes atomically. They are on disk when this returns."""
        answers = {key: answer and [answer.kind, answer.label] for key, answer in changes.items()}
        append_line(self._path, json.dumps({"answers": answers, "finished": finishing}, ensure_ascii=False))
        self.catch_up()

    def catch_up(self) -> None:
        """Read the lines that have been added. The file is gone once the annotator has left the study."""
        with self._reading, suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._read_up_to)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read_up_to, self._votes = self._read_up_to + len(line), None
                try:
                    self._apply(json.loads(line))
                except (ValueError, TypeError, KeyError):
                    # A crash or a full disk cut this line short, so the page never said that it was saved.
                    continue

    def _apply(self, entry: dict[str, Any]) -> None:
        for key, answer in entry["answers"].items():
            if answer and answer[1] and not self._is_known(answer[1]):
                answer = None
            former = self.answers.get(key)
            was_blank = former is None or (self._one_visit and former.kind == JudgementKind.SKIPPED)
            if answer is None or was_blank:
                self.has_said_finished = False
            if answer is None:
                self.answers.pop(key, None)
            else:
                self.answers[key] = Judgement(JudgementKind(answer[0]), answer[1])
        self.has_said_finished |= entry["finished"]

    def votes(self) -> Votes:
        """The latest answers by item key, as the study counts them: None is "unsure", and a skipped item has none."""
        with self._reading:
            self.catch_up()
            if self._votes is None:
                given = (pair for pair in self.answers.items() if pair[1].kind != JudgementKind.SKIPPED)
                self._votes = {key: answer.label or None for key, answer in given}
            return self._votes


class JournalClient(AssignmentClient):
    """An assignment answered in the page. The page's process writes its journal, and the background process syncs."""

    def __init__(self, kit: Kit, state: StateFolder, address: Address | None = None) -> None:
        path = LabelFolder.beside(state.path).answers
        self.journal = Journal(path, kit.terms.label_type.is_answer, one_visit=kit.terms.one_visit)
        super().__init__(kit, state, self.journal.votes, address)

    @property
    def are_rounds_over(self) -> bool:
        """Whether the final model of a study in rounds is here. One visit takes answers even after it has a model."""
        return self.downloads.has_model and not self._terms.one_visit

    @property
    def has_unseen(self) -> bool:
        """Whether an item has no answer, and was not skipped. The last is the likeliest, so the search starts there."""
        return any(item.key not in self.journal.answers for item in reversed(self.items))

    @property
    def is_done(self) -> bool:
        """Whether the annotator has pressed "finished", and no item has come since."""
        self.journal.catch_up()
        return self.journal.has_said_finished and self.current is not None and not self.has_unseen
