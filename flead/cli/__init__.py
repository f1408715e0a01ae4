"""The `flead` command: finds the subcommand, runs it, and turns failures into messages and exit statuses."""

import argparse
import errno
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from flead.terminal.text import prepare_streams, say, showing_warnings, warn, wrapped
from flead_common.errors import FleadError, UserError
from flead_common.files import DISK_FULL
from flead_common.install import distribution, require_full

GROUPS = {
    "To try it": {"demo": "Run a small study on this machine, from start to finish"},
    "For annotators": {
        "join": "Label in a page on your own computer, and take part",
        "check": "Try a label file, sending nothing",
        "client": "Take part with labels that are in a file",
        "leave": "Ask to be withdrawn, and clear this machine",
    },
    "For a helper": {"helper": "Hold a key for a study, and open its sums"},
    "For the operator": {
        "init": "Create a study folder, with its settings and certificates",
        "invite": "Write an annotator's kit, or print their link",
        "signup": "Print one address at which a crowd can sign up",
        "server": "Run the study",
        "status": "Show progress, agreement and how good the model is",
        "export": "Write a model that opens without FLEAD",
        "report": "Write a report for an ethics board or a paper",
        "add": "Hand out another batch of texts",
        "remove": "Take out a text that should not have been sent",
        "sheet": "Hand out texts as a spreadsheet with a drop-down of the labels",
        "close": "Stop waiting, and close the round with what has come",
        "pause": "Stop rounds from opening or closing",
        "resume": "Let a paused study go on",
        "revoke": "Shut an annotator out",
        "withdraw": "Remove an annotator's influence, and train again without them",
        "renew": "Issue a new server certificate",
    },
    "For users of the model": {"predict": "Label new texts with an exported model"},
    "For researchers, who have everyone's labels in one pooled file": {
        "data": "List or download the public data sets",
        "stats": "Count the labels, and measure agreement",
        "compare": "Test FLEAD against the majority vote and other methods",
        "simulate": "Run a study in one process",
        "score": "Score predictions against annotations",
        "review": "Have a new rater judge the mistakes of a comparison",
        "audit": "Measure how many labels a curious server recovers",
        "split": "Turn the pooled file into one file for each annotator",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}
_LIGHT = {*GROUPS["For annotators"], *GROUPS["For a helper"]}
_SHARED_MODULES = {
    **dict.fromkeys(["status", "close", "pause", "resume"], "control"),
    **dict.fromkeys(["invite", "signup", "renew", "revoke", "withdraw"], "membership"),
    **dict.fromkeys(["add", "remove", "sheet"], "texts"),
}
"""Such a module lists its commands in `COMMANDS`. Any other command has a module of its own name."""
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


def _overview() -> str:
    groups = (
        "\n".join([f"{who}:", *(f"  {name:<10}{summary}" for name, summary in group.items())])
        for who, group in GROUPS.items()
    )
    return "\n\n".join(["Train a model from annotators who disagree, on labels that stay on their computers.", *groups])


def set_up_command(name: str, parser: argparse.ArgumentParser) -> None:
    """Import the command `name`, and give `parser` its arguments and the function `run`."""
    module = import_module(f"flead.cli.commands.{_SHARED_MODULES.get(name, name)}")
    add_arguments, run = module.COMMANDS[name] if name in _SHARED_MODULES else (module.add_arguments, module.run)
    add_arguments(parser)
    parser.set_defaults(run=run)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse the command line. Only the command that it names is imported."""
    parser = _Parser(
        prog="flead",
        usage="flead COMMAND ...",
        description=_overview(),
        epilog="For what a command takes, add --help to it, as in 'flead init --help'.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(prog="flead", metavar="COMMAND", help=argparse.SUPPRESS)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, description=summary + ".", allow_abbrev=False)
        if argv and argv[0] == name:
            if name not in _LIGHT:
                require_full(f"'flead {name}'")
            set_up_command(name, command)
    parser.set_defaults(
        run=lambda args: say(f"flead {distribution().version}") if args.version else parser.print_help()
    )
    return parser.parse_args(argv)


def _report(error: OSError) -> int:
    """Explain a failure of the file system, and return the exit status."""
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in DISK_FULL:
        warn(f"Error: {place}the disk is full. Nothing already stored is harmed. Free some space and run this again.")
        return 1
    warn(f"Error: {place}{error.strerror or error}. Check the path and its permissions.")
    return 2 if error.errno in _FIXABLE else 1


def _run(argv: list[str]) -> int:
    """Where a file's columns are not settled, a person at a terminal chooses, and the command starts again."""
    while True:
        args = _parse(argv)
        try:
            return int(args.run(args) or 0)
        except UserError as error:
            if not hasattr(args, "text_column") or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
                raise
            from flead.terminal.choosing_columns import chosen_flags

            end = argv.index("--") if "--" in argv else len(argv)
            argv[end:end] = chosen_flags(error)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's own arguments, and return its exit status."""
    prepare_streams()
    # At Python's own 700, collecting takes half of the time that a large file's items take to make.
    gc.set_threshold(100_000)
    try:
        with showing_warnings():
            return _run(list(sys.argv[1:] if argv is None else argv))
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
