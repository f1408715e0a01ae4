"""Prints, as JSON, the public names and the command line of whichever FLEAD is on the path."""

import argparse
import dataclasses
import inspect
import json
from importlib import import_module

import flead
from flead.cli import COMMANDS

COMMANDS_PACKAGE = "flead.cli.commands" if hasattr(flead.cli, "__path__") else "flead.commands"


def set_up_in_a_release(command, parser):
    import_module(f"{COMMANDS_PACKAGE}.{command}").add_arguments(parser)


def parameters(function):
    def default(value):
        is_plain = isinstance(value, str | int | float | tuple | None)
        return "required" if value is inspect.Parameter.empty else repr(value) if is_plain else "optional"

    return [
        [each.name, each.kind.name, default(each.default)] for each in inspect.signature(function).parameters.values()
    ]


def callables():
    for name in flead.__all__:
        value = getattr(flead, name)
        if not (inspect.isclass(value) and issubclass(value, Exception)):
            yield name, parameters(value)
        if inspect.isclass(value):
            for member, found in inspect.getmembers(value, inspect.isfunction):
                if not member.startswith("_"):
                    yield f"{name}.{member}", parameters(found)


def attributes():
    for name in flead.__all__:
        yield name
        if inspect.isclass(value := getattr(flead, name)):
            fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            yield from (f"{name}.{member}" for member in [*dir(value), *fields] if not member.startswith("_"))


def arguments(parser, prefix):
    for place, action in enumerate(each for each in parser._actions if not each.option_strings):
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from arguments(inner, f"{prefix} {name}")
        yield f"{prefix} #{place}", action
    for action in parser._actions:
        yield from ((f"{prefix} {flag}", action) for flag in action.option_strings)


def command_line():
    for command in COMMANDS:
        getattr(flead.cli, "set_up_command", set_up_in_a_release)(command, parser := argparse.ArgumentParser())
        for name, action in arguments(parser, command):
            choices = action.choices and list(action.choices)
            yield name, {"required": action.required, "takes_value": action.nargs != 0, "choices": choices}


def surface():
    return {"callables": dict(callables()), "attributes": sorted(attributes()), "flags": dict(command_line())}


if __name__ == "__main__":
    print(json.dumps(surface()))
