"""FLEAD's two installs. The light one, `flead_client`, leaves out the packages that run a model or a server."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from flead_common.errors import UserError

if TYPE_CHECKING:
    from importlib.metadata import Distribution

CLIENT = "flead_client"
FULL = "full"
"""The extra that gives the light install all of FLEAD's dependencies."""
FULL_ONLY = (
    "huggingface_hub",
    "jinja2",
    "peft",
    "prometheus_client",
    "pyarrow",
    "safetensors",
    "scipy",
    "sentencepiece",
    "torch",
    "transformers",
)
"""Each is the name of a module, and of the dependency in pyproject.toml that provides it."""


def distribution() -> "Distribution":
    """The installed package that this FLEAD came from: the light one if it is there."""
    from importlib import metadata

    return next(iter(metadata.distributions(name=CLIENT)), None) or metadata.distribution("flead")


def client_wheel_name(version: str) -> str:
    return f"{CLIENT}-{version}-py3-none-any.whl"


def is_full() -> bool:
    return all(map(find_spec, FULL_ONLY))


def require_full(what: str) -> None:
    """In the light install, raise `UserError`, with the line that upgrades it. `what` names what needs that."""
    if not is_full():
        raise UserError(
            f"{what} needs the full FLEAD, and this is the light install. "
            f"To upgrade it, which keeps your labels, run:\n    {upgrade_line()}"
        )


def uv_line(wheel: str, *, full: bool, images: bool) -> str:
    """The command that installs the light `wheel`, with the extras for a `full` install or for `images`.

    It replaces any `flead` that uv has installed. The shell is not known, and all of them read double quotes.
    """
    rest = f'--torch-backend cpu "{_with_extras(wheel, images)}"' if full else f'{"--with pillow " * images}"{wheel}"'
    return f"uv tool install --force --python 3.13 {rest}"


def upgrade_line() -> str:
    """The command that makes this install a full one, with the installer and the wheel that it came from."""
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    own, images = distribution(), bool(find_spec("PIL"))
    path = Path(url2pathname(urlsplit(json.loads(own.read_text("direct_url.json") or "{}").get("url", "")).path))
    wheel = str(path) if path.name.startswith(CLIENT) and path.is_file() else client_wheel_name(own.version)
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return uv_line(wheel, full=True, images=images)
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    is_uv = (own.read_text("INSTALLER") or "").strip() == "uv"
    installer = f"uv pip install --python {python} --torch-backend cpu" if is_uv else f"{python} -m pip install"
    return f'{installer} "{_with_extras(wheel, images)}"'


def _with_extras(wheel: str, images: bool) -> str:
    return f"{wheel}[{FULL}{',vision' * images}]"
