"""The flags and output that the commands on a pooled file share."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from flead.cli import flags
from flead.cli.file_flags import add_file_flags, add_labels_flag, add_task_flag, given_rules, read_options
from flead.terminal.console import Console
from flead.terminal.text import say, warn, wrapped
from flead_common.errors import UserError
from flead_common.study.labels import off_scale
from flead_common.study.presets import PRESETS
from flead_common.study.schema import whole
from flead_common.tables import Pooled, read_pooled
from flead_common.tables.phrases import flag, quoted
from flead_lab.evaluation.label_types import label_type_of
from flead_lab.files import read_for, require_numbers
from flead_server.storage.study_file import parse_assignments

if TYPE_CHECKING:
    from flead_lab.simulation.runtime import Hardware


def add_lab_flags(parser: argparse.ArgumentParser) -> None:
    """Add the file and the flags of the commands that train: `compare`, `simulate` and `audit`."""
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="several annotators' labels")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="any setting of study.yaml; repeatable")
    add("--preset", choices=PRESETS, metavar="NAME", help=f"settings that go together: {', '.join(PRESETS)}")
    add("--json", action="store_true", help="print JSON")
    add("--cache-dir", type=Path, metavar="DIR", help="for the activation cache (default: your cache folder)")
    add_task_flag(parser)
    flags.add_machine(parser)
    add_file_flags(parser)


def setting_values(args: argparse.Namespace) -> dict[str, object]:
    """The study settings that --task, --preset and --set give."""
    return {"task": args.task, **({"preset": args.preset} if args.preset else {}), **parse_assignments(args.set)}


def show_reading(pooled: Pooled, args: argparse.Namespace) -> None:
    """Print how `pooled` was read, as `flead check` does. With --json, that is in the result instead."""
    if not args.json:
        say(f"{pooled.account}\n")


def read(path: Path, args: argparse.Namespace) -> Pooled:
    """Read `path` for a command that trains, and print how it was read and any warnings."""
    pooled = read_for(setting_values(args), path, read_options(args))
    show_reading(pooled, args)
    show_warnings(pooled.warnings)
    return pooled


def hardware(args: argparse.Namespace) -> "Hardware":
    from flead_lab.simulation.runtime import Hardware

    return Hardware(device=args.device, threads=args.threads, cache=args.cache_dir)


@contextmanager
def working(args: argparse.Namespace) -> Iterator[Console]:
    """A console for progress. With --json, it writes to standard error."""
    with redirect_stdout(sys.stderr if args.json else sys.stdout), Console() as console:
        yield console


def add_pooled_file(parser: argparse.ArgumentParser) -> None:
    """Add the file and the flags of `stats` and `score`."""
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="every annotator's labels: a spreadsheet, a tool's export, or a folder")
    add("--json", action="store_true", help="print JSON")
    add("--ordered", action="store_true", help="the labels are the steps of a scale")
    add_labels_flag(parser, "the labels, lowest first (default: those that the file uses)")
    add(
        "--seed", type=flags.checked(whole(0, 2**63 - 1)), default=0, metavar="N", help="breaks tied votes (default: 0)"
    )
    add_task_flag(parser)
    add_file_flags(parser)


def pooled_file(args: argparse.Namespace) -> Pooled:
    """Read the file of `stats` or `score`, and check that its labels suit --ordered."""
    pooled = read_pooled(args.file, rules := given_rules(args), read_options(args))
    label_type_of([pooled], args.ordered)
    if args.ordered and rules is None:
        require_numbers(pooled.labels)
    elif args.ordered and (strays := off_scale(pooled.labels)):
        raise UserError(
            f"--ordered: {quoted(strays[0])} does not look like a step of the scale. Take it out of --labels, and "
            f"leave its rows out with {flag('--discard', strays[0])}. If it is a step, put its number in its name."
        )
    return pooled


def show_warnings(warnings: Iterable[str]) -> None:
    """Print each of `warnings` to standard error."""
    for warning in warnings:
        warn(wrapped(f"Warning: {warning}"))
