"""Fetching a share, an image or the final model, a part at a time."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from flead_common.errors import FleadError
from flead_common.files import replacing
from flead_common.texts import calls
from flead_common.texts.calls import PartRequest

Caller = Callable[[str, bytes], bytes]
"""Makes the named call on the study's server."""
_LARGEST = 2**34


def download(call: Caller, sha256: str, path: Path) -> None:
    """The file appears only if it is whole, and has that hash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    state = hashlib.sha256()
    with replacing(path, private=True) as file:
        for offset in range(0, _LARGEST, calls.PART_SIZE):
            part = call(calls.PART, calls.encode(PartRequest(sha256, offset)))
            file.write(part)
            state.update(part)
            if len(part) != calls.PART_SIZE:
                break
        if state.hexdigest() != sha256:
            raise FleadError("A download from the study's server arrived damaged. It will be fetched again.")
