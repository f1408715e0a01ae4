"""The message that an operator sends on with a kit."""

from pathlib import Path

from flead_common.install import uv_line
from flead_common.study.kit import Kit

_UV = "https://docs.astral.sh/uv/getting-started/installation/"
_SOON = "Please start this soon, and leave it running if you can: nothing is taken until you have connected once."


def _quoted(name: str) -> str:
    """The annotator's shell is not known, and all of them read double quotes."""
    return name if all(sign.isalnum() or sign in "._-+:/@" for sign in name) else f'"{name}"'


def invitation(kit: Kit, file_name: str, wheel: Path) -> list[str]:
    """FLEAD is not on PyPI, so `wheel` goes with the kit."""
    terms = kit.terms
    start = "join {}" if terms.has_texts else "client {} YOUR_LABEL_FILE" + " --done" * terms.one_visit
    start = "helper {}" if kit.is_helper else start
    images = terms.task == "images" and not kit.is_helper
    return [
        f"It holds their private key, so send it as you would a password. Attach {wheel} too, which is FLEAD itself.",
        "A message to send with it:",
        "",
        *[f"  {_SOON}"] * (kit.name in kit.holders),
        f"  Install uv, once: {_UV}",
        "  Then open a terminal in the folder where you saved the attachments, and run these two lines:",
        "",
        f"    {uv_line(wheel.name, full=kit.needs_model, images=images)}",
        f"    flead {start.format(_quoted(file_name))}",
    ]
