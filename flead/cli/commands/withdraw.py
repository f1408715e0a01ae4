import argparse

from flead.api.study import Study
from flead.cli import flags
from flead.cli.commands.revoke import cost_of_losing
from flead.terminal.text import confirm, say, say_next, say_wrapped
from flead_server.membership.administration import find_annotator
from flead_server.membership.ledger import Deletion, Ledger
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.live import is_running
from flead_server.storage.folder import StudyFolder
from flead_server.withdrawal.notices import forecast, lost_rounds, receipt_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("name", metavar="NAME", help="the annotator")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def _say_what_is_next(folder: StudyFolder, loss: Deletion, command: str) -> None:
    if not is_running(folder):
        say_next("server", folder.path)
    if loss.sums:
        status = Study(folder.path).status()
        removers = status.one_visit.removers if status.one_visit else []
        once = f" once {few_of(removers)} {'have' if removers[1:] else 'has'} connected" * bool(removers)
        say_wrapped(
            f"The running server clears the sums of their answers{once}. 'flead status' says when that is done."
        )
    elif loss.completed > loss.back_to:
        say_wrapped(
            f"The study trains {lost_rounds(loss)} again. Once the server runs, clients that are still running "
            f"reconnect by themselves. Ask the other annotators to run 'flead {command}' again."
        )


def run(args: argparse.Namespace) -> None:
    folder = StudyFolder(args.dir)
    settings, annotator = folder.settings(), find_annotator(folder, args.name)
    earlier = Ledger.read(folder).covering(annotator.name, annotator.node)
    if earlier and earlier.is_done:
        return say(f"{annotator.name} is already withdrawn. The receipt is {receipt_path(folder, earlier)}")
    if earlier:
        say(f"Finishing the withdrawal of {annotator.name}, which was interrupted.")
    else:
        say_wrapped("\n".join(forecast(folder, settings, annotator.name)), 4)
        if cost := cost_of_losing(Study(args.dir), annotator.name):
            say_wrapped(cost)
        if not args.yes:
            confirm(f"Withdraw {annotator.name}? This cannot be undone.", "withdraw")
    say(f"\n{annotator.name} is withdrawn. Send them the receipt: {Study(args.dir).withdraw(annotator.name)}")
    withdrawal = Ledger.read(folder).covering(annotator.name, annotator.node)
    assert withdrawal and withdrawal.loss
    return _say_what_is_next(folder, withdrawal.loss, "join" if settings.has_texts else "client")
