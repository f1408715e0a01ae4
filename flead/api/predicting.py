"""Labelling new items with an exported model."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO

from flead.api.arguments import AnyPath, as_path, log
from flead_common.items.annotations import Texts
from flead_common.study.exported import kind_of
from flead_common.study.long_texts import CutTexts, count_cut
from flead_common.tables import Item, ReadOptions, Source
from flead_common.tables.annotations.items import stream_items
from flead_common.tables.item_cells import item_header, item_rows
from flead_common.tables.phrases import counted, listed

_SHOWN = 3
_CHUNK = 2048
_BLANKS_NAMED = 100


class PredictedRecords(list[dict[str, object]]):
    """A record for each item. `pandas.DataFrame(predictions)` makes a table of them."""

    def __repr__(self) -> str:
        if len(self) <= _SHOWN:
            return super().__repr__()
        return "[" + "".join(f"{record!r:.300},\n " for record in self[:_SHOWN]) + f"... {len(self) - _SHOWN:,} more]"


@dataclass
class SpooledItems:
    """Items of a `task` that wait in a temporary `file`, so that only one chunk of them is ever in memory."""

    task: str
    file: IO[bytes]
    header: list[str]
    count: int = 0
    has_ids: bool = False
    blanks: int = 0
    blank_ids: list[str] = field(default_factory=list)
    first: list[Texts] = field(default_factory=list)
    """The first item that is not blank, if there is one."""
    cut: list[CutTexts] = field(default_factory=list)
    """The texts that were too long for the model, in each chunk so far that had any."""

    def add(self, items: Iterable[Item]) -> None:
        remaining = iter(items)
        while chunk := list(islice(remaining, _CHUNK)):
            pickle.dump([(item.id, item.texts) for item in chunk], self.file)
            inputs, blank = [item.texts for item in chunk], [item for item in chunk if not any(item.texts)]
            self.header = max(item_header(inputs, self.task), self.header, key=len)
            self.count, self.blanks = self.count + len(chunk), self.blanks + len(blank)
            self.has_ids |= any(item.id is not None for item in chunk)
            self.blank_ids = [*self.blank_ids, *(item.id for item in blank if item.id)][:_BLANKS_NAMED]
            self.first = self.first or list(filter(any, inputs))[:1]

    def chunks(self) -> Iterator[list[tuple[str | None, Texts]]]:
        """Each item's id and texts, in order."""
        end = self.file.seek(0, 2)
        self.file.seek(0)
        while self.file.tell() < end:
            yield pickle.load(self.file)


@contextmanager
def items_for(model: Path, source: Source, options: ReadOptions | None) -> Iterator[SpooledItems]:
    """Read all of `source` as items of the task of `model`, so that a bad row is found before the model runs.

    It warns of blank texts at once, and of truncated ones after the block.
    """
    task, size = kind_of(model)
    with tempfile.SpooledTemporaryFile(2**20) as file:
        items = SpooledItems(task, file, item_header([], task))
        report = stream_items(source, replace(options or ReadOptions(), task=task, vector_size=size), items.add)
        for warning in report.warnings:
            log.warning("%s", warning)
        if items.blanks:
            which = f" ({listed(items.blank_ids)})" if 0 < len(items.blank_ids) < _BLANKS_NAMED else ""
            log.warning("The label is left blank for %s with no text%s.", counted(items.blanks, "item"), which)
        yield items
    if items.cut:
        total = (items.count - items.blanks) * (len(items.first[0]) if task == "preference" else 1)
        log.warning("%s", replace(items.cut[0], count=sum(each.count for each in items.cut), total=total).with_remedy())


def prediction_table(
    model: Path,
    items: SpooledItems,
    folder: Path,
    device: str,
    threads: int | None,
    progress: Callable[[str, int, int], None],
) -> tuple[list[str], Iterator[list[object]]]:
    """The header, and rows that are predicted as they are taken.

    Images are named by their paths from `folder`. A blank text gets blank answers.
    """
    from flead_common.learning.devices import ALL_CORES, choose_device, limit_threads
    from flead_common.learning.predictor import Predictor

    limit_threads(threads or ALL_CORES)
    predictor = Predictor(model, choose_device(device))
    answers, _ = predictor.columns(items.first, lambda *_: None)
    blank = ["" if name == "label" else None for name in answers]

    def rows() -> Iterator[list[object]]:
        done = 0

        def advance(stage: str, more: int, _: int) -> None:
            progress(stage, done + more, items.count - items.blanks)

        for chunk in items.chunks():
            inputs = [texts for _, texts in chunk]
            filled = list(filter(any, inputs))
            found = iter(predictor.columns(filled, advance)[1])
            for (name, texts), own in zip(chunk, item_rows(inputs, items.header, folder), strict=True):
                yield [*[name or ""] * items.has_ids, *own, *(next(found) if any(texts) else blank)]
            items.cut += filter(None, [count_cut(filled, items.task, lambda _: model)])
            done += len(filled)

    # An id that was made up here could later be joined with another file's real one.
    return [*["id"] * items.has_ids, *items.header, *answers], rows()


def predict(
    model: AnyPath,
    items: Source,
    *,
    options: ReadOptions | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> PredictedRecords:
    """Label `items`, and return a record for each: the item, `label`, and `p_<label>` for each label.

    These are the columns of 'flead predict'.

    Args:
        model: The folder of an exported model.
        items: A list of texts or of pairs, a path, a DataFrame or a list of records.
        options: How to read `items`, such as which columns hold the text.
        device: The torch device to compute on, or "auto".
        threads: How many CPU threads to use. By default, one for each core.
    """
    with items_for(folder := as_path(model), items, options) as read:
        header, rows = prediction_table(folder, read, Path.cwd(), device, threads, lambda *_: None)
        return PredictedRecords(dict(zip(header, row, strict=True)) for row in rows)
