"""Settings that describe and check themselves. A dataclass field carries its parser and its help text."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, field, fields
from typing import Any, TypeVar

from flead_common.errors import UserError, did_you_mean

T = TypeVar("T")
Parser = Callable[[object], T]
"""Turns a value from YAML, JSON or `--set` into its type, or raises ValueError with what it should have been."""

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 365 * 86400


def setting(
    parse: Parser[T], help_text: str, default: Any = MISSING, *, factory: Any = MISSING, secret: bool = False
) -> Any:
    metadata = {"parse": parse, "help": help_text}
    return field(default=default, default_factory=factory, repr=not secret, metadata=metadata)


def build(kind: type[T], raw: object) -> T:
    """An instance of a dataclass of `setting` fields. The UserError for a bad value starts with its key."""
    if not isinstance(raw, Mapping):
        raise UserError("expected lines of the form 'key: value'.")
    known = {entry.name: entry for entry in fields(kind)}  # type: ignore[arg-type]
    values = {}
    for key, value in raw.items():
        if key not in known:
            raise UserError(f"{key}: there is no such setting.{did_you_mean(str(key), known) or ' Remove it.'}")
        try:
            values[key] = known[key].metadata["parse"](value)
        except (ValueError, OverflowError) as error:
            shown = _shown(value) if known[key].repr else "this value"
            raise UserError(f"{key}: {shown} is not allowed. Use {error}.") from None
    for key, entry in known.items():
        if key not in values and entry.default is MISSING and entry.default_factory is MISSING:
            raise UserError(f"{key}: this setting is missing. Add it. {entry.metadata['help']}")
    return kind(**values)


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "this mapping"
    return "an empty value" if value in ("", None) else repr(value)[:80]


def whole(low: int, high: int) -> Parser[int]:
    def parse(value: object) -> int:
        if re.fullmatch(r"\s*[-+]?[0-9]{1,20}\s*", str(value)) and low <= int(str(value)) <= high:
            return int(str(value))
        raise ValueError(f"a whole number from {low} to {high}")

    return parse


def number(low: float, high: float) -> Parser[float]:
    def parse(value: object) -> float:
        try:
            result = float(str(value))
        except ValueError:
            result = math.nan
        if not low <= result <= high:
            raise ValueError(f"a number from {low:g} to {high:g}")
        return result

    return parse


def choice(*options: str) -> Parser[str]:
    def parse(value: object) -> str:
        if isinstance(value, str) and value in options:
            return value
        raise ValueError(" or ".join(options))

    return parse


def flag(value: object) -> bool:
    meanings = {"true": True, "yes": True, "false": False, "no": False}
    if (word := str(value).lower()) in meanings:
        return meanings[word]
    raise ValueError("true or false")


def text(value: object) -> str:
    if isinstance(value, str) and value.strip() and not re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", value):
        return value.strip()
    raise ValueError("one line of text")


def texts(value: object) -> tuple[str, ...]:
    """A list, or one string with commas."""
    if isinstance(value, str):
        value = value.split(",") if value.strip() else []
    try:
        if isinstance(value, list | tuple):
            return tuple(text(entry) for entry in value)
    except ValueError:
        pass
    raise ValueError("a list with no empty entry, such as [yes, no]")


def text_mapping(value: object) -> dict[str, str]:
    try:
        if isinstance(value, Mapping):
            return {text(key): text(entry) for key, entry in value.items()}
    except ValueError:
        pass
    raise ValueError("pairs of texts, such as {pos: positive, neg: negative}")


class Seconds(float):
    """A length of time, which prints as a person would type it."""

    def __str__(self) -> str:
        for unit in "dhm":
            if self >= _SECONDS[unit] and self % _SECONDS[unit] == 0:
                return f"{self // _SECONDS[unit]:.0f}{unit}"
        return f"{self:f}".rstrip("0").rstrip(".") + "s"


def duration(value: object) -> Seconds:
    """Text needs its unit, since `12` could mean hours or seconds."""
    parts = r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([smhd])\s*"
    seconds = math.nan
    if isinstance(value, float) or value == "0":
        seconds = float(value)
    elif isinstance(value, str) and re.fullmatch(f"(?:{parts})+", value.strip()):
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(parts, value))
    if not 0 <= seconds <= _LONGEST:
        raise ValueError("a duration with its unit, such as 90s, 30m, 12h or 7d, of at most a year")
    return Seconds(seconds)


def optional(parse: Parser[T]) -> Parser[T | None]:
    def parse_optional(value: object) -> T | None:
        if value is None or (isinstance(value, str) and value.strip().lower() in ("", "none", "null", "~")):
            return None
        try:
            return parse(value)
        except ValueError as error:
            raise ValueError(f"{error}, or leave it empty") from None

    return parse_optional


def spell_duration(seconds: float) -> str:
    """A length of time in its largest fitting unit, for people."""
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}s"
    return "1 second" if round(seconds) == 1 else f"{round(seconds)} seconds"
