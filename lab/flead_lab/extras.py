"""Libraries that a plain install lacks."""

from importlib import import_module
from typing import Any

from flead_common.errors import UserError


def required(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UserError(
            f"For {purpose}, install the '{extra}' extra. In FLEAD's folder, run: pip install \".[{extra}]\""
        ) from None
