"""What the commands that train on a pooled file share."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from flead import file_flags, flags
from flead.console import Console
from flead.terminal import warn
from flead_common.presets import PRESETS, settings_from
from flead_common.reading import Pooled, read_pooled
from flead_server.study_file import parse_assignments

if TYPE_CHECKING:
    from flead_lab.bench import Hardware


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


def read(path: Path, args: argparse.Namespace) -> Pooled:
    """By the labels, aliases and marks of `--set`, if it has any."""
    values = {key: value for key, value in setting_values(args).items() if "." not in key}
    options, rules = file_flags.read_options(args), None
    if "labels" in values:
        settings = settings_from(values)
        rules = settings.rules
    else:
        # The other settings are checked before a long file is read.
        aliases = values.get("aliases")
        given = aliases.values() if isinstance(aliases, dict) else ()
        targets = [target.strip() for target in given if isinstance(target, str) and target.strip()]
        settings = settings_from({**values, "labels": tuple(dict.fromkeys(("<one>", "<other>", *targets)))})
        extra = tuple(settings.aliases.items())
        options = replace(options, aliases=options.aliases + extra, discard=options.discard + settings.discard)
    pooled = read_pooled(path, rules, replace(options, task=settings.task))
    for warning in pooled.warnings:
        warn(f"Warning: {warning}")
    return pooled


def hardware(args: argparse.Namespace) -> "Hardware":
    from flead_lab.bench import Hardware

    return Hardware(device=args.device, threads=args.threads, cache=args.cache_dir)


@contextmanager
def working(args: argparse.Namespace) -> Iterator[Console]:
    """With --json, progress goes to standard error."""
    with redirect_stdout(sys.stderr if args.json else sys.stdout), Console() as console:
        yield console
