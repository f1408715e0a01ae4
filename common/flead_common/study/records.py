"""Parsed JSON as dataclasses, validated by pydantic against their type annotations."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter

T = TypeVar("T")
_CONFIG = ConfigDict(extra="forbid", val_json_bytes="hex", hide_input_in_errors=True)


@cache
def _adapter(kind: Any) -> TypeAdapter[tuple[Any]]:
    # pydantic takes a config for a container of standard dataclasses, but not for such a dataclass itself.
    return TypeAdapter(tuple[kind], config=_CONFIG)


def load(kind: type[T], raw: object) -> T:
    """Validate `raw`, as `json.loads` gives it, and convert it to `kind`, a dataclass or any other annotation.

    A missing key takes its field's default, and bytes are read from hexadecimal. An unknown key or a value of another
    shape raises pydantic's `ValidationError`, which is a `ValueError`.
    """
    return cast(T, _adapter(cast(Any, kind)).validate_python([raw])[0])
