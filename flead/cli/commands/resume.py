import argparse

from flead.api.study import Study
from flead.cli import flags
from flead.terminal.text import say

add_arguments = flags.add_study


def run(args: argparse.Namespace) -> None:
    Study(args.dir).resume()
    say("The study is no longer paused. Rounds go on while its server runs.")
