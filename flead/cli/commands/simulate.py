"""`flead simulate`: a study of a pooled file's annotators, in one process."""

import argparse
from pathlib import Path

from flead.cli import flags, lab_flags
from flead.terminal.text import program, quoted, say, say_json
from flead_common.study.schema import whole
from flead_common.study.settings import MOST_ANNOTATORS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new folder for the model")
    parser.add_argument("--force", action="store_true", help="replace an earlier export in MODEL")
    parser.add_argument(
        "--clients",
        type=flags.checked(whole(2, MOST_ANNOTATORS)),
        metavar="N",
        help="deal the votes out to this many clients at random (FL-random)",
    )
    lab_flags.add_lab_flags(parser)


def run(args: argparse.Namespace) -> None:
    pooled = lab_flags.read(args.file, args)

    from flead_lab.simulation.simulate import simulate

    with lab_flags.working(args) as console:
        done = simulate(
            pooled,
            args.out,
            lab_flags.setting_values(args),
            clients=args.clients,
            force=args.force,
            hardware=lab_flags.hardware(args),
            progress=console.progress,
            say=console.say,
        )
    if args.json:
        return say_json(done)
    if done.method == "fl-random":
        say(f"The votes were dealt out to {done.annotators} clients at random, so this is FL-random and not FLEAD.")
    else:
        say(f"{done.annotators} of the file's {len(pooled.annotations)} annotators trained.")
    say(f"Wrote the model of round {done.round} ({done.reason}) to {args.out}.")
    return say(f"To label new items: {program()} predict {quoted(args.out)} FILE --out predictions.csv")
