"""What a study keeps for life: its id, the exact model, and the settings that its checkpoints depend on."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from flead_common.errors import UserError
from flead_common.study.kit import Terms
from flead_common.study.model_pin import ModelPin, pin_model
from flead_common.study.schema import build
from flead_common.study.settings import Settings
from flead_server.storage import stored
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.history import Record
from flead_server.storage.migration import FOLDER_VERSION
from flead_server.storage.spool import Spool

FROZEN = (
    *("labels", "task", "privacy", "epsilon", "delta", "label_epsilon", "class_counts", "has_texts", "open_sample"),
    *("tuning", "question", "start", "dimensions", "encoder_layers", "lora_rank", "lora_layers"),
    *("max_length", "seed", "holdout", "server_optimizer"),
)
"""The settings that cannot change once annotators have trained.

The first row is what annotators agreed to. The others, with the model, shape the weights, the optimiser's state, or the
held-out items that judge the rounds.
"""


@dataclass(frozen=True)
class Identity:
    id: str
    asked: str = ""
    """The `model` and `model_revision` that were pinned."""
    pin: ModelPin | None = None

    @classmethod
    def read(cls, folder: StudyFolder) -> "Identity":
        # Every key is required, since a study that had lost its pin would take the model's newest revision unnoticed.
        return stored.load(
            folder.identity, lambda raw: build(cls, {key: raw[key] for key in ("id", "asked", "pin")}), FOLDER_VERSION
        )

    def write(self, folder: StudyFolder) -> None:
        stored.store(folder.identity, asdict(self), FOLDER_VERSION)


def frozen_settings(settings: Settings) -> dict[str, Any]:
    """The `FROZEN` settings, passed through JSON so that they compare equal to a stored record's."""
    values = {key: getattr(settings, key) for key in FROZEN}
    if not settings.has_linear_head:
        values |= {"dimensions": None, "encoder_layers": None}
    return dict(json.loads(json.dumps(values)))


def changes(record: Record, settings: Settings, pin: ModelPin) -> dict[str, Any]:
    """The frozen settings that are not what they were when `record` was made, with what they were."""
    now = frozen_settings(settings)
    changed = {key: value for key, value in record.frozen.items() if now[key] != value}
    return changed if pin.fingerprint == record.model.fingerprint else {"model": record.model.name, **changed}


def settle_terms(folder: StudyFolder, settings: Settings) -> Terms:
    """The study's terms. The model is pinned on first use, and may change only until someone has trained."""
    identity = Identity.read(folder)
    asked = f"{settings.model}@{settings.model_revision or ''}"
    pin = identity.pin if identity.asked == asked else None
    pin = pin or pin_model(settings.model, settings.model_revision, folder.path)
    record = Checkpoints(folder.checkpoints).newest_record()
    # A withdrawal takes a one-visit study back to round 0, and its sums stay.
    has_begun = record and (record.round or Spool(folder.spool).has_updates() or any(folder.sums.glob("*.json")))
    if record and has_begun and (changed := changes(record, settings, pin)):
        former = "; ".join(f"{key}: {'' if value is None else json.dumps(value)}" for key, value in changed.items())
        raise UserError(
            f"{folder.study_yaml}: {', '.join(changed)} cannot change once annotators have trained, because the "
            f"checkpoints would no longer hold. Set it back ({former}), or start a new study with 'flead init'."
        )
    if (identity.asked, identity.pin) != (asked, pin):
        replace(identity, asked=asked, pin=pin).write(folder)
    return Terms.of(identity.id, settings, pin)
