"""An annotator's answers to a spreadsheet, and from one."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from flead_client.labels.source import LabelSource
from flead_client.record_file import RecordFile
from flead_common.errors import UserError
from flead_common.files import PARTIAL
from flead_common.study.kit import Terms
from flead_common.study.labels import LabelRules
from flead_common.tables import Item, ReadOptions, write_annotator_sheet
from flead_common.texts.assignment import Assignment, Votes, unsure_mark

_FLAG = re.compile(r"(?<![\w'-])--[a-z]{2}")
_REMEDY = "Correct the file, or start again from “Save as a spreadsheet”."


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
