"""From a checkpoint to a model folder, stock where the task has a stock class. It needs no running server."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from flead_common.averaging.rounds import mean_model, mean_temperature, rounds_to_average, with_averaged
from flead_common.errors import UserError
from flead_common.exported import is_timm, read_config
from flead_common.files import new_folder, partial_path
from flead_common.model_pin import fetch_model
from flead_common.schema import build
from flead_common.settings import Recipe
from flead_server.checkpoints import Checkpoint, Checkpoints
from flead_server.folder import StudyFolder
from flead_server.history import Record
from flead_server.identity import Identity
from flead_server.model_card import BYLINE, model_card
from flead_server.stored import Damaged
from flead_server.withdrawal.ledger import require_none_pending


@dataclass(frozen=True)
class Exported:
    round: int
    reason: str
    temperature: float = 1.0


def _averaged_rounds(folder: StudyFolder, warn: Callable[[str], None]) -> int:
    try:
        return folder.settings().averaged_rounds
    except UserError as error:
        warn(f"{error} Until then, an export is one round, and no mean of several.")
        return 1


def _best(store: Checkpoints, newest: Record, most: int, warn: Callable[[str], None]) -> tuple[list[Checkpoint], str]:
    """The best round comes last, after those that it is averaged with."""
    whole = set(store.rounds()) - {0}
    while whole:
        best, reason = newest.best_round(whole)
        if best not in whole:
            best, reason = max(whole), "the last that is not damaged"
        numbers, opened = rounds_to_average(best, most, whole), []
        try:
            for number in numbers:
                opened.append(store.open(number))
            return opened, with_averaged(reason, numbers)
        except Damaged as damage:
            warn(f"The checkpoint of round {number} is damaged ({damage.path.name}) and is skipped.")
            whole.remove(number)
    raise UserError("No round has a whole checkpoint yet, so there is nothing to export. See 'flead status'.")


def _chosen(store: Checkpoints, newest: Record, wanted: int | str) -> tuple[list[Checkpoint], str]:
    number = wanted if isinstance(wanted, int) else newest.round
    if number not in store.rounds():
        kept = ", ".join(map(str, store.rounds()))
        raise UserError(f"--round: there is no checkpoint of round {number}. Choose one of {kept}.")
    return [store.open(number)], "the last" if wanted == "last" else "chosen by the operator"


def _is_export(path: Path) -> bool:
    card = path / "README.md"
    return card.is_file() and BYLINE.encode() in card.read_bytes()


def check_target(out: Path, force: bool) -> bool:
    """Refuses a place where an export would destroy something. Returns whether an earlier one is to be replaced."""
    is_taken = out.exists() and (not out.is_dir() or any(out.iterdir()))
    if is_taken and not (force and _is_export(out)):
        remedy = "or add --force to replace that model" if _is_export(out) else "since it is not an exported model"
        raise UserError(f"{out} already exists. Name a new folder, {remedy}.")
    return is_taken


def export(
    folder: StudyFolder,
    out: Path,
    wanted: int | str,
    model_folder: Path | None,
    warn: Callable[[str], None],
    *,
    force: bool = False,
    calibrate: bool = True,
) -> Exported:
    """`wanted` is a round, "best" or "last". With `force`, an earlier export's files are replaced, and nothing else."""
    folder.require()
    require_none_pending(folder)
    is_taken = check_target(out, force)
    store = Checkpoints(folder.checkpoints)
    newest = store.newest_record()
    if newest is None:
        raise UserError(f"{folder.path} has no checkpoint yet. Run 'flead server' until a round is done.")
    if wanted == "best":
        checkpoints, reason = _best(store, newest, _averaged_rounds(folder, warn), warn)
    else:
        checkpoints, reason = _chosen(store, newest, wanted)
    checkpoint = checkpoints[-1]
    record, pin = checkpoint.record, Identity.read(folder).pin
    # The study's pin follows a model folder that has moved, where an old record still has its former place.
    pin = pin if pin and pin.fingerprint == record.model.fingerprint else record.model
    pretrained = fetch_model(pin, model_folder)

    from flead_common.learning.network import Base, Network

    recipe = build(Recipe, {key: value for key, value in record.training.items() if key != "weighting"})
    network = Network(Base(record.frozen["task"], pretrained, pin.fingerprint, tuple(record.frozen["labels"])), recipe)
    if network.layout != checkpoint.weights.layout:
        raise UserError("The checkpoint does not fit the model. Install the transformers and peft that trained it.")
    network.load(mean_model([each.weights for each in checkpoints]))
    fitted = mean_temperature(newest.temperature(each.record.round) for each in checkpoints)
    target = partial_path(out.resolve()) if is_taken else out.resolve()
    with new_folder(target) as partial:
        temperature = network.save_merged(partial, fitted if calibrate else 1.0)
        card = model_card(record, newest.curve, reason, is_timm=is_timm(read_config(partial)), temperature=temperature)
        (partial / "README.md").write_text(card, encoding="utf-8")
        # safetensors leaves its files readable by their owner alone, and this model is meant to be passed on.
        for weights in partial.glob("*.safetensors"):
            shutil.copymode(partial / "README.md", weights)
    if is_taken:
        for file in list(target.iterdir()):
            file.replace(out / file.name)
        target.rmdir()
    return Exported(record.round, reason, temperature)
