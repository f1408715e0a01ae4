import argparse
from pathlib import Path

from flead.cli import flags
from flead.terminal.text import quoted, say, wrapped
from flead_common.errors import FleadError
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kit", type=Path, metavar="KIT", help="the file that the operator sent you")
    parser.add_argument(
        "--address", type=flags.checked(Address.parse), metavar="HOST:PORT", help="if the server has moved"
    )
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="if you gave one to 'flead client'")


def run(args: argparse.Namespace) -> None:
    kit = Kit.read(args.kit)

    from flead_client.leaving import Undelivered, ask_to_leave, clear_state
    from flead_client.state import StateFolder

    state = StateFolder(kit, args.state_dir)
    if clear_state(state):
        say(f"Deleted {state.path}, with your last update, the cache of your texts and the log of what was sent.")
    else:
        say(f"Nothing of this study is stored in {state.path.parent}. If your client had a --state-dir, give it here.")
    say("Your label file and your kit are untouched.")
    try:
        farewell = ask_to_leave(kit, args.address or kit.address)
    except Undelivered as reason:
        raise FleadError(
            f"Your request has NOT reached the operator, so your work is still in the study. {reason}\n"
            f"Run this again later, or ask the operator yourself to run: flead withdraw DIR {quoted(kit.name)}"
        ) from None
    if farewell.is_withdrawn:
        text = "The operator has withdrawn you, and has a receipt for you. You can delete your kit."
    else:
        text = (
            "The server has your request, and shows it to the operator. Your work stays in the study until they "
            "withdraw you. Keep your kit, and run this again to see whether they have."
        )
    say(wrapped(f"{text} Models already exported or sent to clients cannot be recalled."))
