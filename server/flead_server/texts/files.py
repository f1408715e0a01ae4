"""A study's `texts` folder: where everything lies, the batches of items, the guidelines and the progress reports.

Items are numbered from 0, through all batches. An item keeps its number for good, even if its text is removed.
"""

import shutil
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from flead_common.errors import UserError
from flead_common.files import replacing, write_file
from flead_common.items.annotations import Picture
from flead_common.locks import exclusive
from flead_common.study import records
from flead_common.tables import Item
from flead_common.texts.assignment import as_parts, from_parts, key_of
from flead_common.texts.calls import ProgressReport
from flead_server.storage import stored, summaries
from flead_server.storage.folder import Entry, StudyFolder
from flead_server.storage.stored import cached


@dataclass(frozen=True)
class TextFiles:
    study: StudyFolder

    images = Entry("images")
    guidelines = Entry("guidelines.md")
    guidelines_versions = Entry("guidelines-versions.json")
    assignments = Entry("shares.json")
    progress = Entry("progress.json")
    reopening = Entry("reopening.json")
    checks = Entry("checks.json")
    predictions = Entry("open-sample-predictions.json")

    @property
    def path(self) -> Path:
        return self.study.texts

    def locked(self) -> AbstractContextManager[None]:
        """Held by whoever writes a batch, the assignments or the progress. The study's edit lock is taken before it."""
        self.path.mkdir(exist_ok=True)
        return exclusive(self.path / "edit.lock", f"{self.path} is busy. Try again.", patience=120)

    def batch(self, number: int) -> Path:
        return self.path / f"batch-{number:04d}.json"

    @property
    def batch_count(self) -> int:
        return sum(1 for _ in self.path.glob("batch-*.json"))

    def totals(self, batch: int) -> Path:
        return self.path / ("open-sample.json" if batch == 1 else f"open-sample-{batch}.json")

    def totals_table(self, batch: int) -> Path:
        return self.totals(batch).with_suffix(".csv")


@dataclass(frozen=True)
class RemovedItem(Item):
    """What is left of a removed item. Its `texts` are a stand-in, which no annotator has an answer to."""

    key: str = ""
    """The key that the item had."""


@dataclass(frozen=True)
class Batch:
    """What is known of a batch without reading its items."""

    size: int
    open_sample: int
    """The size that was asked for its open sample. The first batch's is the setting instead."""
    time: float
    """When it was added, or 0 if an earlier version added it."""
    removed: list[int]
    """The places of the items that were removed."""
    shown_columns: list[str]
    is_chosen: bool = False
    """Whether the model picked its items from a larger file."""

    @classmethod
    def of(cls, items: Sequence[Item], open_sample: int, added: float, is_chosen: bool) -> "Batch":
        removed = [place for place, item in enumerate(items) if isinstance(item, RemovedItem)]
        columns = dict.fromkeys(name for item in items for name, _ in item.extras)
        return cls(len(items), open_sample, added, removed, list(columns), is_chosen)


def as_row(item: Item) -> Any:
    """An item as JSON stores it. `from_row` reads it back."""
    return item.key if isinstance(item, RemovedItem) else [as_parts(item.texts), item.id, item.extras]


def from_row(row: Any, task: str, images: Path) -> Item:
    if isinstance(row, str):
        return RemovedItem(None, (f"removed {row}",), key=row)
    parts, name, extras = row
    return Item(name, from_parts(parts, task, images), None, tuple(map(tuple, extras)))


def _read_batch(path: Path) -> tuple[list[Item], Batch]:
    def parse(raw: dict[str, Any]) -> tuple[list[Item], Batch]:
        items, task, images = raw["items"], raw["task"], path.parent / "images"
        # In place, so that a large batch is never in memory twice.
        for place, row in enumerate(items):
            items[place] = from_row(row, task, images)
        return items, Batch.of(
            items, int(raw.get("open_sample", 0)), float(raw.get("time", 0)), bool(raw.get("chosen"))
        )

    return stored.load(path, parse)


def _summarise(path: Path) -> Batch:
    return cached(path, _read_batch)[1]


def batches(files: TextFiles) -> list[Batch]:
    return [summaries.summary_of(files.batch(number), Batch, _summarise) for number in range(1, files.batch_count + 1)]


def read_batch(files: TextFiles, number: int) -> list[Item]:
    return cached(files.batch(number), _read_batch)[0]


def batch_numbers(files: TextFiles) -> dict[int, range]:
    """The numbers of each batch's items."""
    starts = accumulate((batch.size for batch in batches(files)), initial=0)
    return {batch: range(*ends) for batch, ends in enumerate(pairwise(starts), 1)}


def item_count(files: TextFiles) -> int:
    """Removed items count too."""
    return sum(batch.size for batch in batches(files))


def all_items(files: TextFiles) -> list[Item]:
    """The items, indexed by their numbers. Some may be a `RemovedItem`."""
    return [item for number in range(1, files.batch_count + 1) for item in read_batch(files, number)]


def kept_items(files: TextFiles) -> dict[int, Item]:
    """The items that have not been removed, by their numbers."""
    return {number: item for number, item in enumerate(all_items(files)) if not isinstance(item, RemovedItem)}


def removed_numbers(files: TextFiles) -> list[int]:
    pairs = zip(batches(files), batch_numbers(files).values(), strict=False)
    return [numbers[place] for batch, numbers in pairs for place in batch.removed]


def lasting_key(item: Item) -> str:
    """The item's key, which its removal does not change."""
    return item.key if isinstance(item, RemovedItem) else key_of(item.texts)


def shown_columns(files: TextFiles) -> list[str]:
    """What annotators see beside any item."""
    return list(dict.fromkeys(name for batch in batches(files) for name in batch.shown_columns))


def write_batch(
    files: TextFiles, task: str, items: Sequence[Item], open_sample: int = 0, *, is_chosen: bool = False
) -> None:
    """Images are copied in, so that the study's folder stands alone. The caller holds the lock."""
    for item in items:
        if isinstance(item.texts, Picture):
            files.images.mkdir(exist_ok=True)
            with Path(item.texts.path).open("rb") as image, replacing(files.images / as_parts(item.texts)[0]) as copy:
                shutil.copyfileobj(image, copy)
    _store_batch(files.batch(files.batch_count + 1), task, items, open_sample, time.time(), is_chosen)


def _store_batch(path: Path, task: str, items: Sequence[Item], open_sample: int, added: float, is_chosen: bool) -> None:
    about = {"task": task, "open_sample": open_sample, "time": added, "chosen": is_chosen}
    stored.store(path, {**about, "items": list(map(as_row, items))}, indent=None)
    summaries.keep(path, Batch.of(items, open_sample, added, is_chosen))


def blank_out(files: TextFiles, task: str, gone: Collection[int]) -> None:
    """Leave nothing but the key of the items with these numbers. The caller holds the lock."""
    for batch, (name, numbers) in zip(batches(files), batch_numbers(files).items(), strict=True):
        if any(number in numbers for number in gone):
            items = [
                RemovedItem(None, (), key=lasting_key(item)) if number in gone else item
                for number, item in zip(numbers, read_batch(files, name), strict=True)
            ]
            _store_batch(files.batch(name), task, items, batch.open_sample, batch.time, batch.is_chosen)


def text_in(path: Path, what: str, longest: int = 200_000) -> str:
    """The text of a file that the operator has named. `what` says in an error which file that is."""
    try:
        with path.open("rb") as file:
            data = file.read(longest + 1)
    except OSError as error:
        raise UserError(f"{what}: {path!s:.200}: {error.strerror}. Name a .md or .txt file.") from None
    if len(data) > longest:
        raise UserError(f"{what}: {path} may have {longest:,} bytes at most. Give a shorter file.")
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text or text.startswith(("%PDF", "{\\rtf")):
        raise UserError(f"{what}: {path} is not plain text or Markdown. Save it as a .md or .txt file, in UTF-8.")
    return text.replace("\r\n", "\n")


def guidelines_in(path: Path) -> str:
    return text_in(path, "guidelines")


def read_guidelines(files: TextFiles) -> str:
    return cached(files.guidelines, guidelines_in) if files.guidelines.exists() else ""


@dataclass(frozen=True)
class GuidelinesVersion:
    version: int
    """Counted from 1."""
    time: float
    text: str
    first_batch: int
    """The first batch that was labelled under it, in whole or in part. That batch may be yet to come."""


def guidelines_history(files: TextFiles) -> list[GuidelinesVersion]:
    """Each version of the guidelines, oldest first. A guidelines.md that no command has recorded counts as the last."""
    path, text = files.guidelines_versions, read_guidelines(files)
    known = (
        stored.load(path, lambda raw: records.load(list[GuidelinesVersion], raw["versions"])) if path.exists() else []
    )
    if not files.guidelines.exists() or (known and known[-1].text == text):
        return known
    first_batch = max(known[-1].first_batch, files.batch_count) if known else 1
    return [*known, GuidelinesVersion(len(known) + 1, files.guidelines.stat().st_mtime, text, first_batch)]


def write_guidelines(files: TextFiles, text: str | None, first_batch: int = 1) -> None:
    """Make `text` the guidelines, and keep the earlier versions. With None, only record the present ones."""
    with files.locked():
        versions = guidelines_history(files)
        if text is not None and (not versions or text != read_guidelines(files)):
            versions.append(GuidelinesVersion(len(versions) + 1, time.time(), text, first_batch))
            write_file(files.guidelines, text.encode())
        if versions:
            stored.store(files.guidelines_versions, {"versions": versions})


def _read_reports(path: Path) -> Mapping[str, ProgressReport]:
    return stored.load(path, lambda raw: records.load(dict[str, ProgressReport], raw["annotators"]))


def read_reports(files: TextFiles) -> Mapping[str, ProgressReport]:
    """`progress.json`: what each annotator last said of their progress."""
    return cached(files.progress, _read_reports) if files.progress.exists() else {}


def write_reports(files: TextFiles, reports: Mapping[str, ProgressReport]) -> None:
    """Replace all progress reports. The caller holds `files.locked()`."""
    stored.store(files.progress, {"annotators": reports})


def note_report(files: TextFiles, name: str, report: ProgressReport) -> None:
    if report != read_reports(files).get(name):
        with files.locked():
            write_reports(files, {**read_reports(files), name: report})
