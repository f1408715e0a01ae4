"""Where everything lies in a study's folder."""

from dataclasses import dataclass
from pathlib import Path

from flead_common.errors import UserError
from flead_common.study.settings import Settings
from flead_server.storage.migration import FOLDER_VERSION, folder_version, upgrade, upgraded_settings
from flead_server.storage.study_file import read_study_yaml


@dataclass(frozen=True)
class StudyFolder:
    path: Path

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

    @property
    def study_yaml(self) -> Path:
        return self.path / "study.yaml"

    @property
    def identity(self) -> Path:
        return self.path / "study.json"

    @property
    def roster(self) -> Path:
        return self.path / "annotators.json"

    @property
    def certs(self) -> Path:
        return self.path / "certs"

    @property
    def server_pem(self) -> Path:
        return self.certs / "server.pem"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def spool(self) -> Path:
        return self.path / "spool"

    @property
    def texts(self) -> Path:
        return self.path / "texts"

    @property
    def sum_log(self) -> Path:
        return self.path / "sums.json"

    @property
    def holders(self) -> Path:
        return self.path / "holders.json"

    @property
    def sums(self) -> Path:
        return self.path / "sums"

    @property
    def audit(self) -> Path:
        return self.path / "audit.jsonl"

    @property
    def withdrawals(self) -> Path:
        return self.path / "withdrawals.json"

    @property
    def receipts(self) -> Path:
        return self.path / "receipts"

    @property
    def leave_requests(self) -> Path:
        return self.path / "leave-requests.json"

    @property
    def pause_mark(self) -> Path:
        return self.path / "paused"

    @property
    def live(self) -> Path:
        return self.path / "live.json"

    @property
    def server_lock(self) -> Path:
        return self.path / "server.lock"

    @property
    def edit_lock(self) -> Path:
        """Held briefly by whichever command changes the roster, the model pin or a certificate."""
        return self.path / "edit.lock"
