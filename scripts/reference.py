"""Writes docs/reference.md from the settings' and the commands' own help."""

import argparse
import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from flead.cli import GROUPS, set_up_command
from flead.cli.file_flags import add_file_flags
from flead_common.study.presets import PRESETS, settings_from
from flead_common.study.settings import Settings
from flead_server.storage.study_file import sections, spell

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
_OPENING = """<!-- python scripts/reference.py writes this page, from the code. -->
# Settings and commands

## Settings

A study's settings are in its `study.yaml`. Set one with `flead init study --set rounds=10`, or edit the file and
restart the server. Some [cannot change](operators.md#changing-settings) once training has begun. The defaults are those
of a new study that classifies texts: another `task`, `tuning` or [preset](#presets) changes a few."""
_PRESETS = """### Presets

`--preset NAME` starts from these settings, and `--set` overrides them. Over a network, give `crowd` a `deadline`. The
`paper-` presets are the FLEAD paper's Table 4. They leave `model` to you and want a GPU. None has been run in full."""
_EXITS = """## Commands

Every command exits with 0 for success, 2 for input that you can fix, 130 after Ctrl-C, and 1 for anything else. With
`--json`, standard output holds only JSON. Arguments that many commands share are [listed once](#shared-arguments)."""
_SHARED_BY = 3
_DEPENDENT = "--key"
"""Its help refers to the flag before it, so it stays with each command."""


class _Argument(NamedTuple):
    spelling: str
    meaning: str

    @property
    def name(self) -> str:
        return self.spelling.partition(" ")[0]


class _Command(NamedTuple):
    usage: str
    summary: str
    arguments: list[_Argument]


def _prose(text: str) -> str:
    """Help is plain text, in which a command, a flag or a name with underscores is set as code."""
    parts = re.split(r"('flead [^']+'|(?<![\w-])--[a-z][\w-]*(?:=\S+)?|\b[a-z]+(?:_[a-z0-9]+)+\b)", text)
    return "".join(f"`{_unquoted(part)}`" if at % 2 else html.escape(part, False) for at, part in enumerate(parts))


def _unquoted(text: str) -> str:
    return text.strip("'")


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "&#124;") for cell in line) + " |" for line in lines)


def _settings() -> Iterator[str]:
    new = settings_from({"labels": "a,b"})
    defaults = {entry.name: spell(getattr(new, entry.name)) for entry in fields(Settings)} | {"labels": ""}
    for heading, entries in sections().items():
        if heading:
            title, _, remark = heading.partition(". ")
            yield f"### {title}" + f"\n\n{remark}." * bool(remark)
            rows = (
                (f"`{each.name}`", defaults[each.name] and f"`{defaults[each.name]}`", _prose(each.metadata["help"]))
                for each in entries
            )
            yield _table(("Setting", "Default", "Meaning"), rows)
    yield _PRESETS
    presets = (
        (f"`{name}`", ", ".join(f"`{key}: {value}`" for key, value in own.items())) for name, own in PRESETS.items()
    )
    yield _table(("Preset", "Settings"), presets)


def _argument(action: argparse.Action) -> str:
    value = str(action.metavar or action.dest.upper()) + "..." * (action.nargs in ("+", "*"))
    return f"{action.option_strings[-1]} {value * (action.nargs != 0)}".strip() if action.option_strings else value


def _meaning(action: argparse.Action) -> str:
    if action.dest == "preset":
        return "start from one of [the presets](#presets)"
    choices = ", ".join(f"`{each}`" for each in action.choices or ())
    return "; ".join(filter(None, [choices and f"one of {choices}", _prose((action.help or "") % vars(action))]))


def _described(actions: Iterable[argparse.Action]) -> list[_Argument]:
    return [_Argument(_argument(each), _meaning(each)) for each in actions]


def _leaves(name: str, summary: str, parser: argparse.ArgumentParser) -> Iterator[_Command]:
    """The command itself or, if it has any, its subcommands."""
    actions = [each for each in parser._actions if each.help != argparse.SUPPRESS and each.dest != "help"]
    actions.sort(key=lambda each: bool(each.option_strings))
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action._choices_actions:
                yield from _leaves(f"{name} {inner.dest}", inner.help or "", action.choices[inner.dest])
            return
    usage = (
        _argument(each) if each.required else f"[{_argument(each)}]"
        for each in actions
        if each.required or not each.option_strings
    )
    yield _Command(" ".join(["flead", name, *usage]), summary, _described(actions))


def _group(summaries: Mapping[str, str]) -> Iterator[_Command]:
    for name, summary in summaries.items():
        set_up_command(name, parser := argparse.ArgumentParser())
        yield from _leaves(name, summary, parser)


def _shared(commands: Iterable[_Command], file_flags: list[_Argument]) -> list[_Argument]:
    """The arguments that many commands have in one meaning. A rarer meaning stays with its commands."""
    counts = Counter(each for command in commands for each in command.arguments if each not in file_flags)
    commonest: dict[str, _Argument] = {}
    for argument, count in counts.most_common():
        if count >= _SHARED_BY and argument.name != _DEPENDENT:
            commonest.setdefault(argument.name, argument)
    return sorted(commonest.values(), key=lambda each: (each.spelling.startswith("-"), each.spelling))


def _entry(command: _Command, shared: list[_Argument], file_flags: list[_Argument]) -> Iterator[str]:
    reads_files = {each.spelling for each in file_flags} <= {each.spelling for each in command.arguments}
    own = [each for each in command.arguments if not (reads_files and each in file_flags)]
    also = [f"`{each.name}`" for each in own if each in shared and each.name.startswith("-")]
    also += ["[file flags](#flags-for-reading-files)"] * reads_files
    more = f" Also: {', '.join(also)}." * bool(also)
    yield f"- **`{command.usage}`**: {command.summary[:1].upper()}{command.summary[1:]}.{more}"
    yield from (f"    - `{each.spelling}`: {each.meaning}" for each in own if each not in shared)


def _arguments(arguments: Iterable[_Argument]) -> str:
    return _table(("Argument", "Meaning"), ((f"`{each.spelling}`", each.meaning) for each in arguments))


def _commands() -> Iterator[str]:
    add_file_flags(reading := argparse.ArgumentParser(add_help=False))
    file_flags = _described(reading._actions)
    groups = {who.partition(",")[0]: list(_group(summaries)) for who, summaries in GROUPS.items()}
    shared = _shared(chain.from_iterable(groups.values()), file_flags)
    for who, commands in groups.items():
        yield f"### {who}"
        yield "\n".join(line for command in commands for line in _entry(command, shared, file_flags))
    yield "### Shared arguments"
    yield _arguments(shared)
    yield "### Flags for reading files\n\nFLEAD usually [finds the columns](label-files.md) itself."
    yield _arguments(file_flags)


def page() -> str:
    return "\n\n".join([_OPENING, *_settings(), _EXITS, *_commands()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
