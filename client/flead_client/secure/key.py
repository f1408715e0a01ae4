"""The X25519 key of one copy of a client. It is not the kit's key, which the operator has seen."""

import secrets
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from flead_client.state import StateFolder
from flead_common.files import write_file

_SIZE = 32


@dataclass(frozen=True)
class MaskKey:
    private: X25519PrivateKey

    @property
    def public(self) -> bytes:
        return self.private.public_key().public_bytes_raw()

    @classmethod
    def of(cls, state: StateFolder, *, renew: bool = False) -> "MaskKey":
        """The key follows from a secret, and from when its file came to be where it is.

        A folder that is copied, or restored from a backup, may lack the record of masks that have been used since. No
        tool can carry that time over, so such a folder has another key, and therefore other masks.
        """
        path = state.path / "mask-v1.secret"
        if renew or not path.exists() or path.stat().st_size != _SIZE:
            write_file(path, secrets.token_bytes(_SIZE), private=True)
        info = f"flead mask key 1 {path.stat().st_ctime_ns}".encode()
        return cls(X25519PrivateKey.from_private_bytes(HKDF(SHA256(), _SIZE, None, info).derive(path.read_bytes())))
