"""`flead compare`: FLEAD against other methods on a pooled file, with a report."""

import argparse
from pathlib import Path

from flead.cli import flags, lab_flags
from flead.terminal.text import say, say_json, wrapped
from flead_common.errors import UserError
from flead_common.study.schema import texts, whole
from flead_common.study.settings import MOST_ANNOTATORS


def _sweep(value: object) -> tuple[str, tuple[str, ...]]:
    key, _, values = str(value).partition("=")
    if not (key.strip() and values.strip()):
        raise ValueError("a setting and its values, such as tuning=head,lora")
    return key.strip(), texts(values)


def _sizes(value: object) -> list[int]:
    return list(map(whole(2, MOST_ANNOTATORS), texts(value)))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, checked = parser.add_argument, flags.checked
    add("--test", type=Path, metavar="FILE", help="test on this file, in place of folds")
    add("--methods", type=checked(texts), default="flead,majority,soft", help="or all (default: %(default)s)")
    add("--folds", type=checked(whole(2, 100)), default=5, metavar="N", help="default: 5")
    add("--only-fold", type=checked(whole(0, 99)), action="append", metavar="N", help="counted from 0; repeatable")
    add("--seeds", type=checked(whole(1, 100)), default=1, metavar="N", help="how many (default: 1)")
    add("--sweep", type=checked(_sweep), action="append", metavar="KEY=A,B", help="try each value; repeatable")
    add("--subsets", type=checked(_sizes), metavar="3,4", help="also run the subsets of so many annotators")
    add("--clients", type=checked(whole(2, MOST_ANNOTATORS)), metavar="N", help="how many FL-random deals the votes to")
    add("--soft-target", choices=["votes", "softmax"], default="votes", help="to score against (default: votes)")
    add("--ordered", action="store_true", help="the labels are a scale, so score Wasserstein distance too")
    add(
        "--out", type=Path, metavar="DIR", help="for the report and the finished runs (default: FILE's name-comparison)"
    )
    add("--ray", metavar="ADDRESS", help="spread the runs over this Ray cluster, such as auto or HOST:6379")
    lab_flags.add_lab_flags(parser)


def run(args: argparse.Namespace) -> None:
    pooled, test = lab_flags.read(args.file, args), args.test and lab_flags.read(args.test, args)
    out = args.out or Path(f"{args.file.stem}-comparison")
    if out.exists() and not out.is_dir():
        raise UserError(f"--out: {out} is a file. Name a folder.")

    from flead_lab.compare.comparison import compare
    from flead_lab.compare.plan import Plan
    from flead_lab.evaluation.summary import summary
    from flead_lab.report import terminal_lines, write_report

    plan = Plan(
        methods=args.methods,
        settings=lab_flags.setting_values(args) | ({"ordered": True} if args.ordered else {}),
        folds=args.folds,
        only_folds=args.only_fold or (),
        seeds=args.seeds,
        sweep=dict(args.sweep or ()),
        subsets=args.subsets or (),
        clients=args.clients,
        soft_target=args.soft_target,
    )
    with lab_flags.working(args) as console:
        results = compare(
            pooled,
            plan,
            test=test,
            name=args.file.name,
            runs=out / "runs",
            hardware=lab_flags.hardware(args),
            ray=args.ray,
            progress=console.progress,
            say=console.say,
        )
    found = summary(results)
    page = write_report(results, out, found)
    if args.json:
        return say_json(found)
    lines = ["", *terminal_lines(found), "", f"The report is {page}."]
    # A line with a wide gap in it is a row of a table, which wrapping would break.
    return say("\n".join(line if "  " in line else wrapped(line) for line in lines))
