"""The commands that let people into a study and take them out: `invite`, `signup`, `renew`, `revoke` and `withdraw`."""

import argparse
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from flead.api.study import Study, warn_after_inviting
from flead.cli import flags
from flead.client_wheel import write_client_wheel
from flead.terminal.text import confirm, say, say_next, say_wrapped
from flead_common.errors import FleadError, UserError
from flead_common.install import uv_line
from flead_common.study.certificates import hosts
from flead_common.study.kit import Kit
from flead_common.tables.phrases import counted
from flead_server.membership.administration import KIT_DAYS, check_names, find_annotator, invite, invite_by_link
from flead_server.membership.authority import SERVER_DAYS, read_server_certificate
from flead_server.membership.ledger import Deletion, Ledger
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.live import is_running
from flead_server.monitoring.wording import without_holder
from flead_server.storage.folder import StudyFolder
from flead_server.storage.link_records import FIRST_SIGNUP_NODE
from flead_server.texts.files import text_in
from flead_server.withdrawal.notices import forecast, lost_rounds, receipt_path

_LARGEST_LIST = 2**23
_UV = "https://docs.astral.sh/uv/getting-started/installation/"
_SOON = "Please start this soon, and leave it running if you can: nothing is taken until you have connected once."


def _invitation(kit: Kit, file_name: str, wheel: Path) -> list[str]:
    """The message that an operator sends on with a kit. FLEAD is not on PyPI, so `wheel` goes with the kit."""
    terms = kit.terms
    # The annotator's shell is not known, and all of them read double quotes.
    file = file_name if re.fullmatch(r"[\w.+:/@-]+", file_name) else f'"{file_name}"'
    start = f"join {file}" if terms.has_texts else f"client {file} YOUR_LABEL_FILE" + " --done" * terms.one_visit
    return [
        f"A kit holds a private key, so send it as you would a password. Attach {wheel} too, which is FLEAD itself.",
        "A message to send with it:",
        "",
        *[f"  {_SOON}"] * (kit.name in kit.holders),
        f"  Install uv, once: {_UV}",
        "  Then open a terminal in the folder where you saved the attachments, and run these two lines:",
        "",
        f"    {uv_line(wheel.name, full=kit.needs_model, images=terms.task == 'images' and not kit.is_helper)}",
        f"    flead helper {file}" if kit.is_helper else f"    flead {start}",
    ]


def _invite_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    # With "*", argparse would take no name that comes after a flag.
    parser.add_argument("name", nargs="+", metavar="NAME", help="one or more; pseudonyms will do").required = False
    parser.add_argument("--names", type=Path, metavar="FILE", help="a text file with a name on each line")
    parser.add_argument("--out", type=Path, metavar="KIT", help="the kit to write, or for several names their folder")
    parser.add_argument("--link", action="store_true", help="print a link for their browser, in place of a kit")
    parser.add_argument("--renew", action="store_true", help="a new kit or link for someone who is already invited")
    parser.add_argument("--group", metavar="G", help="their group; one of three or more gets a model of its own")
    parser.add_argument("--helper", action="store_true", help="they hold the key to the sums, and label nothing")
    flags.add_days(parser, KIT_DAYS)
    flags.add_own_certificate(parser, "the annotator's")


def _say_how_links_are_reached(folder: StudyFolder) -> None:
    if folder.settings().web_url is None:
        say("web_url in study.yaml is empty, so the address works only on this machine.")
    if not is_running(folder):
        say("It answers while 'flead server' runs.")


def _print_links(args: argparse.Namespace, folder: StudyFolder, names: list[str], *, is_list: bool) -> None:
    if args.out or args.helper or flags.own_certificate(args):
        raise UserError("--link: a link needs no file or certificate, and cannot hold a key. Drop the other flags.")
    links = {name: invite_by_link(folder, name, renew=args.renew, days=args.days, group=args.group) for name in names}
    say("Whoever has a link can take part under its name, so send it as you would a password. It is shown only now.")
    _say_how_links_are_reached(folder)
    say("\n".join(f"{name}\t{link}" if is_list else link for name, link in links.items()))


def _write_kits(args: argparse.Namespace, folder: StudyFolder, names: list[str], *, is_list: bool) -> None:
    own = flags.own_certificate(args)
    if args.out is None:
        raise UserError("--out: name the kit to write, as in --out ana.kit, or pass --link.")
    if is_list and (own or args.helper or args.out.is_file()):
        raise UserError("With several names, --out is a folder, and --helper and --cert cannot be used.")
    for name in names:
        out = args.out / f"{quote(name, safe=' ')}.kit" if is_list or args.out.is_dir() else args.out
        kit = invite(folder, name, out, renew=args.renew, days=args.days, own=own, helper=args.helper, group=args.group)
        say(f"Wrote {out}, the kit of {kit.name} for {kit.address}. It is valid until {kit.expires:%Y-%m-%d}.")
    warn_after_inviting(folder)
    if kit.needs_model and not kit.terms.model.revision:
        say(f"On another machine they also need a copy of {kit.terms.model.name}, which they name with --model-dir.")
    say("\n".join(_invitation(kit, "YOUR_NAME.kit" if is_list else out.name, write_client_wheel(out.parent))))


def _invite(args: argparse.Namespace) -> None:
    folder, listed = StudyFolder(args.dir), text_in(args.names, "--names", _LARGEST_LIST) if args.names else ""
    if not (names := [*(args.name or ()), *filter(str.strip, listed.splitlines())]):
        raise UserError("Nobody is named. Give a NAME, or a file of names with --names.")
    if is_list := bool(names[1:] or args.names):
        # All of them are checked first, so that one bad name invites nobody.
        names = check_names(folder, names, renew=args.renew, is_link=args.link, group=args.group)
    (_print_links if args.link else _write_kits)(args, folder, names, is_list=is_list)


def _signup_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument(
        "--cap", type=int, metavar="N", help="the most sign-ups in all (default: twice as many as are needed)"
    )


def _signup(args: argparse.Namespace) -> None:
    study = Study(args.dir)
    opened, settings = study.signup(cap=args.cap), study.settings
    say_wrapped(
        f"Each sign-up gets {counted(settings.items_each, 'text')}. For {counted(settings.copies, 'vote')} on every "
        f"text, about {opened.needed:,} must send, and {opened.cap:,} may sign up. The sum is opened once the texts "
        "have their votes, or at 'flead close'."
    )
    if settings.open_sample:
        say("Sign-ups get no open sample, since its totals have no noise. Only invited annotators vote on it.")
    say("Give this address to Prolific or MTurk, which add the worker's id to it, or to anybody.")
    _say_how_links_are_reached(StudyFolder(study.path))
    say(opened.url)


def _renew_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    flags.add_days(parser, SERVER_DAYS)
    flags.add_own_certificate(parser, "the server's")
    parser.add_argument(
        "--new-ca", action="store_true", help="replace the CA too, after which every kit must be renewed"
    )
    flags.add_own_authority(parser)


def _renew(args: argparse.Namespace) -> None:
    study, own = Study(args.dir), flags.own_authority(args)
    expires = study.renew(days=args.days, certificate=flags.own_certificate(args), new_ca=args.new_ca, authority=own)
    certificate = read_server_certificate(StudyFolder(study.path)).certificate
    say(f"The server's certificate is valid until {expires:%Y-%m-%d}.")
    say(f"It names {', '.join(hosts(certificate))}. A running server uses it from its next connection on.")
    if args.new_ca:
        say("The CA is new, so every annotator needs a new kit. Make each with 'flead invite --renew'.")


def _revoke_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("name", metavar="NAME", help="the annotator or helper")


def _cost_of_losing(study: Study, name: str) -> str:
    """What losing a key holder costs. An unreadable status must not stop a revocation, and gives no words."""
    with suppress(FleadError):
        return without_holder(study.status(), name)
    return ""


def _revoke(args: argparse.Namespace) -> None:
    study = Study(args.dir)
    known = find_annotator(StudyFolder(study.path), args.name)
    cost = _cost_of_losing(study, known.name)
    study.revoke(known.name)
    dropped = " and drops their open answer" * (not known.is_helper)
    if known.is_link:
        say(f"The link of {known.name} is revoked. A running server drops any upload of theirs that no sum has.")
    else:
        say(f"Every kit of {known.name} is revoked. A running server ends their connection{dropped}.")
    if not known.is_helper:
        given = (
            "Their answers in opened sums stay"
            if study.settings.one_visit
            else "What they gave to completed rounds stays"
        )
        say(f"{given} in the model. 'flead withdraw' takes that out too.")
        if study.settings.has_texts and known.node < FIRST_SIGNUP_NODE:
            say("If you invite them again under the same name, they get the same share back.")
    if cost:
        say_wrapped(cost)


def _withdraw_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("name", metavar="NAME", help="the annotator")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def _say_what_is_next(study: Study, loss: Deletion) -> None:
    if not is_running(StudyFolder(study.path)):
        say_next("server", study.path)
    if loss.sums:
        removers = visit.removers if (visit := study.status().one_visit) else []
        once = f" once {few_of(removers)} {'have' if removers[1:] else 'has'} connected" * bool(removers)
        say_wrapped(
            f"The running server clears the sums of their answers{once}. 'flead status' says when that is done."
        )
    elif loss.completed > loss.back_to:
        command = "join" if study.settings.has_texts else "client"
        say_wrapped(
            f"The study trains {lost_rounds(loss)} again. Once the server runs, clients that are still running "
            f"reconnect by themselves. Ask the other annotators to run 'flead {command}' again."
        )


def _withdraw(args: argparse.Namespace) -> None:
    folder = StudyFolder((study := Study(args.dir)).path)
    annotator = find_annotator(folder, args.name)
    earlier = Ledger.read(folder).covering(annotator.name, annotator.node)
    if earlier and earlier.is_done:
        return say(f"{annotator.name} is already withdrawn. The receipt is {receipt_path(folder, earlier)}")
    if earlier:
        say(f"Finishing the withdrawal of {annotator.name}, which was interrupted.")
    else:
        say_wrapped("\n".join(forecast(folder, study.settings, annotator.name)), 4)
        if cost := _cost_of_losing(study, annotator.name):
            say_wrapped(cost)
        if not args.yes:
            confirm(f"Withdraw {annotator.name}? This cannot be undone.", "withdraw")
    say(f"\n{annotator.name} is withdrawn. Send them the receipt: {study.withdraw(annotator.name)}")
    withdrawal = Ledger.read(folder).covering(annotator.name, annotator.node)
    assert withdrawal and withdrawal.loss
    return _say_what_is_next(study, withdrawal.loss)


COMMANDS = {
    "invite": (_invite_arguments, _invite),
    "signup": (_signup_arguments, _signup),
    "renew": (_renew_arguments, _renew),
    "revoke": (_revoke_arguments, _revoke),
    "withdraw": (_withdraw_arguments, _withdraw),
}
