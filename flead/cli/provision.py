"""A study that follows a settings file, for containers, where nobody is at hand to run `flead init`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.study.schema import former_values
from flead_common.study.settings import Settings
from flead_server.membership.administration import create_study, editing
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import settle_terms
from flead_server.storage.study_file import read_settings, render
from flead_server.texts.adding import rounds_for_batches


def _for_its_study(source: Path, folder: StudyFolder) -> Settings:
    """Where the file is silent, a default that has changed since the study was made does not change the study."""
    lacking = former_values(Settings)
    with suppress(UserError):
        own = folder.settings()
        lacking = {key: getattr(own, key) for key in [*lacking, "has_texts", "privacy"]}
    settings = read_settings(source, lacking)
    return replace(settings, rounds=max(settings.rounds, rounds_for_batches(folder)))


def provision(folder: StudyFolder, source: Path) -> bool:
    """Returns whether the study had to be created."""
    if source.is_dir():
        # Docker makes a folder where a file that is to be mounted is missing.
        raise UserError(f"--settings: {source} is a folder. Name a file with the keys of study.yaml.")
    if not folder.study_yaml.exists():
        create_study(folder, read_settings(source, {}))
        return True
    settings = _for_its_study(source, folder)
    with suppress(UserError):
        if folder.settings() == settings:
            return False
    with editing(folder):
        # A change that the study cannot take is refused before it is written, so that export still works.
        try:
            settle_terms(folder, settings)
        except UserError as error:
            raise UserError(str(error).replace(str(folder.study_yaml), str(source))) from None
        write_file(folder.study_yaml, render(settings).encode())
    return False
