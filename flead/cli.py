"""The `flead` command: finds the subcommand, runs it, and turns failures into messages and exit statuses."""

import argparse
import errno
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from flead.terminal import prepare_streams, warn, wrapped
from flead_common.errors import FleadError, UserError
from flead_common.files import DISK_FULL

COMMANDS = {
    "demo": "Run a small study on this machine, from start to finish",
    "init": "Operator: create a study folder, with its settings and certificates",
    "invite": "Operator: write an annotator's kit",
    "sheet": "Operator: hand out texts as a spreadsheet with a drop-down of the labels",
    "server": "Operator: run the study's rounds",
    "status": "Operator: show the round, who has answered, and the learning curve",
    "pause": "Operator: stop rounds from opening or closing",
    "resume": "Operator: let a paused study go on",
    "revoke": "Operator: shut an annotator out",
    "withdraw": "Operator: remove an annotator's influence, and train again without them",
    "renew": "Operator: issue a new server certificate",
    "export": "Operator: write a model that opens in plain transformers",
    "check": "Annotator: try a label file, sending nothing",
    "client": "Annotator: take part in a study",
    "leave": "Annotator: ask to be withdrawn, and clear this machine",
    "predict": "Label new texts with an exported model",
    "split": "Turn a pooled file into one file for each annotator",
    "data": "Researcher: list or download the public data sets",
    "stats": "Researcher: count a pooled file's labels, and measure agreement",
    "simulate": "Researcher: run a study on a pooled file, in one process",
    "compare": "Researcher: test FLEAD against the majority vote and other methods",
    "score": "Researcher: score predictions against annotations",
    "review": "Researcher: have a new rater judge the mistakes of a comparison",
    "audit": "Researcher: measure how many labels a curious server recovers",
}
INTERRUPTED = 130
_FIXABLE = {errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EROFS}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hints = {
            "expected one argument": " If the value starts with a dash, join it on with =, as in --labels=-1,0,1.",
            "unrecognized arguments": ' If a name has spaces in it, put it in double quotes, as in "my labels.xlsx".',
        }
        hint = next((hint for words, hint in hints.items() if words in message), "")
        warn(wrapped(f"Error: {message.rstrip('.')}.{hint} For what the command takes, add --help."))
        self.exit(UserError.exit_status)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"flead {version('flead')}")
        parser.exit()


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="flead", description="Federated learning from annotators who disagree.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary + ".", allow_abbrev=False)
        if argv and argv[0] == name:
            module = import_module(f"flead.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    parser.set_defaults(run=lambda _: parser.print_help())
    return parser.parse_args(argv)


def _report(error: OSError) -> int:
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in DISK_FULL:
        warn(f"Error: {place}the disk is full. Nothing already stored is harmed. Free some space and run this again.")
        return 1
    warn(f"Error: {place}{error.strerror or error}. Check the path and its permissions.")
    return 2 if error.errno in _FIXABLE else 1


def main(argv: Sequence[str] | None = None) -> int:
    prepare_streams()
    args = _parse(sys.argv[1:] if argv is None else argv)
    try:
        return int(args.run(args) or 0)
    except FleadError as error:
        warn(wrapped(f"Error: {error}"))
        return error.exit_status
    except KeyboardInterrupt:
        warn("Stopped.")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again as it exits, which would fail the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _report(error)
