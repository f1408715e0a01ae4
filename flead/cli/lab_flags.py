"""What the commands that train on a pooled file share."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from flead.cli import file_flags, flags
from flead.terminal.console import Console
from flead.terminal.text import say, warn
from flead_common.study.presets import PRESETS
from flead_common.tables import Pooled
from flead_lab.files import read_for
from flead_server.storage.study_file import parse_assignments

if TYPE_CHECKING:
    from flead_lab.simulation.runtime import Hardware


def add_lab_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="several annotators' labels")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="any setting of study.yaml; repeatable")
    add("--preset", choices=PRESETS, metavar="NAME", help=f"settings that go together: {', '.join(PRESETS)}")
    add("--json", action="store_true", help="print JSON")
    add("--cache-dir", type=Path, metavar="DIR", help="for the activation cache (default: your cache folder)")
    file_flags.add_task_flag(parser)
    flags.add_machine(parser)
    file_flags.add_file_flags(parser)


def setting_values(args: argparse.Namespace) -> dict[str, object]:
    return {"task": args.task, **({"preset": args.preset} if args.preset else {}), **parse_assignments(args.set)}


def show_reading(pooled: Pooled, args: argparse.Namespace) -> None:
    """What `flead check` says of a file. With --json, it is in the result instead."""
    if not args.json:
        say(f"{pooled.report}\n")


def read(path: Path, args: argparse.Namespace) -> Pooled:
    pooled = read_for(setting_values(args), path, file_flags.read_options(args))
    show_reading(pooled, args)
    for warning in pooled.warnings:
        warn(f"Warning: {warning}")
    return pooled


def hardware(args: argparse.Namespace) -> "Hardware":
    from flead_lab.simulation.runtime import Hardware

    return Hardware(device=args.device, threads=args.threads, cache=args.cache_dir)


@contextmanager
def working(args: argparse.Namespace) -> Iterator[Console]:
    """With --json, progress goes to standard error."""
    with redirect_stdout(sys.stderr if args.json else sys.stdout), Console() as console:
        yield console
