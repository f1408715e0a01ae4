import argparse

from flead.api.study import Study
from flead.cli import flags
from flead.terminal.text import program, quoted, say

add_arguments = flags.add_study


def run(args: argparse.Namespace) -> None:
    Study(args.dir).pause()
    say("Paused: no round opens or closes. Answers to the open round are still taken.")
    say(f"To go on: {program()} resume {quoted(args.dir)}")
