import argparse
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flead.api.study import Study
from flead.cli import file_flags, flags
from flead.terminal.text import program, quoted, say, showing_how_files_are_read
from flead_common.errors import UserError
from flead_common.study.label_noise import noise_of
from flead_common.study.model_pin import MLP
from flead_common.study.presets import COMMERCIAL_VARIANTS, MULTILINGUAL_MODEL, PRESETS, licence_note
from flead_common.study.schema import spell_duration
from flead_common.study.settings import PRIVACY, Settings
from flead_common.study.tasks import DEFAULT_TASK, TASKS
from flead_server.storage.folder import StudyFolder
from flead_server.storage.study_file import parse_assignments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    file_flags.add_labels_flag(parser, "the labels; write --labels=-1,0,1 if one starts with -")
    parser.add_argument(
        "--texts", type=Path, action="append", metavar="FILE", help=f"hand out these items: {flags.TEXTS_HELP}"
    )
    file_flags.add_show_flag(parser)
    parser.add_argument("--guidelines", type=Path, metavar="FILE.md", help="how to label them, in Markdown")
    parser.add_argument("--consent", type=Path, metavar="FILE.md", help="the study's own consent form, in Markdown")
    parser.add_argument("--task", choices=TASKS, help=f"what the items and labels are (default: {DEFAULT_TASK})")
    parser.add_argument("--ordered", action="store_true", help="the labels, as listed, are the steps of a scale")
    parser.add_argument("--preset", choices=PRESETS, help="start from the settings that suit this kind of study")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any setting of study.yaml; repeatable"
    )
    flags.add_own_authority(parser)
    flags.add_own_certificate(parser, "the server's")
    file_flags.add_file_flags(parser)


def _notes_on_texts(settings: Settings) -> Iterator[str]:
    patience = (
        "Set deadline, such as 14d, to go on with most of them after that long."
        if settings.deadline is None
        else f"After {spell_duration(settings.deadline)} it goes on with most of them."
    )
    yield (
        f"Each item goes to {settings.overlap or 'all'} of the annotators. The study waits for those who have not said "
        f"that they are done. {patience}"
    )
    if settings.privacy == "secure" and not settings.open_sample:
        yield (
            "To measure how far annotators agree, set open_sample, such as 30, before you invite anyone. So many items "
            "then go to everyone, and their vote totals are revealed."
        )
    if settings.privacy == "secure" and not settings.one_visit and settings.overlap:
        yield (
            "In rounds, masks hide less if an item goes to only some of the annotators: the shared model learns their "
            "labels, and you know who they are. To hide more, leave overlap empty, or take one visit."
        )
    if not settings.one_visit and TASKS[settings.task].linear:
        yield (
            "Your settings call for rounds of training: each annotator runs the model, and comes back for each round. "
            "With --texts and no setting of rounds, they send their work once, under a proven bound on privacy. To "
            "take that, delete this folder and start again."
        )


def _notes_on_model(settings: Settings, *, is_named: bool) -> Iterator[str]:
    if settings.model == MULTILINGUAL_MODEL and not is_named:
        yield (
            f"The texts do not look English, so the model is {settings.model}, which reads many languages. If they "
            "are English, delete this folder and start again with --preset one-visit."
        )
    if note := licence_note(settings.model):
        yield note
    if settings.model in COMMERCIAL_VARIANTS and not settings.question:
        yield (
            "This model needs no question, but does better with a statement of what you are looking for. Before you "
            "invite anyone, you can set question in study.yaml, such as 'This message is a complaint.'"
        )
    if settings.model == MLP:
        yield f"Before you invite anyone, set model to say how many numbers each vector has: {MLP}-512 for 512."


def _notes(settings: Settings, *, is_model_named: bool) -> Iterator[str]:
    if settings.one_visit:
        where = "The server reads the texts, so annotators need no model. " * settings.has_texts
        yield f"This study takes one visit: each annotator labels, says that they are done, and sends once. {where}"
    yield f"Privacy is '{settings.privacy}'. {PRIVACY[settings.privacy]}"
    if settings.one_visit:
        yield settings.bound
    if settings.privacy == "secure":
        holders = " and ".join(settings.holders) or "the first two annotators to connect"
        yield (
            "It needs three annotators or more; for two, set privacy: plain. If you can, first invite a helper with "
            "'flead invite --helper': someone other than you, who holds the key and stays connected. Otherwise "
            f"{holders} hold the keys, and must come back to open each {'sum' if settings.one_visit else 'round'}."
        )
    if settings.privacy == "secure" and settings.tuning == "full" and settings.task != "features":
        yield "Masking a whole model takes many times its size in memory, on every machine. Prefer tuning: lora."
    if noise := noise_of(settings.task, settings.labels, settings.label_epsilon):
        yield f"Each annotator is told: {noise.explanation}"
    if settings.ordered:
        yield f"The labels are a scale, in this order: {' < '.join(settings.labels)}."
    if settings.has_label_sets:
        yield "An item may get any number of the labels. In a cell, ';' parts them, and 'none' says that none fits."
    yield from _notes_on_model(settings, is_named=is_model_named)
    if settings.address.is_loopback:
        yield (
            f"The address is {settings.address}, which only this machine can reach. For annotators elsewhere, set "
            "address to this machine's public name and port before you invite them."
        )
    if settings.has_texts:
        yield from _notes_on_texts(settings)
    elif not (settings.round_interval or settings.one_visit):
        yield (
            "Rounds will follow one another at once, which is right if the labels exist already. If people are still "
            "labelling, set round_interval (such as 1d) and min_labels, or use 'flead pause', so that the study does "
            "not spend its rounds on nearly empty sheets."
        )


def run(args: argparse.Namespace) -> None:
    values: dict[str, Any] = parse_assignments(args.set)
    values |= {key: value for key in ("task", "ordered", "preset") if (value := getattr(args, key))}
    if args.labels is not None:
        values["labels"] = args.labels
    if taken := sorted(values.keys() & {"texts", "guidelines", "options", "certificate", "authority"}):
        raise UserError(f"{taken[0]}: there is no such setting. For the flags that 'flead init' takes, add --help.")
    with showing_how_files_are_read():
        study = Study.create(
            args.dir,
            texts=args.texts,
            guidelines=args.guidelines,
            consent=args.consent,
            options=file_flags.read_options(args),
            certificate=flags.own_certificate(args),
            authority=flags.own_authority(args),
            **values,
        )
    settings, folder = study.settings, StudyFolder(study.path)
    say(f"Created {folder.study_yaml}, which explains every setting, and the certificates in {folder.certs}.")
    for note in _notes(settings, is_model_named=bool(values.keys() & {"model", "preset"})):
        say("\n" + textwrap.fill(note, 100))
    say(f"\nNext:\n  {program()} invite {quoted(args.dir)} NAME --out NAME.kit    (once for each annotator)")
    say(f"  {program()} server {quoted(args.dir)}")
