"""`flead split`: one file for each annotator, which `flead client` reads with no flags."""

import argparse
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from flead.cli.file_flags import add_file_flags, add_labels_flag, add_task_flag, given_rules, read_options
from flead.terminal.text import say, warn
from flead_common.errors import UserError
from flead_common.tables import Pooled, read_pooled
from flead_common.tables.item_cells import item_table
from flead_common.tables.phrases import counted, listed
from flead_common.tables.sheets import write_csv

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 48
_SHOWN = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a file with several annotators' labels")
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to write a CSV for each annotator")
    parser.add_argument("--force", action="store_true", help="replace files of the same names")
    add_labels_flag(parser, "the labels (default: those that the file uses)")
    add_task_flag(parser)
    add_file_flags(parser)


def file_names(annotators: Iterable[str]) -> dict[str, str]:
    """Names that every system allows, and that differ even where letter case and accents' encoding do not count."""
    names, taken = {}, set()
    for annotator in annotators:
        signs = unicodedata.normalize("NFKC", annotator)
        kept = "".join(sign if sign in "@.-" or unicodedata.category(sign)[0] in "LMN" else "_" for sign in signs)
        stem = re.sub("_+", "_", kept)[:_LONGEST_NAME].strip("._-") or "annotator"
        if _WINDOWS_DEVICE.match(stem):
            stem = f"_{stem}"
        name, copy = stem, 1
        while name.upper().casefold() in taken:
            copy += 1
            name = f"{stem}-{copy}"
        taken.add(name.upper().casefold())
        names[annotator] = f"{name}.csv"
    return names


def _write(path: Path, pooled: Pooled, annotator: str, task: str) -> None:
    # Under multi_label a repeated item would read back as a row for each of its labels.
    given = pooled.votes(annotator).items() if pooled.are_sets else pooled.annotations[annotator]
    labelled = [(pooled.items[item], label) for item, label in given]
    header, cells = item_table([item.texts for item, _ in labelled], task, path.parent)
    has_ids = any(item.id for item, _ in labelled)
    rows = ([*[item.id] * has_ids, *row, label] for (item, label), row in zip(labelled, cells, strict=True))
    write_csv(path, [*["id"] * has_ids, *header, "label"], rows)


def run(args: argparse.Namespace) -> None:
    pooled = read_pooled(args.file, given_rules(args), options := read_options(args))
    if not pooled.annotations:
        raise UserError(f"{args.file}: it holds no labels, so there is nothing to split. Check the file.")
    if options.are_texts and len(pooled.items[0].texts) > 2:
        raise UserError("A client reads one text or a pair. Give --text-column once or twice.")
    paths = {annotator: args.folder / name for annotator, name in file_names(pooled.annotations).items()}
    existing = [path for path in paths.values() if path.exists()]
    if args.folder.exists() and args.folder.samefile(args.file):
        raise UserError(f"{args.folder} is what is being split. Choose another folder.")
    if any(path.samefile(args.file) for path in existing):
        raise UserError(f"{args.file} itself would be replaced. Choose another folder.")
    if existing and not args.force:
        raise UserError(
            f"{args.folder} already has {listed([path.name for path in existing], 5)}. Choose another folder, or pass "
            "--force to replace them."
        )
    say(f"{pooled.account}\n")
    for warning in pooled.warnings:
        warn(f"Warning: {warning}")
    if pooled.is_anonymous:
        warn("Warning: the votes name nobody, so they are dealt out at random. A study of these files is FL-random.")
    args.folder.mkdir(parents=True, exist_ok=True)
    for place, (annotator, path) in enumerate(paths.items()):
        _write(path, pooled, annotator, args.task)
        if place < _SHOWN or path.stem != annotator:
            say(f"{path}: {counted(len(pooled.annotations[annotator]), 'label')} by {annotator}")
    say(f"Wrote {counted(len(paths), 'file')}, with {counted(pooled.labelled, 'label')}: {listed(pooled.labels, 30)}.")
