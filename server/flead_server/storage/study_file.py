"""`study.yaml`: reading it with every value as text, and writing it with its comments."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import yaml

from flead_common.errors import UserError
from flead_common.study.presets import for_new_study, settings_from
from flead_common.study.settings import Settings
from flead_common.study.training_config import TrainingConfig

_LARGEST = 2**20
_SECTIONS = {
    "labels": "The terms. Kits carry them, so settle them before you invite anyone",
    "rounds": "Rounds",
    "weighting": "Averaging and checkpoints",
    "address": "Network",
    "web_url": "Links",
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


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Prefix any `UserError` raised inside with the file's path."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def read_values(path: Path) -> dict[str, Any]:
    """What a file of settings states, as text."""
    if path.stat().st_size > _LARGEST:
        raise UserError("it is larger than 1 MB, so it is not a study's settings. Restore it from a copy.")
    values = _load(path.read_bytes())
    if not isinstance(values, dict):
        raise UserError("expected lines of the form 'key: value'.")
    return values | {"aliases": {}} if values.get("aliases") == "" else values


def read_settings(path: Path) -> Settings:
    """Read a settings file for a new study. A setting that it lacks gets its default."""
    with naming(path):
        return settings_from(for_new_study(read_values(path)))


def read_study_yaml(path: Path) -> Settings:
    """Read study.yaml, which must state every setting, so that no lost line or new default changes a study unseen."""
    with naming(path):
        settings = settings_from(values := read_values(path))
        if lacking := [entry.name for entry in fields(Settings) if entry.name not in values]:
            lines = "".join(f"\n  {_line(settings, key)}" for key in lacking)
            raise UserError(
                f"it lacks {', '.join(lacking)}. Put back what the study had. A new study would have:{lines}"
            )
        return settings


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


def spell(value: object) -> str:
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


def sections() -> dict[str, list[Field[Any]]]:
    """The settings under each heading of the file, in its order."""
    training = [entry.name for entry in fields(TrainingConfig)]
    found: dict[str, list[Field[Any]]] = {"": []}
    heading = ""
    for entry in sorted(fields(Settings), key=lambda entry: (entry.name in training, entry.name != "version")):
        heading = _SECTIONS.get(entry.name, heading)
        found.setdefault(heading, []).append(entry)
    return found


def _line(settings: Settings, key: str) -> str:
    return f"{key}: {spell(getattr(settings, key))}".rstrip()


def render(settings: Settings) -> str:
    lines = ["# A FLEAD study. The server reads this file when it starts. Change values, but remove no line."]
    for heading, entries in sections().items():
        lines += ["", "", f"## {heading}"] if heading else []
        for entry in entries:
            lines += ["", *textwrap.wrap(entry.metadata["help"], 100, initial_indent="# ", subsequent_indent="# ")]
            lines.append(_line(settings, entry.name))
    return "\n".join(lines) + "\n"
