"""Labelling new items with an exported model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from flead.api.arguments import AnyPath, as_path, log
from flead_common.study.exported import kind_of
from flead_common.study.long_texts import count_cut
from flead_common.tables import Item, ReadOptions, Source, read_items
from flead_common.tables.item_cells import item_table
from flead_common.tables.phrases import counted, listed

_SHOWN = 3


class PredictedRecords(list[dict[str, object]]):
    """A record for each item. `pandas.DataFrame(predictions)` makes a table of them."""

    def __repr__(self) -> str:
        if len(self) <= _SHOWN:
            return super().__repr__()
        return "[" + "".join(f"{record!r:.300},\n " for record in self[:_SHOWN]) + f"... {len(self) - _SHOWN:,} more]"


def items_for(model: Path, source: Source, options: ReadOptions | None) -> Sequence[Item]:
    """Read `source` as items of the task of `model`, and warn of texts that are blank or will be truncated."""
    task, size = kind_of(model)
    items = read_items(source, replace(options or ReadOptions(), task=task, vector_size=size))
    for warning in items.warnings:
        log.warning("%s", warning)
    if blank := [item for item in items if not any(item.texts)]:
        which = f" ({listed(ids)})" if (ids := [item.id for item in blank if item.id]) else ""
        log.warning("The label is left blank for %s with no text%s.", counted(len(blank), "item"), which)
    if cut := count_cut((item.texts for item in items if any(item.texts)), task, lambda _: model):
        log.warning("%s", cut.with_remedy())
    return items


def prediction_table(
    model: Path,
    items: Sequence[Item],
    folder: Path,
    device: str,
    threads: int | None,
    progress: Callable[[str, int, int], None],
) -> tuple[list[str], Iterator[list[object]]]:
    """The header and the rows. Images are named by their paths from `folder`. A blank text gets blank answers."""
    from flead_common.learning.devices import choose_device, limit_threads
    from flead_common.learning.predictor import Predictor

    limit_threads(threads)
    inputs = [item.texts for item in items]
    answers, found = Predictor(model, choose_device(device)).columns(list(filter(any, inputs)), progress)
    remaining, blank = iter(found), ["" if name == "label" else None for name in answers]
    predicted = (next(remaining) if any(texts) else blank for texts in inputs)
    names, cells = item_table(inputs, kind_of(model).task, folder)
    # An id that was made up here could later be joined with another file's real one.
    has_ids = any(item.id is not None for item in items)
    rows = ([*[item.id or ""] * has_ids, *own, *row] for item, own, row in zip(items, cells, predicted, strict=True))
    return [*["id"] * has_ids, *names, *answers], rows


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
        threads: How many CPU threads to use. By default, half of the cores.
    """
    read = items_for(folder := as_path(model), items, options)
    header, rows = prediction_table(folder, read, Path.cwd(), device, threads, lambda *_: None)
    return PredictedRecords(dict(zip(header, row, strict=True)) for row in rows)
