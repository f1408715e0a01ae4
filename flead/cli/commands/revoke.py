import argparse
from contextlib import suppress

from flead.api.study import Study
from flead.cli import flags
from flead.terminal.text import say, say_wrapped
from flead_common.errors import FleadError
from flead_server.membership.administration import find_annotator
from flead_server.monitoring.wording import without_holder
from flead_server.storage.folder import StudyFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_study(parser)
    parser.add_argument("name", metavar="NAME", help="the annotator or helper")


def cost_of_losing(study: Study, name: str) -> str:
    """Of a key holder. A study whose status cannot be read must still be able to shut someone out."""
    with suppress(FleadError):
        return without_holder(study.status(), name)
    return ""


def run(args: argparse.Namespace) -> None:
    study = Study(args.dir)
    known = find_annotator(StudyFolder(study.path), args.name)
    cost = cost_of_losing(study, known.name)
    study.revoke(known.name)
    dropped = " and drops their open answer" * (not known.is_helper)
    say(f"Every kit of {known.name} is revoked. A running server ends their connection{dropped}.")
    if not known.is_helper:
        given = (
            "Their answers in opened sums stay"
            if study.settings.one_visit
            else "What they gave to completed rounds stays"
        )
        say(f"{given} in the model. 'flead withdraw' takes that out too.")
        if study.settings.has_texts:
            say("If you invite them again under the same name, they get the same share back.")
    if cost:
        say_wrapped(cost)
