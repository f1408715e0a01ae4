"""`flead server`: run a study, and log what happens as text or JSON."""

import argparse
import os
from pathlib import Path

from flead.cli import flags
from flead.terminal.server_log import TextLog, json_failure, json_log
from flead.terminal.signals import stopping_on_sigterm
from flead_common.errors import FleadError
from flead_common.study.addresses import Address
from flead_server.events import Events, Kind
from flead_server.storage.folder import StudyFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("--stay", action="store_true", help="keep running once the study is finished")
    parser.add_argument("--json", action="store_true", help="log one JSON object a line")
    parser.add_argument(
        "--settings",
        type=Path,
        metavar="YAML",
        help="create the study from this file, or make its study.yaml follow it",
    )
    for name, what in [
        ("bind", "what to listen on for annotators"),
        ("monitor", "where to serve the page and /metrics"),
    ]:
        variable = f"FLEAD_{name.upper()}"
        parser.add_argument(
            f"--{name}",
            type=flags.checked(Address.parse),
            default=os.environ.get(variable) or None,
            metavar="HOST:PORT",
            help=f"{what} (default: {variable}, or else study.yaml)",
        )


def _serve(args: argparse.Namespace) -> None:
    from flead.cli.provision import provision
    from flead_server.serve import serve

    folder, events = StudyFolder(args.dir), Events(json_log if args.json else TextLog())
    if args.settings and provision(folder, args.settings, events.warn):
        events.emit(Kind.CREATED, f"Created a new study in {folder.path}, with its own CA, from {args.settings}.")
    serve(folder, events, stay=args.stay, bind=args.bind, monitor=args.monitor)


def run(args: argparse.Namespace) -> None:
    with stopping_on_sigterm():
        try:
            _serve(args)
        except (FleadError, OSError) as error:
            if args.json:
                json_failure(error)
            raise
