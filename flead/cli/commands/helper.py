"""`flead helper`: hold a key for a study, and open its sums."""

import argparse

from flead.cli import flags
from flead.terminal.console import Console
from flead.terminal.signals import stopping_on_sigterm


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_kit(parser)
    flags.add_visit(parser, "register, open what is ready, and exit")


def run(args: argparse.Namespace) -> None:
    with stopping_on_sigterm(), Console() as console:
        from flead.api.taking_part import helper
        from flead.terminal.client_log import ClientLog

        helper(
            args.kit,
            once=args.once,
            address=args.address,
            give_up_after=args.give_up_after,
            state_dir=args.state_dir,
            take_over=args.take_over,
            on_event=ClientLog(console, args.once),
        )
