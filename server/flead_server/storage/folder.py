"""Where everything lies in a study's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from flead_common.errors import UserError
from flead_common.study.settings import Settings
from flead_server.storage.migration import FOLDER_VERSION, folder_version, upgrade, upgraded_settings
from flead_server.storage.study_file import read_study_yaml


@dataclass(frozen=True)
class Entry:
    """A class attribute that gives the path of `name` inside each instance's `path`."""

    name: str

    def __get__(self, folder: Any, _: type) -> Path:
        return cast(Path, folder.path / self.name)


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    study_yaml = Entry("study.yaml")
    identity = Entry("study.json")
    roster = Entry("annotators.json")
    certs = Entry("certs")
    server_pem = Entry("certs/server.pem")
    checkpoints = Entry("checkpoints")
    spool = Entry("spool")
    texts = Entry("texts")
    sum_log = Entry("sums.json")
    holders = Entry("holders.json")
    sums = Entry("sums")
    links = Entry("links")
    consent_form = Entry("consent.md")
    consent_versions = Entry("consent.jsonl")
    audit = Entry("audit.jsonl")
    withdrawals = Entry("withdrawals.json")
    receipts = Entry("receipts")
    leave_requests = Entry("leave-requests.json")
    pause_mark = Entry("paused")
    live = Entry("live.json")
    server_lock = Entry("server.lock")
    edit_lock = Entry("edit.lock")
    """Held briefly by whichever command changes the roster, the model pin or a certificate."""

    def settings(self) -> Settings:
        self.require()
        if (version := folder_version(self.path)) < FOLDER_VERSION:
            # The folder is read-only, so it could not be upgraded.
            return upgraded_settings(self.path, version)
        return read_study_yaml(self.study_yaml)

    def require(self) -> None:
        """Raise `UserError` unless the folder holds a study. Upgrades a study that an earlier version wrote."""
        if not self.study_yaml.is_file():
            raise UserError(f"{self.path} is not a study: it has no study.yaml. Create one with 'flead init'.")
        upgrade(self.path)
