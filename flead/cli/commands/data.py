"""`flead data`: list the public data sets, or download one."""

import argparse
from pathlib import Path

from flead.terminal.text import program, quoted, say, say_json, wrapped
from flead_lab.datasets import DATASETS, get_data
from flead_lab.datasets.catalogue import POOLED, named
from flead_lab.datasets.download import terms
from flead_lab.evaluation.wording import aligned


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list, json=False)
    actions = parser.add_subparsers(metavar="ACTION")
    listing = actions.add_parser("list", help="show the sets and their licences", allow_abbrev=False)
    get = actions.add_parser("get", help="download a set from its source, and check it", allow_abbrev=False)
    get.set_defaults(action=_get)
    get.add_argument("name", metavar="NAME", help=f"{', '.join(DATASETS)}, or all")
    get.add_argument("--out", type=Path, default=Path("data"), metavar="DIR", help="where to put it (default: data)")
    get.add_argument("--mirror", metavar="URL", help="a server to ask in place of GitHub")
    get.add_argument("--force", action="store_true", help="replace files that differ from the published ones")
    for action in (listing, get):
        action.add_argument("--json", action="store_true", help="print JSON")


def _list(args: argparse.Namespace) -> None:
    if args.json:
        say_json(DATASETS)
        return
    rows = [[one.name, one.about, one.licence] for one in DATASETS.values()]
    say("\n".join(aligned([["Name", "What it is", "Licence"], *rows], 3)))
    say(f"\nTo download one: {program()} data get NAME")


def _show(path: Path, fetched: bool) -> None:
    say(f"{path}: {'downloaded' if fetched else 'already here'}, checksum right")


def _get(args: argparse.Namespace) -> None:
    paths = get_data(args.name, args.out, mirror=args.mirror, force=args.force, on_file=None if args.json else _show)
    datasets = named(args.name)
    if args.json:
        credits = {one.name: {"credit": one.credit, "licence": one.licence, "note": one.note} for one in datasets}
        say_json({"files": list(map(str, paths)), "sets": credits})
        return
    for dataset in datasets:
        say(wrapped("\n".join(["", *terms(dataset)])))
        for path in paths:
            if path.parent == (args.out / dataset.sources[0].file).with_name(POOLED):
                say(f"As a pooled file: {path}")
        if dataset.example:
            file, *flags = dataset.example
            say(f"Try: {' '.join([program(), 'stats', quoted(args.out / file), *flags])}")


def run(args: argparse.Namespace) -> None:
    args.action(args)
