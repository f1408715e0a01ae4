"""`flead predict`: label a file of items with an exported model."""

import argparse
import re
from pathlib import Path

from flead.api.predicting import items_for, prediction_table
from flead.cli import file_flags, flags
from flead.terminal.console import Console
from flead.terminal.text import say
from flead_common.errors import UserError
from flead_common.tables.sheets import write_csv

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".parquet")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a folder that 'flead export' wrote")
    parser.add_argument("file", type=Path, metavar="FILE", help="the items to label; for images, a folder will do")
    parser.add_argument("--out", type=Path, required=True, metavar="CSV", help="the file to write")
    parser.add_argument("--force", action="store_true", help="replace a file that is not earlier predictions")
    flags.add_machine(parser)
    file_flags.add_file_flags(parser)


def _holds_other_work(path: Path) -> bool:
    """Whether `path` is a file with content that is not earlier predictions, judged by its header."""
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


def run(args: argparse.Namespace) -> None:
    with items_for(args.model, args.file, file_flags.read_options(args)) as items, Console() as console:
        _check_out(args.out, args.file, args.force)
        out = args.out.resolve()
        write_csv(out, *prediction_table(args.model, items, out.parent, args.device, args.threads, console.progress))
    say(f"Wrote {items.count} predictions to {args.out}.")
