"""The pooled file that `stats` and `score` read, and the flags that describe its labels."""

import argparse
from pathlib import Path

from flead.file_flags import add_file_flags, add_task_flag, read_options
from flead.flags import checked
from flead_common.labels import LabelRules
from flead_common.reading import Pooled, read_pooled
from flead_common.schema import whole
from flead_lab.metrics import require_numbers


def add_pooled_file(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="every annotator's labels: a spreadsheet, or a tool's export")
    add("--json", action="store_true", help="print JSON")
    add("--ordered", action="store_true", help="the labels are the steps of a scale")
    add("--labels", metavar="A,B,C", help="the labels, lowest first (default: those that the file uses)")
    add("--seed", type=checked(whole(0, 2**63 - 1)), default=0, metavar="N", help="breaks tied votes (default: 0)")
    add_task_flag(parser)
    add_file_flags(parser)


def pooled_file(args: argparse.Namespace) -> Pooled:
    rules = None if args.labels is None else LabelRules(tuple(label.strip() for label in args.labels.split(",")))
    pooled = read_pooled(args.file, rules, read_options(args))
    if args.ordered and rules is None:
        require_numbers(pooled.labels)
    return pooled
