"""A study that follows a settings file, for containers, where nobody is at hand to run `flead init`."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.study.migration import REMOVED_SETTINGS, without_removed
from flead_common.study.presets import settings_from, with_defaults
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_server.membership.administration import create_study, editing
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import settle_terms
from flead_server.storage.study_file import naming, read_settings, read_values, render
from flead_server.texts.adding import rounds_for_batches

_KEPT = ("privacy", "start", "class_counts", "order_weight", "has_texts")
"""Where the file is silent on these, the study keeps its own: a new default is only for new studies."""
_KEPT_WITH_TEXTS = ("tuning", "model", "overlap")
_VARIABLES = {"web_url": "FLEAD_WEB_URL", "web_bind": "FLEAD_WEB_BIND"}
"""These depend on the proxy in front, so whatever starts the two may set them in place of the file."""


def _own_values(folder: StudyFolder) -> dict[str, object]:
    """What the study keeps unless the file names it. If study.yaml is damaged, a checkpoint has them."""
    record = Checkpoints(folder.checkpoints).newest_record()
    values = {**record.training, **record.frozen} if record else {}
    with suppress(UserError):
        values |= read_values(folder.study_yaml)
    kept = _KEPT + _KEPT_WITH_TEXTS * (values.get("has_texts") in (True, "true", "yes"))
    return {key: values[key] for key in kept if key in values}


def _for_its_study(source: Path, folder: StudyFolder, warn: Callable[[str], None]) -> Settings:
    """A removed setting does not stop a study that is under way, since nobody may be there to mend the file."""
    with naming(source):
        values = _own_values(folder) | with_defaults(read_values(source))
        settings = settings_from(without_removed(values))
    for key in filter(values.__contains__, REMOVED_SETTINGS):
        warn(f"{source}: {key}: this setting is gone, since {REMOVED_SETTINGS[key]}.")
    return replace(settings, rounds=max(settings.rounds, rounds_for_batches(folder)))


def _with_environment(settings: Settings) -> Settings:
    """Apply the environment's variables. They go into study.yaml, since other commands print links from it."""
    for key, variable in _VARIABLES.items():
        if value := os.environ.get(variable):
            try:
                checked = build(Settings, {"labels": list(settings.labels), key: value})
            except UserError as error:
                raise UserError(f"{variable}: {error}") from None
            settings = replace(settings, **{key: getattr(checked, key)})
    return settings


def provision(folder: StudyFolder, source: Path, warn: Callable[[str], None] = lambda _: None) -> bool:
    """Create a study from a settings file, or make its study.yaml follow that file. Returns whether it is new.

    Args:
        folder: The study's folder.
        source: The settings file, which has keys of study.yaml.
        warn: Called with a warning for each setting in the file that no longer exists.
    """
    if source.is_dir():
        # Docker makes a folder where a file that is to be mounted is missing.
        raise UserError(f"--settings: {source} is a folder. Name a file with the keys of study.yaml.")
    if not folder.study_yaml.exists():
        create_study(folder, _with_environment(read_settings(source)))
        return True
    folder.require()
    settings = _with_environment(_for_its_study(source, folder, warn))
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
