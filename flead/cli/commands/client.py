"""`flead client`: take part in a study with labels from files."""

import argparse
import sys
from pathlib import Path

from flead.cli import file_flags, flags
from flead.terminal.console import Console
from flead.terminal.signals import stopping_on_sigterm
from flead.terminal.text import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_kit_and_file(parser)
    flags.add_visit(parser, "do what the open round needs of you, and exit")
    parser.add_argument("--done", action="store_true", help="you have finished labelling, so your work may be sent")
    parser.add_argument("--agree", action="store_true", help="agree to the study's consent form without being asked")
    flags.add_machine(parser)
    texts = parser.add_argument_group("in a study that hands out its texts")
    texts.add_argument("--save-model", type=Path, metavar="DIR", help="a new folder for the study's final model")
    file_flags.add_file_flags(parser)


def _asks() -> bool:
    """Whether the person at the terminal agrees. Where there is none, nobody does."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    say("Do you agree to take part on these terms? Type yes or no:")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def run(args: argparse.Namespace) -> None:
    with stopping_on_sigterm(), Console() as console:
        from flead.api.taking_part import take_part
        from flead.terminal.client_log import ClientLog

        take_part(
            args.kit,
            args.file,
            once=args.once,
            done=args.done,
            agree=args.agree or _asks,
            options=file_flags.read_options(args),
            save_model=args.save_model,
            address=args.address,
            give_up_after=args.give_up_after,
            state_dir=args.state_dir,
            model_dir=args.model_dir,
            device=args.device,
            threads=args.threads,
            take_over=args.take_over,
            on_event=ClientLog(console, args.once),
        )
