"""The pooled file that `stats` and `score` read, and the flags that describe its labels."""

import argparse
from pathlib import Path

from flead.cli.file_flags import add_file_flags, add_labels_flag, add_task_flag, given_rules, read_options
from flead.cli.flags import checked
from flead_common.errors import UserError
from flead_common.study.scale import off_scale
from flead_common.study.schema import whole
from flead_common.tables import Pooled, read_pooled
from flead_common.tables.phrases import flag, quoted
from flead_lab.evaluation.metrics import require_numbers


def add_pooled_file(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="every annotator's labels: a spreadsheet, a tool's export, or a folder")
    add("--json", action="store_true", help="print JSON")
    add("--ordered", action="store_true", help="the labels are the steps of a scale")
    add_labels_flag(parser, "the labels, lowest first (default: those that the file uses)")
    add("--seed", type=checked(whole(0, 2**63 - 1)), default=0, metavar="N", help="breaks tied votes (default: 0)")
    add_task_flag(parser)
    add_file_flags(parser)


def pooled_file(args: argparse.Namespace) -> Pooled:
    rules, options = given_rules(args), read_options(args)
    if args.ordered and options.are_sets:
        raise UserError("--ordered: a step of a scale is one label, and multi_label gives several. Drop either.")
    pooled = read_pooled(args.file, rules, options)
    if args.ordered and rules is None:
        require_numbers(pooled.labels)
    elif args.ordered and (strays := off_scale(pooled.labels)):
        raise UserError(
            f"--ordered: {quoted(strays[0])} does not look like a step of the scale. Take it out of --labels, and "
            f"leave its rows out with {flag('--discard', strays[0])}. If it is a step, put its number in its name."
        )
    return pooled
