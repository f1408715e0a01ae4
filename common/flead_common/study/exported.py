"""What an exported model says about itself in its config.json. Reading it needs no torch."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from flead_common.errors import UserError
from flead_common.study.tasks import DEFAULT_TASK, TASKS

CONFIG = "config.json"
MARK = "flead"
"""The key of what FLEAD adds. The first release added nothing, and exported only text classifiers."""
_VERSION = 1
_LINEAR_VERSION = 2
"""A model with the linear head, which a reader of version 1 would take for a stock classifier."""


class ModelKind(NamedTuple):
    task: str
    vector_size: int | None


def mark(task: str, **more: object) -> dict[str, object]:
    return {"version": _VERSION, "task": task, **more}


def linear_mark(task: str, **more: object) -> dict[str, object]:
    return {**mark(task, **more), "version": _LINEAR_VERSION}


def is_linear(config: dict[str, Any]) -> bool:
    return bool(config.get(MARK, {}).get("version") == _LINEAR_VERSION)


def store_numbers(folder: Path, key: str, numbers: Sequence[float]) -> None:
    config = read_config(folder)
    write_config(folder, {**config, MARK: {**config[MARK], key: list(numbers)}})


def stored_numbers(folder: Path, key: str, classes: int) -> list[float]:
    """One for each label, or none. `preferences` multiply the probabilities before a choice, and `scale` has values."""
    found = read_config(folder).get(MARK, {}).get(key, [])
    are_numbers = isinstance(found, list) and all(isinstance(each, int | float) for each in found)
    if not are_numbers or len(found) not in (0, classes):
        raise UserError(f"{folder / CONFIG}: {key} must have a number for each label. Get the model again.")
    return list(found)


def read_config(folder: Path) -> dict[str, Any]:
    if not (folder / CONFIG).is_file():
        raise UserError(f"{folder} is not a model: it has no {CONFIG}. Make one with 'flead export'.")
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (ValueError, RecursionError):
        config = None
    if not isinstance(config, dict):
        raise UserError(f"{folder / CONFIG} is damaged. Get the model again.")
    return config


def write_config(folder: Path, config: dict[str, Any]) -> None:
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def write_card(folder: Path, card: str) -> None:
    (folder / "README.md").write_text(card, encoding="utf-8", errors="replace")
    # safetensors leaves its files readable by their owner alone, and this model is meant to be passed on.
    for weights in folder.rglob("*.safetensors"):
        shutil.copymode(folder / "README.md", weights)


def is_timm(config: dict[str, Any]) -> bool:
    return "architecture" in config and "pretrained_cfg" in config


def kind_of(folder: Path) -> ModelKind:
    config = read_config(folder)
    found = config.get(MARK, mark(DEFAULT_TASK))
    is_known = isinstance(found, dict) and found.get("version") in (_VERSION, _LINEAR_VERSION)
    if not is_known or str(found.get("task")) not in TASKS:
        raise UserError(f"{folder} was exported by a newer FLEAD, or its {CONFIG} was edited. Upgrade FLEAD.")
    size = config.get("input_size") if found["task"] == "features" else None
    return ModelKind(found["task"], size if isinstance(size, int) else None)
