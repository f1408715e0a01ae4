"""The message that an operator sends on with a kit."""

import json
from importlib.metadata import distribution
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from flead_common.study.kit import Kit

_UV = "https://docs.astral.sh/uv/getting-started/installation/"
_SOON = "Please start this soon, and leave it running if you can: no update is taken until you have connected once."


def _source() -> tuple[str, str]:
    """Where an annotator gets this same FLEAD, and what the operator must do for that. It is not on PyPI."""
    own = distribution("flead")
    origin = json.loads(own.read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if url.scheme == "https" and "@" not in url.netloc and not url.query:
        return f"git+{url.geturl()}@{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else url.geturl(), ""
    if url.path.endswith(".whl"):
        return (wheel := PurePosixPath(unquote(url.path)).name), f"Attach {wheel} too, which you installed FLEAD from."
    wheel = f"flead-{own.version}-py3-none-any.whl"
    return wheel, f"Attach {wheel} too. To make it, run 'uv build --wheel' in FLEAD's folder, and look in dist."


def _quoted(name: str) -> str:
    """The annotator's shell is not known, and all of them read double quotes."""
    return name if all(sign.isalnum() or sign in "._-+:/@" for sign in name) else f'"{name}"'


def invitation(kit: Kit, file_name: str) -> list[str]:
    source, attachment = _source()
    images = "--with pillow --with timm " * (kit.terms.task == "images")
    start = "join {}" if kit.terms.has_texts else "client {} YOUR_LABEL_FILE"
    start = "helper {}" if kit.is_helper else start
    return [
        " ".join(filter(None, ["It holds their private key, so send it as you would a password.", attachment])),
        "A message to send with it:",
        "",
        *[f"  {_SOON}"] * (kit.name in kit.holders),
        f"  Install uv, once: {_UV}",
        "  Then open a terminal in the folder where you saved the attachments, and run these two lines:",
        "",
        f"    uv tool install --python 3.13 --torch-backend cpu {images}{_quoted(source)}",
        f"    flead {start.format(_quoted(file_name))}",
    ]
