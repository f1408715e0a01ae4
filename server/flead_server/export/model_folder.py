"""From a checkpoint to a model folder, stock where the task has a stock class. It needs no running server."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flead_common.averaging.mean import mean_model, mean_temperature
from flead_common.errors import UserError
from flead_common.files import new_folder, partial_path
from flead_common.one_visit.solver import Head
from flead_common.scoring.sums import Sums
from flead_common.study.exported import is_timm, read_config, write_card
from flead_common.study.label_noise import noise_of
from flead_common.study.label_types import label_type
from flead_common.study.model_pin import ModelPin, fetch_model
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_common.study.trained import Finish, pack
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Float32s
from flead_server.export.model_card import BYLINE, ModelCard
from flead_server.membership.rollback import require_none_pending
from flead_server.storage.checkpoints import Checkpoint, Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.identity import Identity
from flead_server.storage.opened_sums import epsilon_spent, fingerprint, read_sums
from flead_server.storage.stored import Damaged
from flead_server.texts.files import TextFiles, removed_numbers
from flead_server.texts.open_sample import read_agreements

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Exported:
    round: int
    reason: str
    temperature: float = 1.0
    is_one_visit: bool = False
    """`round` then only counts the fits to the study's sums."""


@dataclass(frozen=True)
class GroupHead:
    """A one-visit head that is fitted to the sums of one group."""

    name: str
    head: Head
    expected: Sums
    """The scores that the head expects of itself."""
    answers: Mapping[str, int]
    """How many each sender has in it."""


def _settings(folder: StudyFolder, warn: Warn) -> Settings | None:
    try:
        return folder.settings()
    except UserError as error:
        warn(f"{error} Until then, an export is one round, and no mean of several.")
        return None


def _choose(
    store: Checkpoints, newest: Record, wanted: int | str, averaged: int, warn: Warn
) -> tuple[list[Checkpoint], str]:
    """The checkpoints to average, and why. The best round comes last, after at most `averaged` - 1 others."""
    opened, kept = cache(store.open), store.rounds()

    def is_whole(number: int) -> bool:
        try:
            return bool(opened(number))
        except Damaged as damage:
            warn(f"The checkpoint of round {number} is damaged ({damage.path.name}) and is skipped.")
            return False

    if wanted == "last":
        return [opened(newest.round)], "the last"
    if isinstance(wanted, int):
        if wanted not in kept:
            choices = ", ".join(map(str, kept))
            raise UserError(f"--round: there is no checkpoint of round {wanted}. Choose one of {choices}.")
        return [opened(wanted)], "chosen by the operator"
    if not (best := newest.export(kept, averaged, is_whole)):
        raise UserError("The study has no trained model, so there is nothing to export. 'flead status' says why.")
    return list(map(opened, best.rounds)), best.reason


def _check_fitted(folder: StudyFolder, newest: Record, warn: Warn) -> None:
    """A one-visit withdrawal deletes the models at once, and a new one is fitted when the sums have been mended."""
    if fingerprint(read_sums(folder)) != newest.sums:
        until = (
            "until the server has fitted one to the sums. After a withdrawal it must first take the leaver's answers "
            "out of them. 'flead status' says what it waits for."
        )
        if not newest.round:
            raise UserError(f"There is no model to export {until}")
        warn(f"This is an earlier model, without the later answers. There is no newer one {until}")


def check_target(out: Path, force: bool) -> bool:
    """Refuses a place where an export would destroy something. Returns whether an earlier one is to be replaced."""
    is_taken = out.exists() and (not out.is_dir() or any(out.iterdir()))
    is_export = (card := out / "README.md").is_file() and BYLINE.encode() in card.read_bytes()
    if is_taken and not (force and is_export):
        remedy = "or add --force to replace that model" if is_export else "since it is not an exported model"
        raise UserError(f"{out} already exists. Name a new folder, {remedy}.")
    return is_taken


def _preferences(record: Record, training_config: TrainingConfig, warn: Warn) -> tuple[float, ...]:
    """Under `decision: macro_f1`, the factor on each label's probability when the model chooses. Otherwise empty."""
    if training_config.decision == "accuracy":
        return ()
    counted = [point.sums for point in record.curve if point.sums.given]
    if not counted:
        warn("decision: this study has no counts of its labels, so the model chooses the likeliest label.")
        return ()
    task, labels = record.frozen["task"], record.frozen["labels"]
    frequencies = np.divide(counted[-1].given, counted[-1].labels)
    if noise := noise_of(task, labels, record.frozen.get("label_epsilon")):
        frequencies = noise.before(frequencies)
    frequencies = frequencies.clip(0.5 / counted[-1].labels)
    return tuple(np.round(label_type(task, labels).preferences(training_config.decision, frequencies), 4).tolist())


class _Trained(NamedTuple):
    """All that a model folder is made from, besides the pretrained model."""

    weights: Mapping[str, Float32s]
    finish: Finish
    card: ModelCard
    pin: ModelPin

    def readme(self, pretrained: Path | None, temperature: float) -> str:
        is_image_model = self.card.record.frozen["task"] == "images"
        has_timm = is_image_model and is_timm(read_config(pretrained or fetch_model(self.pin)))
        return self.card.markdown(temperature, is_timm=has_timm)


def _trained(
    folder: StudyFolder, wanted: int | str, warn: Warn, group: GroupHead | None = None, *, calibrate: bool = True
) -> _Trained:
    """Read the model to export. The arguments are those of `export`."""
    store, settings = Checkpoints(folder.checkpoints), _settings(folder, warn)
    if (newest := store.newest_record()) is None:
        raise UserError(f"{folder.path} has no checkpoint yet. Run 'flead server' until a round is done.")
    _check_fitted(folder, newest, warn)
    checkpoints, reason = _choose(store, newest, wanted, settings.averaged_rounds if settings else 1, warn)
    record = replace(checkpoints[-1].record, curve=newest.curve, earlier_sizes=newest.sizes)
    weights = mean_model([each.weights for each in checkpoints])
    if group:
        point = replace(record.curve[-1], sums=group.expected, annotators=len(group.answers))
        record = replace(record, members=tuple(sorted(group.answers)), answers=group.answers, curve=(point,))
        record = replace(record, training={**record.training, "group": group.name})
        weights = {**weights, **group.head.tensors(with_projection=record.frozen["has_texts"])}
        reason = f"fitted to the sums of the group {group.name}"

    known = {entry.name for entry in fields(TrainingConfig)}
    training_config = build(TrainingConfig, {key: value for key, value in record.training.items() if key in known})
    # In an export these shape no weight, so the operator may still change them.
    if settings:
        training_config = replace(training_config, decision=settings.decision, ordered=settings.ordered)
    temperature = mean_temperature(newest.temperature(each.record.round) for each in checkpoints)
    finish = Finish(training_config, temperature if calibrate else 1.0, _preferences(record, training_config, warn))

    if finish.preferences:
        record = replace(record, training={**record.training, "decision": training_config.decision})
    if record.answers and settings:
        record = replace(record, frozen={**record.frozen, "epsilon": epsilon_spent(read_sums(folder), settings)})
    overlap, samples = (settings.overlap, read_agreements(folder, settings)) if settings else (0, [])
    # The open samples have scored only the study's default export.
    if wanted != "best" or group or finish.temperature != temperature:
        samples = [replace(each, model=None) for each in samples]
    card = ModelCard(record, reason, overlap, samples, len(removed_numbers(TextFiles(folder))))
    # The study's pin follows a model folder that has moved, where an old record still has its former place.
    pin = Identity.read(folder).pin
    return _Trained(weights, finish, card, pin if pin and pin.fingerprint == record.model.fingerprint else record.model)


def packed_model(folder: StudyFolder, warn: Warn) -> bytes:
    """The best round, for `unpack_model` to make the same folder from as `export` does. It needs no torch."""
    require_none_pending(folder)
    trained = _trained(folder, "best", warn)
    return pack(trained.weights, trained.finish, trained.readme(None, trained.finish.temperature))


def export(
    folder: StudyFolder,
    out: Path,
    wanted: int | str,
    model_folder: Path | None,
    warn: Warn,
    *,
    force: bool = False,
    calibrate: bool = True,
    group: GroupHead | None = None,
) -> Exported:
    """Write a checkpoint as a model folder.

    Args:
        folder: The study's folder.
        out: The folder to write.
        wanted: The number of a round, "best" or "last".
        model_folder: A local copy of the pretrained model, in place of a download.
        warn: Called with each warning.
        force: Replace the files of an earlier export in `out`, and nothing else.
        calibrate: Divide the logits by the temperature that fits the held-out labels best.
        group: A group's head, to write in place of the study's.
    """
    folder.require()
    require_none_pending(folder)
    is_taken = check_target(out, force)
    trained = _trained(folder, wanted, warn, group, calibrate=calibrate)
    pretrained, record = fetch_model(trained.pin, model_folder), trained.card.record

    from flead_common.learning.network import Base
    from flead_common.learning.packed import write_model

    base = Base(record.frozen["task"], pretrained, trained.pin.fingerprint, tuple(record.frozen["labels"]))
    target = partial_path(out.resolve()) if is_taken else out.resolve()
    with new_folder(target) as partial:
        temperature = write_model(base, trained.weights, trained.finish, partial)
        write_card(partial, trained.readme(pretrained, temperature))
    if is_taken:
        for file in [path for path in target.rglob("*") if path.is_file()]:
            (place := out / file.relative_to(target)).parent.mkdir(exist_ok=True)
            file.replace(place)
        shutil.rmtree(target)
    return Exported(record.round, trained.card.reason, temperature, record.one_visit)
