"""The rules for values that people type, and pydantic's errors as messages that give the key, value and remedy.

A dataclass field names its rule in its annotation, as in `rounds: Annotated[int, whole(1, 100)]`. The same rule can be
called on the value of a command-line flag.
"""

import math
import re
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, ValidationError
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from flead_common.errors import UserError, did_you_mean
from flead_common.study.records import load

T = TypeVar("T")
Parser = Callable[[object], T]
"""Turns a value from YAML, JSON or `--set` into its type, or raises ValueError with what it should have been."""

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 365 * 86400


@dataclass(frozen=True)
class Rule(Generic[T]):
    """A parser that also serves as a field's validator, inside `Annotated`."""

    parse: Parser[T]

    def __call__(self, value: object) -> T:
        return self.parse(value)

    def __get_pydantic_core_schema__(self, *_: object) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.parse)


def constrained(kind: Any, remedy: str) -> Rule[Any]:
    """The rule that a value fits the pydantic annotation `kind`. `remedy` completes the sentence "Use ..."."""

    def parse(value: object) -> object:
        try:
            return load(kind, value)
        except ValidationError:
            raise ValueError(remedy) from None

    return Rule(parse)


def setting(help_text: str, default: Any = MISSING, *, factory: Any = MISSING) -> Any:
    """A dataclass field with the `help_text` that study.yaml shows, and a `default` or a `factory` for one."""
    return field(default=default, default_factory=factory, metadata={"help": help_text})


def build(kind: type[T], raw: object) -> T:
    """Validate the mapping `raw` as the dataclass `kind`. The UserError for a bad value starts with its key."""
    try:
        return load(kind, raw)
    except ValidationError as error:
        # A misspelt key also leaves one missing, and the misspelling is the more useful to report.
        first = min(error.errors(), key=lambda each: each["type"] == "missing")
        raise UserError(_explained(first, kind)) from None


def _explained(error: ErrorDetails, kind: Any) -> str:
    key, known = ".".join(map(str, error["loc"][1:])), {entry.name: entry for entry in fields(kind)}
    entry = known.get(key, field())
    if error["type"] == "value_error":
        shown = _shown(error["input"]) if entry.repr else "this value"
        return f"{key}: {shown} is not allowed. Use {error['ctx']['error']}."
    if error["type"] == "missing":
        return f"{key}: this setting is missing. Add it. {entry.metadata.get('help', '')}".strip()
    if error["type"] == "dataclass_type":
        return f"{key}: expected lines of the form 'key: value'.".removeprefix(": ")
    return f"{key}: there is no such setting.{did_you_mean(key, known) or ' Remove it.'}"


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "this mapping"
    return "an empty value" if value in ("", None) else repr(value)[:80]


# Numbers are read from their text, so that `true` is not taken for 1.
def whole(low: int, high: int) -> Rule[int]:
    """A whole number from `low` to `high`, inclusive."""
    kind = Annotated[int, Field(ge=low, le=high), BeforeValidator(str)]
    return constrained(kind, f"a whole number from {low} to {high}")


def number(low: float, high: float) -> Rule[float]:
    """A number from `low` to `high`, inclusive."""
    kind = Annotated[float, Field(ge=low, le=high, allow_inf_nan=False), BeforeValidator(str)]
    return constrained(kind, f"a number from {low:g} to {high:g}")


def choice(*options: str) -> Rule[str]:
    """Exactly one of `options`."""
    return constrained(Literal[options], " or ".join(options))


def _split(value: object) -> object:
    """A list may be given as one string with commas."""
    return (value.split(",") if value.strip() else []) if isinstance(value, str) else value


_Flag = Annotated[
    Literal["true", "yes", "false", "no"],
    BeforeValidator(lambda value: str(value).lower()),
    AfterValidator(lambda word: word in ("true", "yes")),
]
_Line = Annotated[
    str,
    StringConstraints(strict=True, pattern=r"^[^\x00-\x1f\x7f]*[^\x00-\x1f\x7f\s][^\x00-\x1f\x7f]*$"),
    AfterValidator(str.strip),
]
flag: Rule[bool] = constrained(_Flag, "true or false")
text: Rule[str] = constrained(_Line, "one line of text")
texts: Rule[tuple[str, ...]] = constrained(
    Annotated[tuple[_Line, ...], BeforeValidator(_split)], "a list with no empty entry, such as [yes, no]"
)
text_mapping: Rule[dict[str, str]] = constrained(
    dict[_Line, _Line], "pairs of texts, such as {pos: positive, neg: negative}"
)


class Seconds(float):
    """A length of time, which prints as a person would type it."""

    def __str__(self) -> str:
        for unit in "dhm":
            if self >= _SECONDS[unit] and self % _SECONDS[unit] == 0:
                return f"{self // _SECONDS[unit]:.0f}{unit}"
        return f"{self:f}".rstrip("0").rstrip(".") + "s"


@Rule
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


def optional(parse: Parser[T]) -> Rule[T | None]:
    """What `parse` accepts, or None for a value that is left empty."""

    def parse_optional(value: object) -> T | None:
        if value is None or (isinstance(value, str) and value.strip().lower() in ("", "none", "null", "~")):
            return None
        try:
            return parse(value)
        except ValueError as error:
            raise ValueError(f"{error}, or leave it empty") from None

    return Rule(parse_optional)


def spell_duration(seconds: float) -> str:
    """A length of time in its largest fitting unit, for people."""
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}s"
    return "1 second" if round(seconds) == 1 else f"{round(seconds)} seconds"
