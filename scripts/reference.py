"""Writes docs/reference.md from the settings' and the commands' own help."""

import argparse
import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path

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
_EXITS = """## Commands

Every command exits with 0 for success, 2 for input that you can fix, 130 after Ctrl-C, and 1 for anything else. With
`--json`, standard output holds only JSON."""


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
    yield "### Presets\n\n`--preset NAME` starts from these settings, and `--set` overrides them."
    presets = (
        (f"`{name}`", ", ".join(f"`{key}: {value}`" for key, value in own.items())) for name, own in PRESETS.items()
    )
    yield _table(("Preset", "Settings"), presets)


def _argument(action: argparse.Action) -> str:
    value = str(action.metavar or action.dest.upper()) + "..." * (action.nargs in ("+", "*"))
    return f"{action.option_strings[-1]} {value * (action.nargs != 0)}".strip() if action.option_strings else value


def _meaning(action: argparse.Action) -> str:
    choices = ", ".join(f"`{each}`" for each in action.choices or ())
    return "; ".join(filter(None, [choices and f"one of {choices}", _prose((action.help or "") % vars(action))]))


def _arguments(actions: Iterable[argparse.Action]) -> str:
    return _table(("Argument", "Meaning"), ((f"`{_argument(each)}`", _meaning(each)) for each in actions))


def _command(name: str, summary: str, parser: argparse.ArgumentParser, file_flags: set[str]) -> Iterator[str]:
    actions = [each for each in parser._actions if each.help != argparse.SUPPRESS and each.dest != "help"]
    actions.sort(key=lambda each: bool(each.option_strings))
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action._choices_actions:
                yield from _command(f"{name} {inner.dest}", inner.help or "", action.choices[inner.dest], file_flags)
            return
    usage = (
        _argument(each) if each.required else f"[{_argument(each)}]"
        for each in actions
        if each.required or not each.option_strings
    )
    reads_files = file_flags <= set(map(_argument, actions))
    own = [each for each in actions if not (reads_files and _argument(each) in file_flags)]
    yield f"#### `flead {name}`"
    more = " It takes the [flags for reading files](#flags-for-reading-files) too." * reads_files
    yield f"`{' '.join(['flead', name, *usage])}`. {summary[:1].upper()}{summary[1:]}.{more}"
    if own:
        yield _arguments(own)


def _commands() -> Iterator[str]:
    add_file_flags(reading := argparse.ArgumentParser(add_help=False))
    for who, group in GROUPS.items():
        yield f"### {who.partition(',')[0]}"
        for name, summary in group.items():
            set_up_command(name, parser := argparse.ArgumentParser())
            yield from _command(name, summary, parser, set(map(_argument, reading._actions)))
    yield "### Flags for reading files\n\nFLEAD usually [finds the columns](label-files.md) itself."
    yield _arguments(reading._actions)


def page() -> str:
    return "\n\n".join([_OPENING, *_settings(), _EXITS, *_commands()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
