import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from flead import file_flags, flags
from flead.console import Console
from flead.terminal import say, warn
from flead_common.annotations import Texts
from flead_common.errors import UserError
from flead_common.exported import kind_of
from flead_common.item_cells import item_table
from flead_common.reading import read_items
from flead_common.sheets import write_csv

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".parquet")
_Columns = tuple[list[str], list[list[object]]]
"""A header, and a row for each item."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a folder that 'flead export' wrote")
    parser.add_argument("file", type=Path, metavar="FILE", help="the items to label; for images, a folder will do")
    parser.add_argument("--out", type=Path, required=True, metavar="CSV", help="the file to write")
    parser.add_argument("--force", action="store_true", help="replace a file that is not earlier predictions")
    flags.add_machine(parser)
    file_flags.add_file_flags(parser)


def _holds_other_work(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline(4096)
    return bool(header) and not re.search(rb',label,"?p_|^\xef\xbb\xbf(id,)?text,score\r\n', header)


def _check_out(out: Path, source: Path, force: bool) -> None:
    if out.exists() and out.samefile(source):
        raise UserError(f"--out: {out} is the file of texts, which would be lost. Choose another name.")
    if (out.exists() and not out.is_file()) or not out.parent.is_dir():
        raise UserError(f"--out: {out} cannot be written. Name a file in a folder that exists.")
    if out.suffix.lower() in _OTHER_FORMATS:
        raise UserError(f"--out: predictions are CSV, which spreadsheets open. Name it {out.with_suffix('.csv')}.")
    if not force and _holds_other_work(out):
        raise UserError(f"--out: {out} exists, and is not earlier predictions. Choose another name, or add --force.")


def _as_labels(labels: list[str], probabilities: list[list[float]]) -> _Columns:
    return ["label", *(f"p_{label}" for label in labels)], [
        [labels[row.index(max(row))], *row] for row in probabilities
    ]


def _predictions(args: argparse.Namespace, task: str, items: Sequence[Texts]) -> _Columns:
    from flead_common.learning.devices import choose_device, limit_threads
    from flead_common.learning.predictor import Predictor

    limit_threads(args.threads)
    predictor = Predictor(args.model, choose_device(args.device))
    with Console() as console:
        logits = predictor.logits(items, console.progress)
    if task == "preference" and all(len(item) == 1 for item in items):
        return ["score"], logits.tolist()
    header, rows = _as_labels(predictor.labels, logits.softmax(-1).tolist())
    if task == "preference":
        header += ["score_first", "score_second"]
        rows = [row + scores for row, scores in zip(rows, logits.tolist(), strict=True)]
    return header, rows


def run(args: argparse.Namespace) -> None:
    task, size = kind_of(args.model)
    items = read_items(args.file, replace(file_flags.read_options(args), task=task, vector_size=size))
    for warning in items.warnings:
        warn(f"Warning: {warning}")
    _check_out(args.out, args.file, args.force)
    inputs, out = [item.texts for item in items], args.out.resolve()
    answers, predicted = _predictions(args, task, inputs)
    names, cells = item_table(inputs, task, out.parent)
    # An id that was made up here could later be joined with another file's real one.
    has_ids = any(item.id is not None for item in items)
    rows = ([*[item.id or ""] * has_ids, *own, *row] for item, own, row in zip(items, cells, predicted, strict=True))
    write_csv(out, [*["id"] * has_ids, *names, *answers], rows)
    say(f"Wrote {len(items)} predictions to {args.out}.")
