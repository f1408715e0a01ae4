import argparse
import textwrap
from collections.abc import Iterator

from flead import flags
from flead.terminal import program, quoted, say
from flead_common.errors import UserError
from flead_common.label_noise import LabelNoise
from flead_common.model_pin import MLP
from flead_common.presets import PRESETS, with_defaults
from flead_common.schema import build
from flead_common.settings import PRIVACY, Settings
from flead_server.administration import create_study
from flead_server.authority import Authority
from flead_server.folder import StudyFolder
from flead_server.study_file import parse_assignments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("--labels", metavar="A,B,C", help="the labels; write --labels=-1,0,1 if one starts with -")
    parser.add_argument("--preset", choices=PRESETS, help="start from the settings that suit this kind of study")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any setting of study.yaml; repeatable"
    )
    flags.add_own_authority(parser)
    flags.add_own_certificate(parser, "the server's")


def _notes(settings: Settings) -> Iterator[str]:
    yield f"Privacy is '{settings.privacy}'. {PRIVACY[settings.privacy]}"
    if settings.privacy == "secure" and settings.tuning == "full" and settings.task != "features":
        yield "Masking a whole model takes many times its size in memory, on every machine. Prefer tuning: lora."
    if settings.label_epsilon is not None:
        yield f"Each annotator is told: {LabelNoise(settings.labels, settings.label_epsilon).explanation}"
    if settings.model == MLP:
        yield f"Before you invite anyone, set model to say how many numbers each vector has: {MLP}-512 for 512."
    if settings.address.is_loopback:
        yield (
            f"The address is {settings.address}, which only this machine can reach. For annotators elsewhere, set "
            "address to this machine's public name and port before you invite them."
        )
    if not settings.round_interval:
        yield (
            "Rounds will follow one another at once, which is right if the labels exist already. If people are still "
            "labelling, set round_interval (such as 1d) and min_labels, or use 'flead pause', so that the study does "
            "not spend its rounds on nearly empty sheets."
        )


def run(args: argparse.Namespace) -> None:
    values = parse_assignments(args.set)
    if args.labels is not None:
        values["labels"] = args.labels
    if args.preset:
        values["preset"] = args.preset
    values = with_defaults(values)
    if "labels" not in values:
        raise UserError("labels: a study needs them. Add them as in --labels=negative,neutral,positive.")
    if isinstance(model := values.get("model"), str) and (local := flags.local_folder(model)):
        values["model"] = str(local)
    settings, folder, own = build(Settings, values), StudyFolder(args.dir), flags.own_authority(args)
    if settings.task == "preference" and len(settings.labels) != 2:
        raise UserError("labels: a preference has two, one for each text. Leave --labels out to get first,second.")
    create_study(folder, settings, Authority.read(*own) if own else None, flags.own_certificate(args))

    say(f"Created {folder.study_yaml}, which explains every setting, and the certificates in {folder.certs}.")
    for note in _notes(settings):
        say("\n" + textwrap.fill(note, 100))
    say(f"\nNext:\n  {program()} invite {quoted(args.dir)} NAME --out NAME.kit    (once for each annotator)")
    say(f"  {program()} server {quoted(args.dir)}")
