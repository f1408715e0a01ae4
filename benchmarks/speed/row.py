"""One line of the table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Row:
    work: str
    flead: str
    """What was measured, with its unit."""
    peer: str
    """The peer's name and what was measured of it, or nothing."""
    figures: Mapping[str, Any] = field(default_factory=dict)
    """The numbers behind the texts. They are stored, and not shown."""
