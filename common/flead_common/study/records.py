"""Stored JSON as dataclasses, checked against their type annotations."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from flead_common.study.schema import build

T = TypeVar("T")
_hints = cache(get_type_hints)


def load(kind: type[T], raw: object) -> T:
    """Raises ValueError or TypeError if `raw` has another shape. A key that is missing takes its field's default."""
    return cast(T, _load(kind, raw))


def _load(kind: Any, raw: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        (present,) = (part for part in parts if part is not NoneType)
        return None if raw is None else _load(present, raw)
    if origin in (dict, Mapping):
        return {_key(parts[0], key): _load(parts[1], value) for key, value in _expect(dict, raw).items()}
    if origin is tuple and parts[-1] is not ...:
        return tuple(_load(part, value) for part, value in zip(parts, _expect(list, raw), strict=True))
    if origin in (tuple, list, set, frozenset):
        return origin(_load(parts[0], value) for value in _expect(list, raw))
    if is_dataclass(kind) and isinstance(kind, type):
        if all("parse" in entry.metadata for entry in fields(kind)):
            return build(kind, raw)
        return kind(**{key: _load(_hints(kind).get(key, Any), value) for key, value in _expect(dict, raw).items()})
    if kind is Any:
        return raw
    if kind is bytes:
        return bytes.fromhex(raw)
    return kind(raw) if issubclass(kind, Enum) else _expect(int | float if kind is float else kind, raw)


def _key(kind: Any, key: str) -> Any:
    """JSON writes every key as text."""
    return int(key) if kind is int else _load(kind, key)


def _expect(kind: Any, raw: Any) -> Any:
    if not isinstance(raw, kind):
        raise TypeError(f"expected {kind}, and found {type(raw).__name__}")
    return raw
