import argparse
from pathlib import Path

from flead.api.study import Study
from flead.cli import flags
from flead.cli.invitation import invitation
from flead.client_wheel import write_client_wheel
from flead.terminal.text import say
from flead_common.study.kit import Kit
from flead_server.membership.administration import KIT_DAYS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("name", metavar="NAME", help="the annotator's name in this study; a pseudonym will do")
    parser.add_argument("--out", type=Path, required=True, metavar="KIT", help="the file to write")
    parser.add_argument("--renew", action="store_true", help="a new kit for someone who is already invited")
    parser.add_argument("--helper", action="store_true", help="they hold the key to the sums, and label nothing")
    flags.add_days(parser, KIT_DAYS)
    flags.add_own_certificate(parser, "the annotator's")


def run(args: argparse.Namespace) -> None:
    study, certificate = Study(args.dir), flags.own_certificate(args)
    kit = Kit.read(
        study.invite(args.name, args.out, renew=args.renew, days=args.days, certificate=certificate, helper=args.helper)
    )
    say(f"Wrote {args.out}, the kit of {kit.name} for {kit.address}. It is valid until {kit.expires:%Y-%m-%d}.")
    if kit.needs_model and not kit.terms.model.revision:
        say(f"On another machine they also need a copy of {kit.terms.model.name}, which they name with --model-dir.")
    say("\n".join(invitation(kit, args.out.name, write_client_wheel(args.out.parent))))
