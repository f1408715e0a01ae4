"""`flead join`: label in a page on one's own computer, while the client takes part behind it."""

import argparse
import threading
import webbrowser
from pathlib import Path

from flead.cli import flags
from flead.terminal.signals import stopping_on_sigterm
from flead.terminal.text import quoted, say, wrapped
from flead_common.errors import UserError
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit
from flead_common.study.schema import whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kit", type=Path, nargs="?", metavar="KIT", help="the file that the operator sent you (default: the last one)"
    )
    parser.add_argument(
        "--port", type=flags.checked(whole(0, 65535)), default=0, metavar="N", help="default: a free one"
    )
    parser.add_argument("--no-browser", action="store_true", help="print the page's address, and do not open it")
    parser.add_argument(
        "--address", type=flags.checked(Address.parse), metavar="HOST:PORT", help="if the server has moved"
    )
    flags.add_model_dir(parser)
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="where to keep your labels and work in progress")
    parser.add_argument("--take-over", action="store_true", help="move the kit here from another computer")
    flags.add_machine(parser)


def _last_kit(state_dir: Path | None) -> Path:
    from flead_client.page.folder import LabelFolder
    from flead_client.state import state_root

    folders = LabelFolder.all_in(state_root(state_dir))
    if not folders:
        raise UserError(
            "You have joined no study on this computer yet. Name the kit that the operator sent you, as in: "
            "flead join ana.kit"
        )
    for other in folders[1:]:
        say(f"You have also joined another study. To open that one: flead join {quoted(str(other.kit))}")
    return folders[0].kit


def _show(address: str, opener: Path, args: argparse.Namespace) -> None:
    print(f"Your page is at {address}", flush=True)
    if not args.no_browser:
        say("If no page opens, or your browser may not read the file, copy that address into it.")
        # With some browsers this returns only once they are closed.
        opening = threading.Thread(target=webbrowser.open, args=(opener.as_uri(),), daemon=True)
        opening.start()
        opening.join(3)


def run(args: argparse.Namespace) -> None:
    path = args.kit or _last_kit(args.state_dir)
    kit = Kit.read(path).for_an_annotator()
    if not kit.terms.has_texts:
        raise UserError(
            "This study hands out no texts, so a page would have nothing to show. Label in a spreadsheet: the "
            "operator's, or your own with the headings 'text' and 'label'. Then take part with: "
            f"flead client {quoted(str(path))} labels.xlsx"
        )
    if args.model_dir and not args.model_dir.is_dir():
        raise UserError(f"--model-dir: {args.model_dir} is not a folder. Name the folder that holds the study's model.")

    from flead_client.context import Options
    from flead_client.events import Delivered, Said
    from flead_client.page.folder import LabelFolder
    from flead_client.page.serve import open_page, running_page
    from flead_client.participation import require_install
    from flead_client.state import StateFolder

    require_install(kit)
    folder = LabelFolder.beside(StateFolder(kit, args.state_dir).path)
    if running := running_page(folder):
        say("FLEAD is already running in another window.")
        _show(running, folder.opener, args)
        return
    # A kit that is named afresh starts afresh, so that a flag can be dropped again.
    is_kept_kit = folder.kit.exists() and path.samefile(folder.kit)
    given = {
        "address": args.address,
        "model_dir": args.model_dir and args.model_dir.absolute(),
        "threads": args.threads,
    }
    given["device"] = None if args.device == "auto" else args.device
    kept = (folder.enrolment().flags if is_kept_kit else {}) | {
        key: str(value) for key, value in given.items() if value
    }
    options = Options(
        state_dir=folder.path.parent,
        address=Address.parse(kept["address"]) if "address" in kept else None,
        model_dir=Path(kept["model_dir"]) if "model_dir" in kept else None,
        device=kept.get("device", "auto"),
        threads=int(kept["threads"]) if "threads" in kept else None,
        take_over=args.take_over,
    )

    def print_deliveries(event: Said) -> None:
        if isinstance(event, Delivered):
            say(wrapped(event.text))

    with stopping_on_sigterm(), open_page(kit, options, print_deliveries, args.port, kept) as (address, visit):
        _show(str(address), folder.opener, args)
        say("Keep this window open while you use it. To stop, press Ctrl-C: each label is saved as you give it.")
        # On Windows, only a wait with a limit gives way to Ctrl-C.
        while not visit.is_closing.wait(0.5):
            pass
