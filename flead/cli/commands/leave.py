"""`flead leave`: ask to be withdrawn from a study, and delete this computer's state folder for it."""

import argparse
import sys
from pathlib import Path

from flead.cli import flags
from flead.terminal.text import confirm, quoted, say, warn, wrapped
from flead_common.errors import FleadError
from flead_common.study.kit import Kit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_kit(parser)
    parser.add_argument(
        "--state-dir", type=Path, metavar="DIR", help="if you gave one to 'flead client' or 'flead helper'"
    )
    parser.add_argument("--yes", action="store_true", help="if you hold a key, do not ask first")


def run(args: argparse.Namespace) -> None:
    kit = Kit.read(args.kit)

    from flead_client.leaving import ask_to_leave, clear_state, holders_warning
    from flead_client.page.folder import LabelFolder
    from flead_client.state import StateFolder
    from flead_client.transport.link import ShutOut, Unanswered

    state = StateFolder(kit, args.state_dir)
    if state.path.exists() and (warning := holders_warning(kit, state)):
        warn(wrapped(f"Warning: {warning}"))
        # Only a person is asked. A script that leaves must not be held up.
        if not args.yes and sys.stdin and sys.stdin.isatty():
            confirm("Leave now?", "leave")
    if clear_state(state):
        kept = "your key" if kit.is_helper else "your last update, the cache of your texts"
        say(f"Deleted {state.path}, with {kept} and the log of what was sent.")
    else:
        say(f"Nothing of this study is stored in {state.path.parent}. If your client had a --state-dir, give it here.")
    say("Your kit is untouched." if kit.is_helper else "Your label file and your kit are untouched.")
    try:
        farewell = ask_to_leave(kit, args.address or kit.address)
    except (Unanswered, ShutOut) as reason:
        still = "rounds still wait for you" if kit.is_helper else "your work is still in the study"
        command = "revoke" if kit.is_helper else "withdraw"
        raise FleadError(
            f"Your request has NOT reached the operator, so {still}. {reason}\n"
            f"Run this again later, or ask the operator yourself to run: flead {command} DIR {quoted(kit.name)}"
        ) from None
    if kit.is_helper:
        say(wrapped("The server has your request, and shows it to the operator, who must replace you as a key holder."))
        return
    if kit.terms.has_texts:
        LabelFolder.beside(state.path).note_leaving(is_withdrawn=farewell.is_withdrawn)
    if farewell.is_withdrawn:
        text = "The operator has withdrawn you, and has a receipt for you. You can delete your kit."
    else:
        text = (
            "The server has your request, and shows it to the operator. Your work stays in the study until they "
            "withdraw you. Keep your kit, and run this again to see whether they have."
        )
    say(wrapped(f"{text} Models already exported or sent to clients cannot be recalled."))
