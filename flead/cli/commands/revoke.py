import argparse

from flead.api.study import Study
from flead.cli import flags
from flead.terminal.text import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("name", metavar="NAME", help="the annotator")


def run(args: argparse.Namespace) -> None:
    Study(args.dir).revoke(args.name)
    say(f"Every kit of {args.name} is revoked. A running server ends their connection and drops their open answer.")
    say("What they gave to completed rounds stays in the model. 'flead withdraw' takes that out too.")
