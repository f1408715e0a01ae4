"""`flead sheet`: the texts to be labelled, as a spreadsheet with a drop-down of the study's labels."""

import argparse
from dataclasses import replace
from pathlib import Path

from flead.file_flags import add_file_flags, read_options
from flead.terminal import say, warn
from flead_common.annotations import item_key
from flead_common.errors import UserError
from flead_common.item_cells import item_table
from flead_common.model_pin import vector_size
from flead_common.reading import Item, read_items
from flead_common.reading.phrases import counted, listed
from flead_common.sheets import write_label_sheet
from flead_server.folder import StudyFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the study's folder")
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a table, a .txt with a text a line, or a folder of images"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="XLSX", help="the spreadsheet to write")
    parser.add_argument("--force", action="store_true", help="replace the spreadsheet if it exists")
    add_file_flags(parser)


def _check_target(out: Path, source: Path, force: bool) -> None:
    if out.suffix.lower() != ".xlsx":
        raise UserError(f"--out: Excel would not open {out} under that name. End the name with .xlsx.")
    if out.exists() and source.exists() and out.samefile(source):
        raise UserError(f"--out: {out} is the file with the texts. Choose another name.")
    if out.exists() and not force:
        raise UserError(f"{out} exists, and may hold someone's labels. Choose another name, or pass --force.")


def run(args: argparse.Namespace) -> None:
    settings = StudyFolder(args.folder).settings()
    rules, task = settings.rules, settings.task
    _check_target(args.out, args.file, args.force)
    read = read_items(args.file, replace(read_options(args), task=task, vector_size=vector_size(settings.model)))
    distinct: dict[bytes, Item] = {}
    for item in read:
        if any(item.texts):
            distinct.setdefault(item_key(item.texts), item)
    items = list(distinct.values())
    if not items:
        raise UserError(f"{args.file}: it holds no texts. Check the file, or name the column with --text-column.")
    if task == "preference" and len(items[0].texts) != 2:
        raise UserError(f"{args.file}: a preference is between two texts. Call their columns 'first' and 'second'.")
    has_ids = any(item.id for item in items)
    names, cells = item_table([item.texts for item in items], task, args.out.parent)
    header = ["id"] * has_ids + names
    rows = [[item.id or ""] * has_ids + list(row) for item, row in zip(items, cells, strict=True)]
    choices = [*rules.labels, *rules.discard]
    args.out.parent.mkdir(parents=True, exist_ok=True)
    write_label_sheet(args.out, header, rows, choices)
    for warning in read.warnings:
        warn(f"Warning: {warning}")
    if len(items) < len(read):
        say(f"Left out {counted(len(read) - len(items), 'row')} whose text is blank or repeats an earlier one.")
    say(f"Wrote {args.out}: {counted(len(items), 'item')}, with a drop-down of {listed(choices, 30)}.")
    images = " Send the images too: the sheet names them by their paths from its own folder." * (task == "images")
    say(f"Send each annotator a copy, together with their kit.{images}")
