"""Where everything lies in a study's folder."""

from dataclasses import dataclass
from pathlib import Path

from flead_common.errors import UserError
from flead_common.study.settings import Settings
from flead_server.storage.migration import FOLDER_VERSION, folder_version, upgrade, upgraded_settings
from flead_server.storage.study_file import read_study_yaml


@dataclass(frozen=True)
class _Entry:
    """A class attribute that gives the path of `name` inside each instance's folder."""

    name: str

    def __get__(self, folder: "StudyFolder", _: type) -> Path:
        return folder.path / self.name


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    study_yaml = _Entry("study.yaml")
    identity = _Entry("study.json")
    roster = _Entry("annotators.json")
    certs = _Entry("certs")
    server_pem = _Entry("certs/server.pem")
    checkpoints = _Entry("checkpoints")
    spool = _Entry("spool")
    texts = _Entry("texts")
    sum_log = _Entry("sums.json")
    holders = _Entry("holders.json")
    sums = _Entry("sums")
    links = _Entry("links")
    consent_form = _Entry("consent.md")
    audit = _Entry("audit.jsonl")
    withdrawals = _Entry("withdrawals.json")
    receipts = _Entry("receipts")
    leave_requests = _Entry("leave-requests.json")
    pause_mark = _Entry("paused")
    live = _Entry("live.json")
    server_lock = _Entry("server.lock")
    edit_lock = _Entry("edit.lock")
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
