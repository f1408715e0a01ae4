import argparse
from pathlib import Path

from flead.api.study import Study
from flead.cli import flags
from flead.terminal.text import program, quoted, say
from flead_common.study.schema import whole


def _round(value: object) -> int | str:
    try:
        return str(value) if value in ("best", "last") else whole(0, 100_000)(value)
    except ValueError:
        raise ValueError("best, last or the number of a round") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder for the model")
    parser.add_argument("--round", type=flags.checked(_round), default="best", help="best (default), last or a number")
    parser.add_argument("--group", metavar="G", help="the model of this group alone")
    parser.add_argument("--force", action="store_true", help="replace an earlier export in OUT")
    parser.add_argument("--no-calibration", action="store_true", help="leave the probabilities as the round gave them")
    flags.add_model_dir(parser)


def run(args: argparse.Namespace) -> None:
    exported = Study(args.dir).export(
        args.out,
        round=args.round,
        force=args.force,
        calibrate=not args.no_calibration,
        model_dir=args.model_dir,
        group=args.group,
    )
    which = "" if exported.is_one_visit else f" of round {exported.round}"
    say(f"Wrote the model{which} ({exported.reason}) to {args.out}.")
    if exported.temperature != 1:
        say(f"It is calibrated on the held-out labels, with a temperature of {exported.temperature:g}.")
    say(f"To label new items: {program()} predict {quoted(args.out)} FILE --out predictions.csv")
