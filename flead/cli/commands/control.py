"""The commands that watch and steer a running study: `status`, `close`, `pause` and `resume`."""

import argparse
import atexit
import gc
from collections.abc import Iterator

from flead.cli import flags
from flead.terminal.status_text import status_lines
from flead.terminal.text import confirm, program, quoted, say, say_json, say_next, say_wrapped
from flead_common.study.settings import FEWEST_IN_A_SUM, Settings
from flead_common.tables.phrases import counted
from flead_server.membership.administration import set_paused
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.closing import Closing, close_round, preview_closing
from flead_server.monitoring.live import is_running
from flead_server.monitoring.status import study_status
from flead_server.storage.folder import StudyFolder


def _status_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("--json", action="store_true", help="print JSON; with --watch, a line for each change")
    parser.add_argument("--watch", action="store_true", help="keep it up to date, until the study is finished")


def _status(args: argparse.Namespace) -> None:
    folder = StudyFolder(args.dir)
    if args.watch:
        from flead.terminal.watch import watch

        return watch(folder, as_json=args.json)
    # As Python exits it searches every object for cycles, which for a crowd's records is a fifth of the time.
    atexit.register(gc.freeze)
    status = study_status(folder)
    return say_json(status) if args.json else say("\n".join(status_lines(status)))


def _close_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def _forecast(closing: Closing, settings: Settings) -> Iterator[str]:
    what = "The scoring of the final model" if closing.is_final else f"Round {closing.round}"
    what = "The open sum" if settings.one_visit else what
    yield f"{what} has answers from {counted(len(closing.included), 'annotator')}."
    yield f"It would go on without {few_of(closing.left_out, 50)}." if closing.left_out else "Nobody would be left out."
    if settings.one_visit and closing.left_out:
        later = ", but a late upload enters the model only once three have come" * (settings.privacy == "secure")
        yield f"They can still send afterwards{later}."
    if not closing.is_final and len(closing.included) < closing.quorum:
        yield f"That is below its quorum of {closing.quorum}, so the model will lean towards those who answered."
    if closing.is_final and closing.holders:
        yield (
            f"The final model gets a score only if {FEWEST_IN_A_SUM} have answered, and if every key holder "
            f"({few_of(closing.holders)}) is online now."
        )


def _close(args: argparse.Namespace) -> None:
    folder = StudyFolder(args.dir)
    say_wrapped(" ".join(_forecast(closing := preview_closing(folder), folder.settings())))
    if not args.yes:
        confirm("Stop waiting?", "close it")
    closing = close_round(folder, closing.round)
    say("It waits no longer for the others.")
    if closing.holders and not closing.is_final:
        say_wrapped(
            f"It closes once {few_of(closing.holders)} can open its sum. If they are offline, ask them to connect."
        )
    if folder.pause_mark.exists():
        say(f"The study is paused. Next: {program()} resume {quoted(args.dir)}")
    if not is_running(folder):
        say_next("server", args.dir)


def _pause(args: argparse.Namespace) -> None:
    set_paused(StudyFolder(args.dir), True)
    say("Paused: no round opens or closes. Answers to the open round are still taken.")
    say(f"To go on: {program()} resume {quoted(args.dir)}")


def _resume(args: argparse.Namespace) -> None:
    set_paused(StudyFolder(args.dir), False)
    say("The study is no longer paused. Rounds go on while its server runs.")


COMMANDS = {
    "status": (_status_arguments, _status),
    "close": (_close_arguments, _close),
    "pause": (flags.add_study, _pause),
    "resume": (flags.add_study, _resume),
}
