import argparse
from dataclasses import asdict

from flead.cli import flags
from flead.terminal.status_text import status_lines
from flead.terminal.text import say, say_json
from flead_server.monitoring.status import study_status
from flead_server.storage.folder import StudyFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("--json", action="store_true", help="print JSON; with --watch, a line for each change")
    parser.add_argument("--watch", action="store_true", help="keep it up to date, until the study is finished")


def run(args: argparse.Namespace) -> None:
    folder = StudyFolder(args.dir)
    if args.watch:
        from flead.terminal.watch import watch

        return watch(folder, as_json=args.json)
    status = study_status(folder)
    return say_json(asdict(status)) if args.json else say("\n".join(status_lines(status)))
