import argparse
from pathlib import Path

from flead.api.study import Study
from flead.cli import file_flags, flags
from flead.terminal.text import say, say_next, say_wrapped, showing_how_files_are_read
from flead_common.errors import UserError
from flead_common.tables.phrases import counted
from flead_server.monitoring.live import is_running
from flead_server.storage.folder import StudyFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    # With "*", argparse would take no file that comes after a flag.
    parser.add_argument("file", type=Path, nargs="+", metavar="FILE", help=flags.TEXTS_HELP).required = False
    parser.add_argument("--guidelines", type=Path, metavar="FILE.md", help="replace the guidelines with these")
    file_flags.add_show_flag(parser)
    file_flags.add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    study = Study(args.dir)
    if not args.file and not args.guidelines:
        raise UserError("There is nothing to add. Name a file of texts, or give --guidelines.")
    with showing_how_files_are_read():
        batch = study.add(args.file, guidelines=args.guidelines, options=file_flags.read_options(args))
    if args.guidelines:
        say("The guidelines are replaced. Each annotator's page shows the new ones once it has reached the server.")
    if batch.left_out:
        say(f"Left out {counted(batch.left_out, 'item')} that the study has already.")
    if batch.shown_otherwise:
        say(f"For {batch.shown_otherwise:,} of them the shown columns differ. Annotators still see the earlier values.")
    if args.file:
        say(f"Added {counted(batch.added, 'item')}. The study now has {batch.total:,}.")
    if batch.added and study.settings.one_visit:
        say_wrapped(
            "The model's earlier sums were not kept, so it is fitted anew to the answers of all who send again."
            if batch.more_rounds
            else "The server reads them first. Their answers are added to all that the model has."
        )
    elif batch.more_rounds:
        say(f"To train on their labels, rounds is now {study.settings.rounds} in study.yaml.")
    if batch.added:
        say_wrapped(
            "Ask the annotators to run 'flead join' again. Whoever labels in a spreadsheet needs a new one, from "
            "'flead sheet --annotator'."
        )
        if not is_running(StudyFolder(study.path)):
            say_next("server", args.dir)
