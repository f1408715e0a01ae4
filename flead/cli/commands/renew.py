import argparse

from flead.api.study import Study
from flead.cli import flags
from flead.terminal.text import say
from flead_common.study.certificates import hosts
from flead_server.membership.authority import SERVER_DAYS, read_server_certificate
from flead_server.storage.folder import StudyFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    flags.add_days(parser, SERVER_DAYS)
    flags.add_own_certificate(parser, "the server's")
    parser.add_argument(
        "--new-ca", action="store_true", help="replace the CA too, after which every kit must be renewed"
    )
    flags.add_own_authority(parser)


def run(args: argparse.Namespace) -> None:
    study, own = Study(args.dir), flags.own_authority(args)
    expires = study.renew(days=args.days, certificate=flags.own_certificate(args), new_ca=args.new_ca, authority=own)
    certificate = read_server_certificate(StudyFolder(study.path)).certificate
    say(f"The server's certificate is valid until {expires:%Y-%m-%d}.")
    say(f"It names {', '.join(hosts(certificate))}. A running server uses it from its next connection on.")
    if args.new_ca:
        say("The CA is new, so every annotator needs a new kit. Make each with 'flead invite --renew'.")
