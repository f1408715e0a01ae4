"""`flead init`: create a study, and tell the operator what its settings mean."""

import argparse
import textwrap
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template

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


def _notes(settings: Settings, *, is_model_named: bool) -> list[str]:
    """The paragraphs of init_notes.txt that apply to a study with these `settings`."""
    template = Path(__file__).with_name("init_notes.txt").read_text("utf-8")
    text = Template(template, undefined=StrictUndefined, trim_blocks=True).render(
        settings=settings,
        task=TASKS[settings.task],
        privacy=PRIVACY[settings.privacy],
        label_noise=noise_of(settings.task, settings.labels, settings.label_epsilon),
        licence_note=licence_note(settings.model),
        is_preset_model=settings.model in COMMERCIAL_VARIANTS,
        is_model_chosen_by_language=settings.model == MULTILINGUAL_MODEL and not is_model_named,
        lacks_vector_size=settings.model == MLP,
        spell_duration=spell_duration,
    )
    return [textwrap.fill(paragraph.strip(), 100) for paragraph in text.split("\n\n") if paragraph.strip()]


def run(args: argparse.Namespace) -> None:
    values: dict[str, Any] = parse_assignments(args.set)
    values |= {key: value for key in ("task", "ordered", "preset") if (value := getattr(args, key))}
    if args.labels is not None:
        values["labels"] = args.labels
    keywords: dict[str, Any] = {
        "texts": args.texts,
        "guidelines": args.guidelines,
        "consent": args.consent,
        "options": file_flags.read_options(args),
        "certificate": flags.own_certificate(args),
        "authority": flags.own_authority(args),
    }
    if taken := sorted(values.keys() & keywords.keys()):
        raise UserError(f"{taken[0]}: there is no such setting. For the flags that 'flead init' takes, add --help.")
    with showing_how_files_are_read():
        study = Study.create(args.dir, **keywords, **values)
    folder = StudyFolder(study.path)
    say(f"Created {folder.study_yaml}, which explains every setting, and the certificates in {folder.certs}.\n")
    say("\n\n".join(_notes(study.settings, is_model_named=bool(values.keys() & {"model", "preset"}))))
    say(f"\nNext:\n  {program()} invite {quoted(args.dir)} NAME --out NAME.kit    (once for each annotator)")
    say(f"  {program()} server {quoted(args.dir)}")
