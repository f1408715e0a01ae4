"""An annotator's answers to a spreadsheet, and from one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from flead_client.page.journal import Judgement, JudgementKind
from flead_client.texts.sheet import read_votes
from flead_common.errors import UserError
from flead_common.files import PARTIAL
from flead_common.study.kit import Terms
from flead_common.study.labels import LabelRules
from flead_common.tables import Item, ReadOptions, write_annotator_sheet
from flead_common.texts.assignment import Assignment, unsure_mark


@contextmanager
def _passing_file(folder: Path, name: str) -> Iterator[Path]:
    """A temporary file in `folder`, always at the same depth, since a sheet names images by relative paths."""
    with TemporaryDirectory(PARTIAL, ".", folder) as passing:
        yield Path(passing, name)


def as_sheet(share: Assignment, votes: Mapping[str, str | None], terms: Terms, folder: Path) -> bytes:
    unsure = unsure_mark(terms.rules)
    items = [Item(item.id, item.texts, extras=item.extras) for item in share.items]
    labels = {bytes.fromhex(key): label or unsure for key, label in votes.items()}
    with _passing_file(folder, "labels.xlsx") as path:
        rules = LabelRules(terms.labels, discard=(unsure,))
        write_annotator_sheet(path, items, rules, terms.task, labels=labels, guidelines=share.guidelines)
        return path.read_bytes()


def from_sheet(data: bytes, name: str, terms: Terms, folder: Path) -> dict[str, Judgement]:
    """The answers in an uploaded spreadsheet, by item key. `name` is the file name that the browser gave."""
    with _passing_file(folder, "sheet" + re.sub(r"[^.\w]", "", Path(name).suffix, flags=re.ASCII)[:10]) as path:
        path.write_bytes(data)
        try:
            votes = read_votes(path, terms, ReadOptions(task=terms.task))
        except UserError as error:
            raise UserError(str(error).replace(str(path), name)) from None
    return {
        key: Judgement(JudgementKind.LABEL, label) if label else Judgement(JudgementKind.UNSURE)
        for key, label in votes.items()
    }
