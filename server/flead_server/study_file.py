"""`study.yaml`: reading it with every value as text, and writing it with its comments."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from flead_common.errors import UserError
from flead_common.presets import settings_from
from flead_common.settings import Recipe, Settings

_LARGEST = 2**20
_SECTIONS = {
    "labels": "The terms. Kits carry them, so settle them before you invite anyone",
    "rounds": "Rounds",
    "weighting": "Averaging and checkpoints",
    "address": "Network",
    "tuning": "Training",
}


class _TextLoader(yaml.BaseLoader):
    """Leaves `yes`, `no`, `01` and `-1` as written, and does not let a repeated key silently win."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="a value starts with *", problem_mark=self.get_mark())
        return super().compose_node(parent, index)


def _load(source: bytes | str) -> object:
    try:
        return yaml.load(source, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise UserError(f"{line}{error.problem}. Correct it; a value with signs in it needs quotes.") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError("this is not YAML text. Save it as UTF-8.") from None


def read_settings(path: Path) -> Settings:
    try:
        if path.stat().st_size > _LARGEST:
            raise UserError("it is larger than 1 MB, so it is not a study's settings. Restore it from a copy.")
        raw = _load(path.read_bytes())
        if isinstance(raw, dict) and raw.get("aliases") == "":
            del raw["aliases"]
        return settings_from(raw)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """The values of `--set KEY=VALUE` flags. A value in brackets or braces is YAML."""
    values: dict[str, object] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UserError(f"--set {assignment}: there is no value. Write --set KEY=VALUE.")
        try:
            values[key] = _load(value) if re.fullmatch(r"\[.*\]|\{.*\}", value) else value
        except UserError as error:
            raise UserError(f"--set {key}: {error}") from None
    return values


def _spell(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_quote(key)}: {_quote(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_quote, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    plain = "" if value is None else str(value)
    return plain if re.fullmatch(r"([\w/][\w./-]*(:\d+)?)?", plain) else _quote(plain)


def _quote(value: str) -> str:
    return json.dumps(value, ensure_ascii=not value.isprintable())


def render(settings: Settings) -> str:
    lines = ["# A FLEAD study. The server reads this file when it starts."]
    training = [entry.name for entry in fields(Recipe)]
    for entry in sorted(fields(Settings), key=lambda entry: entry.name in training):
        if entry.name in _SECTIONS:
            lines += ["", "", f"## {_SECTIONS[entry.name]}"]
        lines += ["", *textwrap.wrap(entry.metadata["help"], 100, initial_indent="# ", subsequent_indent="# ")]
        lines.append(f"{entry.name}: {_spell(getattr(settings, entry.name))}".rstrip())
    return "\n".join(lines) + "\n"
