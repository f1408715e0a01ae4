"""The page's store under `flead join`: items from the state folder, and answers in the journal.

Order, undo, search and progress are the page's own work. A method that returns a `Reply` answers one of its requests.
"""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flead_client.labels.source import LabelSource
from flead_client.page.folder import LabelFolder
from flead_client.page.journal import JournalClient, Judgement, JudgementKind
from flead_client.record_file import RecordFile
from flead_common.errors import UserError
from flead_common.files import PARTIAL
from flead_common.items.annotations import Picture
from flead_common.page.items import as_html, described, image_of
from flead_common.study.kit import Terms
from flead_common.study.labels import LabelRules
from flead_common.tables import Item, ReadOptions, write_annotator_sheet
from flead_common.tables.phrases import counted
from flead_common.texts.assignment import AssignedItem, Assignment, Votes, unsure_mark
from flead_common.texts.calls import Guesses

_FLAG = re.compile(r"(?<![\w'-])--[a-z]{2}")
_REMEDY = "Correct the file, or start again from “Save as a spreadsheet”."
Reply = dict[str, Any]
_NO_ITEMS = Assignment(-1, "", ())


@dataclass(frozen=True)
class _SheetVotes:
    votes: dict[str, list[str | None]] = field(default_factory=dict)


class SheetHistory:
    """Every vote that has been in a sheet, saved or brought in. It tells an edited row from one that is out of date."""

    def __init__(self, path: Path) -> None:
        self._file = RecordFile(path, _SheetVotes, version=1)

    def had(self, key: str, vote: str | None) -> bool:
        """Whether a sheet has had `vote` for the item `key`."""
        return vote in self._file.read().votes.get(key, ())

    def note(self, votes: Votes) -> None:
        """Record the `votes` of a sheet."""
        known = self._file.read().votes
        added = {key: [*known.get(key, ()), vote] for key, vote in votes.items() if vote not in known.get(key, ())}
        self._file.write(_SheetVotes(known | added))


def _without_flags(message: str) -> str:
    """A reader's error, less its sentences about command-line flags, which nobody can pass in a page."""
    sentences = (re.split(r"(?<=\.) ", line) for line in message.splitlines())
    lines = (" ".join(each for each in line if not _FLAG.search(each)) for line in sentences)
    return "\n".join([*filter(None, lines), _REMEDY])


@contextmanager
def _passing_file(folder: Path, name: str) -> Iterator[Path]:
    """A temporary file in `folder`, always at the same depth, since a sheet names images by relative paths."""
    with TemporaryDirectory(PARTIAL, ".", folder) as passing:
        yield Path(passing, name)


def as_sheet(share: Assignment, votes: Votes, terms: Terms, folder: Path) -> bytes:
    """The items of `share` with their `votes`, as an xlsx file. It is built in a temporary file inside `folder`."""
    unsure = unsure_mark(terms.rules)
    items = [Item(item.id, item.texts, extras=item.extras) for item in share.items]
    labels = {bytes.fromhex(key): label or unsure for key, label in votes.items()}
    with _passing_file(folder, "labels.xlsx") as path:
        rules = LabelRules(terms.labels, discard=(unsure,))
        write_annotator_sheet(path, items, rules, terms.task, labels=labels, guidelines=share.guidelines)
        return path.read_bytes()


def from_sheet(data: bytes, name: str, terms: Terms, folder: Path) -> Votes:
    """The answers in an uploaded spreadsheet, by item key. `name` is the file name that the browser gave."""
    with _passing_file(folder, "sheet" + re.sub(r"[^.\w]", "", Path(name).suffix, flags=re.ASCII)[:10]) as path:
        path.write_bytes(data)
        try:
            return LabelSource.for_study(path, terms, ReadOptions(), warnings.warn).votes()
        except UserError as error:
            told = _without_flags(str(error).removeprefix(f"{path}: ")).replace(str(path), name)
            raise UserError(f"{name}: {told}") from None


def _judgement(vote: str | None) -> Judgement:
    return Judgement(JudgementKind.LABEL, vote) if vote else Judgement(JudgementKind.UNSURE)


class JournalStore:
    """Serves the items and answers of `labels`, whose files are in `folder`. Not thread-safe."""

    def __init__(self, terms: Terms, folder: LabelFolder, labels: JournalClient) -> None:
        self._terms, self._folder, self._label_type = terms, folder, terms.label_type
        self._labels, self.journal = labels, labels.journal
        self.assignment, self.changes = _NO_ITEMS, 0
        """`changes` increments when the assignment changes."""
        self._sheets = SheetHistory(folder.sheets)
        self._by_key: dict[str, AssignedItem] = {}

    def catch_up(self) -> None:
        """Take up the assignment that the background process has last fetched."""
        if (assignment := self._labels.current) and assignment is not self.assignment:
            self.assignment, self.changes = assignment, self.changes + 1
            self._by_key = {item.key: item for item in assignment.items}

    def _item(self, key: str) -> AssignedItem:
        if key not in self._by_key:
            raise UserError("This item has been given to someone else. Reload the page to go on.")
        return self._by_key[key]

    def items(self) -> Reply:
        """The assigned items in their order, and the guidelines."""
        return {"items": list(map(described, self.assignment.items)), "guidelines": as_html(self.assignment.guidelines)}

    def image(self, key: str) -> tuple[bytes, str]:
        """The bytes and media type of the image that is the item `key`."""
        if not isinstance(picture := self._item(key).texts, Picture):
            raise UserError("This item is not an image.")
        return image_of(picture)

    def _labels_in(self, answer: str) -> list[str]:
        """In the study's order."""
        return [label for label in self._terms.labels if label in self._label_type.members(answer)]

    def _for_the_page(self, answer: Judgement) -> Reply:
        return {"kind": answer.kind, "labels": self._labels_in(answer.label)}

    def _from_the_page(self, answer: Reply) -> Judgement:
        if (kind := JudgementKind(answer["kind"])) != JudgementKind.LABEL:
            return Judgement(kind, "")
        if not (isinstance(chosen := answer["labels"], list) and (value := self._label_type.answer_of(chosen))):
            raise UserError("That is not an answer in this study. Reload the page.")
        return Judgement(kind, value)

    def answers(self) -> Reply:
        """Every answer, and the journal's revision."""
        answers = [(key, self._for_the_page(answer)) for key, answer in self.journal.answers.items()]
        return {"answers": answers, "revision": self.journal.revision}

    def record(self, changes: Mapping[str, Reply | None], *, is_from_a_sheet: bool) -> Reply:
        """Save answers, all or none. The revision from before shows the page whether another tab has written."""
        answers = {
            self._item(key).key: None if new is None else self._from_the_page(new) for key, new in changes.items()
        }
        before = self.journal.revision
        self.journal.record(answers)
        if is_from_a_sheet:
            self._sheets.note({key: answer.label or None for key, answer in answers.items() if answer})
        return {"before": before, "revision": self.journal.revision, "is_finished": self._labels.is_done}

    def finish(self) -> None:
        """Record "finished". Unseen items count as skipped, so that only new items can call the annotator back."""
        unseen = (key for key in self._by_key if key not in self.journal.answers)
        self.journal.record(dict.fromkeys(unseen, Judgement(JudgementKind.SKIPPED)), finishing=True)

    def differences(self, guesses: Guesses | None) -> Reply:
        """The items on which the model differs from the annotator, starting where it is furthest from them."""
        if guesses is None:
            return {"items": [], "compared": None}
        votes, probability = self.journal.votes(), self._label_type.probability
        compared = {key: vote for key, vote in votes.items() if vote and key in guesses and key in self._by_key}
        differing = [key for key, vote in compared.items() if guesses[key][0] != vote]
        differing.sort(key=lambda key: probability(compared[key], guesses[key][1]))
        items = [
            {"id": key, "guess": self._labels_in(guesses[key][0]), "probability": probability(*guesses[key])}
            for key in differing
        ]
        return {"items": items, "compared": len(compared)}

    def sheet(self) -> bytes:
        """The items and answers as an xlsx file."""
        data = as_sheet(self.assignment, votes := self.journal.votes(), self._terms, self._folder.path)
        self._sheets.note(votes)
        return data

    def read_sheet(self, data: bytes, name: str) -> Reply:
        """The answers in a spreadsheet that differ from the journal's, for the page to show. Nothing is saved.

        One is stale if a sheet had it before. Its row was then not edited, and the page has a later correction.
        """
        read = from_sheet(data, name, self._terms, self._folder.path)
        own, votes = {key: vote for key, vote in read.items() if key in self._by_key}, self.journal.votes()
        if not own:
            raise UserError(f"{name} has no label for any of your items. Start from “Save as a spreadsheet”.")
        offers = [
            {"id": key, "answer": self._for_the_page(_judgement(vote)), "is_stale": self._sheets.had(key, vote)}
            for key, vote in own.items()
            if key not in votes or votes[key] != vote
        ]
        text = f"{name} has {counted(len(own), 'label')}, of which the page already has {len(own) - len(offers):,}."
        if strange := len(read) - len(own):
            text += f" Left out {counted(strange, 'row')} whose text was edited, or is not among your items."
        return {"text": text, "offers": offers}
