"""The commands that hand out texts: `add`, `remove`, and `sheet`, which writes a spreadsheet to label in."""

import argparse
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from flead.api.study import Study, read_items
from flead.cli import flags
from flead.cli.file_flags import add_file_flags, add_show_flag, read_options
from flead.terminal.text import say, say_next, say_wrapped, showing_how_files_are_read, warn
from flead_common.errors import UserError
from flead_common.items.annotations import Picture, shown
from flead_common.study.label_types import SEPARATOR
from flead_common.study.settings import Settings
from flead_common.tables import Item, write_annotator_sheet
from flead_common.tables.item_cells import offered
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.texts.assignment import unsure_mark
from flead_server.monitoring.live import is_running
from flead_server.storage.folder import StudyFolder
from flead_server.storage.link_records import SignupTerms
from flead_server.texts.assignments import Sheet, assignment_for_sheet


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    # With "*", argparse would take no file that comes after a flag.
    parser.add_argument("file", type=Path, nargs="+", metavar="FILE", help=flags.TEXTS_HELP).required = False
    parser.add_argument("--guidelines", type=Path, metavar="FILE.md", help="replace the guidelines with these")
    parser.add_argument(
        "--open-sample", type=int, default=0, metavar="N", help="measure agreement anew, on N of these texts"
    )
    parser.add_argument("--choose", type=int, metavar="N", help="only the N that the model expects to learn most from")
    parser.add_argument("--consent", type=Path, metavar="FILE.md", help="replace the consent form, and ask again")
    parser.add_argument(
        "--checks", type=Path, metavar="FILE", help="attention checks for links: texts, each with its one right label"
    )
    add_show_flag(parser)
    add_file_flags(parser)


def _add(args: argparse.Namespace) -> None:
    study = Study(args.dir)
    if not (args.file or args.guidelines or args.consent or args.checks):
        raise UserError("There is nothing to add. Name a file of texts, or give --guidelines, --consent or --checks.")
    if (args.open_sample or args.choose is not None) and not args.file:
        raise UserError("--open-sample and --choose take their texts from a new batch. Name a file of texts too.")
    if args.consent:
        study.set_consent(args.consent)
        say("The consent form is replaced. Everyone must agree to it before they send anything more.")
    with showing_how_files_are_read():
        if args.checks:
            count = study.set_checks(args.checks, options=read_options(args))
            say(f"The study has {counted(count, 'attention check')}. Each link gets one for every ten items, or two.")
        if args.file or args.guidelines:
            _add_batch(study, args)


def _add_batch(study: Study, args: argparse.Namespace) -> None:
    batch = study.add(
        args.file,
        guidelines=args.guidelines,
        options=read_options(args),
        open_sample=args.open_sample,
        choose=args.choose,
    )
    if args.guidelines:
        say("The guidelines are replaced. Each annotator's page shows the new ones once it has reached the server.")
    if batch.left_out:
        say(f"Left out {counted(batch.left_out, 'item')} that the study has already.")
    if batch.removed_before:
        say(f"Left out {counted(batch.removed_before, 'item')} that 'flead remove' has taken out.")
    if batch.shown_otherwise:
        say(f"For {batch.shown_otherwise:,} of them the shown columns differ. Annotators still see the earlier values.")
    if args.file:
        say(f"Added {counted(batch.added, 'item')}. The study now has {batch.total:,}.")
    if args.open_sample:
        say(f"Of those, {args.open_sample:,} are an open sample, for every invited annotator to vote on.")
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
            "Ask the annotators to run 'flead join' or to open their link again, and any helper who has stopped to run "
            "'flead helper'. Whoever labels in a spreadsheet needs a new one, from 'flead sheet --annotator'."
        )
        if SignupTerms.read(folder := StudyFolder(study.path)).keys:
            say("If sign-ups have ended, 'flead signup' opens them for these texts.")
        if not is_running(folder):
            say_next("server", args.dir)


def _remove_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument(
        "ids", nargs="+", metavar="ID", help="a text's id, or in quotes the text or a passage of it; or an image's file"
    )


def _remove(args: argparse.Namespace) -> None:
    done = Study(args.dir).remove(*args.ids)
    for item in done.removed:
        say(f"Removed {f'{quoted(item.id)}: ' if item.id else ''}{quoted(' | '.join(shown(item.texts)))}")
    say_wrapped(
        f"The study now has {counted(done.total, 'item')}. An annotator's page or client drops a removed text when it "
        "next reaches the server. What removing a text does not undo:"
    )
    for sentence in done.remains:
        say_wrapped(f"- {sentence}")


_OPEN_SAMPLE = "open sample"
_HOW_TO_ANSWER = "In the sheet 'Items', choose each row's label from the list. '{unsure}' is an answer too."
_ABOUT_THE_SAMPLE = (
    f"Rows marked '{_OPEN_SAMPLE}' count towards vote totals that the operator sees. Please answer all of them."
)


def _sheet_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument(
        "file",
        type=Path,
        nargs="?",
        metavar="FILE",
        help=f"{flags.TEXTS_HELP} (default: the share of --annotator)",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="XLSX", help="the spreadsheet to write")
    parser.add_argument("--force", action="store_true", help="replace the spreadsheet if it exists")
    parser.add_argument("--all", action="store_true", help="write the whole share, with the rows of earlier sheets")
    add_show_flag(parser)
    add_file_flags(parser)


def _check_target(out: Path, source: Path | None, force: bool) -> None:
    if out.suffix.lower() != ".xlsx":
        raise UserError(f"--out: Excel would not open {out} under that name. End the name with .xlsx.")
    if source and out.exists() and source.exists() and out.samefile(source):
        raise UserError(f"--out: {out} is the file with the texts. Choose another name.")
    if out.exists() and not force:
        raise UserError(f"{out} exists, and may hold someone's labels. Choose another name, or pass --force.")


def _write(out: Path, items: Sequence[Item], settings: Settings, marks: Sequence[str], guidelines: str = "") -> None:
    rules = replace(settings.rules, discard=tuple(dict.fromkeys(marks)))
    out.parent.mkdir(parents=True, exist_ok=True)
    too_long = write_annotator_sheet(out, items, rules, settings.task, guidelines=guidelines)
    choices = listed(offered(rules, settings.task), 30)
    say(f"Wrote {out}: {counted(len(items) - len(too_long), 'item')}, with a drop-down of {choices}.")
    if too_long:
        which = listed([item.id or item.texts[0] for item in too_long])
        warn(f"Warning: Left out {counted(len(too_long), 'item')}, too long for a spreadsheet's cell: {which}.")
    if settings.label_type.takes_several:
        say(f"Annotators type several labels with {SEPARATOR} between them.")


def _of_file(args: argparse.Namespace, settings: Settings) -> None:
    with showing_how_files_are_read():
        items = read_items(args.file, read_options(args), settings)
    _write(args.out, items, settings, settings.rules.discard)
    images = " Send the images too: the sheet names them by their paths from its own folder."
    whom = f"Send it to {args.annotator}" if args.annotator else "Send each annotator a copy"
    say(f"{whom}, together with their kit.{images * (settings.task == 'images')}")


def _sheet_item(item: Item, images: Path, *, is_open: bool) -> Item:
    """An image is copied, since the annotator cannot reach the study's folder."""
    if isinstance(texts := item.texts, Picture):
        images.mkdir(parents=True, exist_ok=True)
        item = replace(
            item, texts=texts._replace(path=str(shutil.copyfile(texts.path, images / Path(texts.path).name)))
        )
    return replace(item, extras=(*item.extras, (_OPEN_SAMPLE, "open"))) if is_open else item


def _of_assignment(args: argparse.Namespace, folder: StudyFolder, settings: Settings) -> None:
    if args.annotator is None:
        whose = "name an annotator with --annotator, to get their share" if settings.has_texts else "give it as FILE"
        raise UserError(f"No file of texts is given: {whose}.")
    if args.show:
        raise UserError(
            "--show: a share has the columns that 'flead init' or 'flead add' was told to show. Leave it out."
        )
    assignment_for_sheet(folder, args.annotator, partial(_write_assignment, args, settings), whole=args.all)


def _write_assignment(args: argparse.Namespace, settings: Settings, sheet: Sheet) -> None:
    if not sheet.items:
        raise UserError(f"{args.annotator} has no texts yet: the others hold them all. Add some with 'flead add'.")
    images = args.out.resolve().with_name(f"{args.out.stem}-images")
    unsure = unsure_mark(settings.rules)
    notes = [_HOW_TO_ANSWER.format(unsure=unsure), *[_ABOUT_THE_SAMPLE] * bool(sheet.open_rows)]
    items = [_sheet_item(item, images, is_open=place in sheet.open_rows) for place, item in enumerate(sheet.items)]
    _write(args.out, items, settings, [unsure, *settings.rules.discard], "\n".join([*notes, "", sheet.guidelines]))
    beside = f" and the folder {images.name}" if settings.task == "images" else ""
    if left_out := sheet.left_out:
        say_wrapped(f"It leaves out the {counted(left_out, 'item')} of their earlier sheets. --all writes every row.")
        command = f"flead client KIT EARLIER.xlsx {args.out.name}"
        say(f"Send it to {args.annotator}{beside}. They name all their sheets: {command}")
        return
    say(f"Send it to {args.annotator}, together with their kit{beside}. They run: flead client KIT {args.out.name}")


def _sheet(args: argparse.Namespace) -> None:
    folder = StudyFolder(args.dir)
    settings = folder.settings()
    _check_target(args.out, args.file, args.force)
    if args.file is None:
        _of_assignment(args, folder, settings)
    else:
        _of_file(args, settings)


COMMANDS = {"add": (_add_arguments, _add), "remove": (_remove_arguments, _remove), "sheet": (_sheet_arguments, _sheet)}
