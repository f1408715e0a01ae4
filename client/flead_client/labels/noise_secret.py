"""The secret behind an annotator's label noise. It is made once, and never leaves the state folder."""

import hashlib
import secrets
from collections.abc import Callable

from flead_client.state import StateFolder
from flead_common.errors import UserError
from flead_common.files import write_file

_HEAD = b"flead-label-secret 1"
_COST = "Labels that were used under the old secret get a second, different noise, which protects them less."


def _stored(secret: bytes) -> bytes:
    return b" ".join([_HEAD, secret, hashlib.sha256(secret).hexdigest()[:16].encode()]) + b"\n"


def label_secret(state: StateFolder, warn: Callable[[str], None]) -> bytes:
    path = state.path / "label.secret"
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        if state.log.exists():
            warn(f"This client has answered before, but {path} is missing, so a new secret is made. {_COST}")
        secret = secrets.token_hex(32).encode()
        write_file(path, _stored(secret), private=True)
        return secret
    secret = content[len(_HEAD) + 1 :][:64]
    if content.strip() != _stored(secret).strip():
        raise UserError(
            f"{path} is damaged. It holds the secret that decides which of your labels are swapped. Restore it from a "
            f"backup if you can. Otherwise delete it, and a new one is made. {_COST}"
        )
    return secret
