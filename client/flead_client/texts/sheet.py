"""Taking part in a study with texts from a spreadsheet, which 'flead sheet --annotator' made."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from flead_client.labelling import Labels
from flead_client.labels.source import LabelSource
from flead_client.state import StateFolder
from flead_client.texts.assignment import AssignmentClient
from flead_common.items.annotations import Example, Texts
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit, Terms
from flead_common.tables import ReadOptions, Source, read_labels
from flead_common.tables.sheets import fits_a_sheet
from flead_common.texts.assignment import Votes, key_of, sheet_rules
from flead_common.texts.tally import labels_in


def _is_label(example: Example, terms: Terms) -> bool:
    return all(label in terms.labels for label in labels_in(example.label, terms.task))


def _as_votes(examples: Iterable[Example], terms: Terms) -> Votes:
    return {key_of(each.texts): each.label if _is_label(each, terms) else None for each in examples}


def read_votes(source: Source, terms: Terms, options: ReadOptions) -> Votes:
    """The answers in a filled-in sheet, by item key. None is "unsure"."""
    return _as_votes(read_labels(source, sheet_rules(terms), options).examples, terms)


class OwnAnswers(Labels):
    """An annotator's answers on their own items. `source` reads by `sheet_rules` where "unsure" is to be counted."""

    def __init__(self, source: LabelSource, terms: Terms, *, is_complete: bool) -> None:
        self._source, self._terms, self._is_complete = source, terms, is_complete
        self._read: Sequence[Example] | None = None
        self._examples: Sequence[Example] = ()

    @property
    def is_complete(self) -> bool:
        return self._is_complete

    def examples(self) -> Sequence[Example]:
        if (read := self._source.examples()) is not self._read:
            self._read, self._examples = read, [each for each in read if _is_label(each, self._terms)]
        return self._examples

    def unsure(self) -> Sequence[Texts]:
        return [each.texts for each in self._source.examples() if not _is_label(each, self._terms)]

    def remember_in(self, folder: Path) -> None:
        self._source.remember_in(folder)


class SheetClient(AssignmentClient):
    """An assignment answered in `sheet`, which reads by `sheet_rules`.

    Its annotator is done once every item has an answer, or if they say so.
    """

    def __init__(
        self, kit: Kit, state: StateFolder, sheet: LabelSource, address: Address | None, *, says_done: bool
    ) -> None:
        super().__init__(kit, state, self._sheet_votes, address)
        self._sheet, self._says_done = sheet, says_done
        self._last: tuple[Sequence[Example] | None, Votes] = (None, {})

    def _sheet_votes(self) -> Votes:
        if (examples := self._sheet.examples()) is not self._last[0]:
            self._last = examples, _as_votes(examples, self._terms)
        return self._last[1]

    def remember_in(self, folder: Path) -> None:
        self._sheet.remember_in(folder)

    @property
    def is_done(self) -> bool:
        """Whether the annotator said so, or has answered every item. Items too long for a cell are not waited for."""
        if super().is_done:
            return True
        votes = self._sheet_votes()
        return self.labelled > 0 and all(item.key in votes or not fits_a_sheet(item.texts) for item in self.items)

    def sync(self) -> None:
        super().sync()
        if self._says_done:
            self._says_done = False
            self.say_done()

    @property
    def strays(self) -> int:
        """How many answers are for texts that are not assigned."""
        return len(self._sheet_votes()) - self.labelled
