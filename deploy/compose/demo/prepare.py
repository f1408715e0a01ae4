"""Prepares the Compose demo. Each step is passed over if an earlier start has done it."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from flead.cli import main
from flead.demo import ANNOTATORS, HELPER, SAMPLE, SETTINGS
from flead_server.membership.roster import Roster
from flead_server.monitoring.routes import write_token
from flead_server.storage.folder import StudyFolder


def flead(*arguments: object) -> None:
    if status := main([str(argument) for argument in arguments]):
        sys.exit(status)


def prepare(study: Path, shared: Path, address: str) -> None:
    folder, token = StudyFolder(study), shared / "monitor.token"
    if not folder.study_yaml.exists():
        settings = [f"{key}={value}" for key, value in {**SETTINGS, "address": address}.items()]
        settings += shlex.split(os.environ.get("FLEAD_DEMO_SETTINGS", ""))
        flead("init", study, *(f"--set={setting}" for setting in settings))
    if not all((shared / f"{name}.csv").exists() for name in ANNOTATORS):
        flead("split", SAMPLE, shared, "--force", *(f"--label-column={name}" for name in ANNOTATORS))
    for name in (HELPER, *ANNOTATORS):
        if name not in Roster(folder.roster).everyone():
            flead("invite", study, name, "--out", shared / f"{name}.kit", *["--helper"] * (name == HELPER))
    if not token.exists():
        # Prometheus reads it as another user.
        write_token(token, private=False)
    print(f"The live page's password, for any user name, is shown by: docker compose exec server cat {token}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("shared", type=Path)
    parser.add_argument("address")
    prepare(**vars(parser.parse_args()))
