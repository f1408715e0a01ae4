"""What an exported model says about itself in its config.json. Reading it needs no torch."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from flead_common.errors import UserError
from flead_common.settings import TASKS

CONFIG = "config.json"
MARK = "flead"
"""The key of what FLEAD adds. The first release added nothing, and exported only text classifiers."""
_VERSION = 1


class Kind(NamedTuple):
    task: str
    vector_size: int | None


def mark(task: str, **more: object) -> dict[str, object]:
    return {"version": _VERSION, "task": task, **more}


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


def is_timm(config: dict[str, Any]) -> bool:
    return "architecture" in config and "pretrained_cfg" in config


def kind_of(folder: Path) -> Kind:
    config = read_config(folder)
    found = config.get(MARK, mark(TASKS[0]))
    if not isinstance(found, dict) or found.get("version") != _VERSION or found.get("task") not in TASKS:
        raise UserError(f"{folder} was exported by a newer FLEAD, or its {CONFIG} was edited. Upgrade FLEAD.")
    size = config.get("input_size") if found["task"] == "features" else None
    return Kind(found["task"], size if isinstance(size, int) else None)
