"""Arguments that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from flead_common.errors import UserError
from flead_common.study.addresses import Address
from flead_common.study.schema import Parser, duration, number, whole

T = TypeVar("T")
TEXTS_HELP = "a table, a .txt with a text a line, or a folder of images"


def checked(parse: Parser[T]) -> Callable[[str], T]:
    """A setting's parser, as an argparse type."""

    def convert(value: str) -> T:
        try:
            return parse(value)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{value!r} is not allowed. Use {error}.") from None

    return convert


def add_study(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", type=Path, metavar="DIR", help="the study's folder")


def add_model_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model-dir", type=Path, metavar="DIR", help="a copy of the study's model, to download nothing"
    )


def add_kit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kit", type=Path, metavar="KIT", help="the file that the operator sent you")
    parser.add_argument("--address", type=checked(Address.parse), metavar="HOST:PORT", help="if the server has moved")


def add_visit(parser: argparse.ArgumentParser, once: str) -> None:
    """The flags of a command that connects to a server. `once` is the help of --once."""
    parser.add_argument("--once", action="store_true", help=once)
    parser.add_argument(
        "--give-up-after",
        type=checked(duration),
        metavar="TIME",
        help="how long to try a server that cannot be reached (default: 14d, or 2m with --once)",
    )
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="where to keep work in progress and the log")
    parser.add_argument(
        "--take-over", action="store_true", help="under secure: go on here with a kit that another computer last used"
    )


def add_kit_and_file(parser: argparse.ArgumentParser) -> None:
    add_kit(parser)
    parser.add_argument(
        "file", type=Path, nargs="+", metavar="FILE", help="your labels: spreadsheets, a tool's exports, or a folder"
    )
    add_model_dir(parser)


def add_machine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["auto", "cpu", "cuda", "mps"], default="auto", help="default: the fastest")
    parser.add_argument(
        "--threads", type=checked(whole(1, 1024)), metavar="N", help="default: half of the cores; all in predict"
    )


def add_days(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument(
        "--days", type=checked(number(0, 3650)), default=default, help=f"how long it is valid (default: {default})"
    )


def add_own_certificate(parser: argparse.ArgumentParser, whose: str) -> None:
    parser.add_argument("--cert", type=Path, metavar="PEM", help=f"{whose} certificate, if your own CA has issued it")
    parser.add_argument("--key", type=Path, metavar="PEM", help="its private key")


def own_certificate(args: argparse.Namespace) -> tuple[Path, Path] | None:
    """The files of --cert and --key, or None without them."""
    if bool(args.cert) != bool(args.key):
        raise UserError("--cert and --key go together. Give both.")
    return (args.cert, args.key) if args.cert else None


def add_own_authority(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ca-cert", type=Path, metavar="PEM", help="your own CA: the issuer first, and the root last")
    parser.add_argument("--ca-key", type=Path, metavar="PEM", help="its key, if FLEAD is to issue certificates with it")


def own_authority(args: argparse.Namespace) -> tuple[Path, Path | None] | None:
    """The files of --ca-cert and --ca-key, or None without them."""
    if args.ca_key and not args.ca_cert:
        raise UserError("--ca-key needs --ca-cert. Give both.")
    return (args.ca_cert, args.ca_key) if args.ca_cert else None
