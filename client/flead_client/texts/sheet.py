"""Taking part in a study with texts from a spreadsheet, which 'flead sheet --annotator' made."""

from pathlib import Path

from flead_client.labels.source import LabelSource
from flead_client.state import StateFolder
from flead_client.texts.assignment import AssignmentClient
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit
from flead_common.tables.sheets import fits_a_sheet
from flead_common.texts.assignment import Votes


class SheetClient(AssignmentClient):
    """An assignment answered in `sheet`. Its annotator is done once every item has an answer, or if they say so."""

    def __init__(
        self, kit: Kit, state: StateFolder, sheet: LabelSource, address: Address | None, *, says_done: bool
    ) -> None:
        super().__init__(kit, state, self._sheet_votes, address)
        self._sheet, self._says_done = sheet, says_done

    def _sheet_votes(self) -> Votes:
        return self._sheet.votes()

    def remember_in(self, folder: Path) -> None:
        self._sheet.remember_in(folder)

    @property
    def is_done(self) -> bool:
        """Whether the annotator said so, or has answered every item. Items too long for a cell are not waited for."""
        votes = self._sheet_votes()
        is_filled_in = all(item.key in votes or not fits_a_sheet(item.texts) for item in self.items)
        return super().is_done or (is_filled_in and self.labelled > 0)

    def sync(self) -> None:
        """Also say "done" if `says_done`, but once only, since it is about the items that there are now."""
        super().sync()
        if self._says_done:
            self._says_done = False
            self.say_done()

    @property
    def strays(self) -> int:
        """How many answers are for texts that are not assigned."""
        return len(self._sheet_votes()) - self.labelled
