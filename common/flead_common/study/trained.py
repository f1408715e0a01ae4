"""A trained model without its pretrained part, as one safetensors file. Packing and unpacking it need no torch."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from flead_common.errors import UserError
from flead_common.study.migration import PACKED_MODEL_STEPS, newest, upgraded
from flead_common.study.schema import build, number
from flead_common.study.training_config import TrainingConfig

_VERSION = newest(PACKED_MODEL_STEPS)
_KEY = "flead"


class Finish(NamedTuple):
    """What turns a checkpoint's weights into an export."""

    training_config: TrainingConfig
    temperature: float
    preferences: tuple[float, ...]
    """Empty where the likeliest label is chosen."""


def pack(weights: Mapping[str, np.ndarray], finish: Finish, card: str) -> bytes:
    facts = {"recipe": finish.training_config.resolved(), "temperature": finish.temperature}
    facts |= {"preferences": finish.preferences, "card": card, "version": _VERSION}
    return bytes(save(dict(weights), {_KEY: json.dumps(facts, sort_keys=True)}))


def unpack(data: bytes, classes: int) -> tuple[dict[str, np.ndarray], Finish, str]:
    """The weights, their finish and the model card."""
    try:
        weights = load(data)
        facts = json.loads(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"][_KEY])
        facts = upgraded(facts, facts["version"], PACKED_MODEL_STEPS)
        preferences = tuple(map(number(0, 1e9), facts["preferences"]))
        finish = Finish(build(TrainingConfig, facts["recipe"]), number(0.01, 100)(facts["temperature"]), preferences)
        are_numbers = all(each.dtype == np.float32 and np.isfinite(each).all() for each in weights.values())
        if facts["version"] <= _VERSION and are_numbers and len(preferences) in (0, classes):
            return weights, finish, str(facts["card"])
    except (SafetensorError, UserError, KeyError, TypeError, ValueError, RecursionError):
        pass
    raise UserError("The study's model is damaged, or comes from a newer FLEAD. Upgrade FLEAD, or ask the operator.")
