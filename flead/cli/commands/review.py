"""`flead review`: a blind sheet of a comparison's mistakes for a new rater, and its scoring."""

import argparse
from pathlib import Path

from flead.cli.flags import checked
from flead.cli.lab_flags import show_warnings
from flead.terminal.text import program, quoted, say, say_json, warn, wrapped
from flead_common.errors import UserError
from flead_common.study.schema import whole
from flead_common.tables.phrases import counted
from flead_lab.evaluation.wording import aligned, figure, title
from flead_lab.review import RATINGS, read_mistakes, score_review, write_sheet

_INSTRUCTIONS = """Send each rater a copy, without the report, and ask them to rate every proposed label:
  agree         it is the label that I would give
  partly agree  I would give another, but it is reasonable
  disagree      it is wrong"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="{sheet,score}", required=True)
    sheet = actions.add_parser(
        "sheet", help="write the items that FLEAD and the vote both got wrong", allow_abbrev=False
    )
    score = actions.add_parser("score", help="score the sheets that raters have filled in", allow_abbrev=False)
    for command, action in ((sheet, _sheet), (score, _score)):
        command.set_defaults(action=action)
        command.add_argument("report", type=Path, metavar="REPORT", help="the folder that 'flead compare' wrote")
    sheet.add_argument("--out", type=Path, required=True, metavar="XLSX", help="the sheet to write: .xlsx or .csv")
    sheet.add_argument("--items", type=checked(whole(1, 10**9)), metavar="N", help="a random sample (default: all)")
    sheet.add_argument("--seed", type=int, default=0, metavar="N", help="draws the sample and its order (default: 0)")
    sheet.add_argument("--force", action="store_true", help="replace the sheet if it exists")
    score.add_argument("sheets", type=Path, nargs="+", metavar="SHEET", help="one for each rater")
    score.add_argument("--json", action="store_true", help="print JSON")


def _sheet(args: argparse.Namespace) -> None:
    mistakes = read_mistakes(args.report)
    if args.out.suffix.lower() not in (".xlsx", ".csv"):
        raise UserError(f"--out: a spreadsheet would not open {args.out}. End the name with .xlsx or .csv.")
    if args.out.exists() and not args.force:
        raise UserError(f"{args.out} exists, and may hold someone's ratings. Choose another name, or pass --force.")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    rows = write_sheet(mistakes, args.out, most=args.items, seed=args.seed)
    say(f"Wrote {args.out}: {counted(rows, 'label')} to rate, on {counted(len(mistakes[: args.items]), 'item')}.")
    say(_INSTRUCTIONS)
    say(f"Then run: {program()} review score {quoted(args.report)} {quoted(args.out)}")
    if all(len(set(mistake.predicted.values())) == 1 for mistake in mistakes):
        warn(wrapped("Warning: both methods gave the same wrong label every time, so no rating can tell them apart."))


def _score(args: argparse.Namespace) -> None:
    found = score_review(read_mistakes(args.report), args.sheets)
    if args.json:
        say_json(found)
    else:
        rows = [[title(method), *(f"{share:.1%}" for share in own.values())] for method, own in found.methods.items()]
        between = "" if found.rater_alpha is None else f" Between them, alpha is {figure(found.rater_alpha)}."
        say(f"{counted(found.items, 'item')}, {counted(len(found.raters), 'rater')}.{between}\n")
        say("\n".join([*aligned([["Method", *map(str.capitalize, RATINGS)], *rows]), "", wrapped(found.verdict)]))
    show_warnings(found.warnings)


def run(args: argparse.Namespace) -> None:
    args.action(args)
