"""Importing the optional dependencies."""

from importlib import import_module
from typing import Any

from flead_common.errors import UserError


def required(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or raise a `UserError` that says to install `extra` for this `purpose`."""
    try:
        return import_module(module)
    except ImportError:
        raise UserError(
            f"For {purpose}, install the '{extra}' extra. In FLEAD's folder, run: pip install \".[{extra}]\""
        ) from None
