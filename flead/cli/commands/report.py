import argparse
from pathlib import Path

from flead.api.study import Study
from flead.cli import flags
from flead.terminal.text import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="where the page and its JSON go")


def run(args: argparse.Namespace) -> None:
    page = Study(args.dir).report(args.out)
    say(f"Wrote {page}, and its facts in {page.with_suffix('.json')}")
