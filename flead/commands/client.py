import argparse
from contextlib import ExitStack
from pathlib import Path

from flead import file_flags, flags
from flead.console import Console
from flead.signals import stopping_on_sigterm
from flead.terminal import say, wrapped
from flead_common.kit import Kit
from flead_common.model_pin import fetch_model
from flead_common.schema import duration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_kit_and_file(parser)
    parser.add_argument(
        "--once", action="store_true", help="answer the open round, and exit (under secure: once it closes)"
    )
    parser.add_argument(
        "--give-up-after",
        type=flags.checked(duration),
        metavar="TIME",
        help="how long to try a server that cannot be reached (default: 14d, or 2m with --once)",
    )
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="where to keep work in progress and the log")
    flags.add_machine(parser)
    file_flags.add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    with stopping_on_sigterm(), Console() as console, ExitStack() as parts:
        from flead_client import wording
        from flead_client.annotator import Machine
        from flead_client.connection import Connection
        from flead_client.label_source import LabelSource
        from flead_client.session import Session
        from flead_client.state import PATIENCE, Standing, StateFolder

        kit = Kit.read(args.kit)
        labels = LabelSource(args.file, kit.terms.rules, file_flags.read_options(args, kit.terms), console.warn)
        address, state = args.address or kit.address, StateFolder(kit, args.state_dir)
        parts.enter_context(state.held())
        say(f"You are {kit.name} in the study at {address}. {args.file} has {len(labels.reading.examples)} labels.")
        say(wrapped("\n".join(wording.promise(kit)), 2))
        say(f"What is sent, and when, is written to {state.log}\n")
        for warning in labels.reading.warnings:
            console.warn(warning)
        if args.device not in ("auto", "cpu"):
            from flead_common.learning.devices import choose_device

            choose_device(args.device)
        console.say(f"Getting the model {kit.terms.model.title} ready. The first time, it may have to be downloaded.")
        machine = Machine(fetch_model(kit.terms.model, args.model_dir), args.device, args.threads, state.cache)
        patience = duration("2m" if args.once else "14d") if args.give_up_after is None else args.give_up_after
        if state.standing != Standing.OPEN:
            console.say("You have already done your part in the last round. Looking whether the server asks for more.")
        connection = parts.enter_context(
            Connection(kit, address, console, lambda: min(patience, PATIENCE[state.standing]))
        )
        session = Session
        if kit.terms.privacy == "secure":
            from flead_client.secure.session import SecureSession

            session = SecureSession
        session(kit, labels, machine, state, connection, console).run(once=args.once)
