"""A trained model without its pretrained part, as one safetensors file. Packing and unpacking it need no torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from flead_common.errors import UserError
from flead_common.study import records
from flead_common.study.migration import PACKED_MODEL_STEPS, newest, upgraded
from flead_common.study.schema import number
from flead_common.study.training_config import TrainingConfig

_VERSION = newest(PACKED_MODEL_STEPS)
_KEY = "flead"


class Finish(NamedTuple):
    """What turns a checkpoint's weights into an export."""

    training_config: TrainingConfig
    temperature: float
    preferences: tuple[float, ...]
    """Empty where the likeliest label is chosen."""


@dataclass(frozen=True)
class _Metadata:
    version: int
    recipe: TrainingConfig
    temperature: Annotated[float, number(0.01, 100)]
    preferences: tuple[Annotated[float, number(0, 1e9)], ...]
    card: str


def pack(weights: Mapping[str, np.ndarray], finish: Finish, card: str) -> bytes:
    """The trained `weights`, with `finish` and the model `card` in the file's metadata."""
    facts = {"recipe": finish.training_config.resolved(), "temperature": finish.temperature}
    facts |= {"preferences": finish.preferences, "card": card, "version": _VERSION}
    return bytes(save(dict(weights), {_KEY: json.dumps(facts, sort_keys=True)}))


def unpack(data: bytes, classes: int) -> tuple[dict[str, np.ndarray], Finish, str]:
    """What `pack` put into `data`, checked against the study's number of `classes`."""
    try:
        weights = load(data)
        facts = json.loads(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"][_KEY])
        found = records.load(_Metadata, upgraded(facts, facts["version"], PACKED_MODEL_STEPS))
        are_numbers = all(each.dtype == np.float32 and np.isfinite(each).all() for each in weights.values())
        if found.version <= _VERSION and are_numbers and len(found.preferences) in (0, classes):
            return weights, Finish(found.recipe, found.temperature, found.preferences), found.card
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        pass
    raise UserError("The study's model is damaged, or comes from a newer FLEAD. Upgrade FLEAD, or ask the operator.")
