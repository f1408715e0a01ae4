"""Double masking (Bonawitz et al. 2017, section 4), with keys that are registered once (Ma et al. 2023).

Member u sends, modulo 2**64,

    y_u = x_u + G(b_u) + sum(G(s_uv) for v > u) - sum(G(s_uv) for v < u)

G is ChaCha20, b_u is a seed of u's own, and s_uv is HKDF of the X25519 secret of u and v, bound to one sum. The pairs'
masks cancel in the total of all members. docs/secure-aggregation.md has the argument.
"""

import hashlib
from collections.abc import Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from flead_common.secure.fixed_point import RESOLUTION, OutOfRange, Reals

Words = NDArray[np.uint64]
WORD = np.dtype("<u8")
SEED_SIZE = 32
_WORDS_IN_A_BLOCK = 8
_ZEROS = memoryview(bytes(2**18))
"""A mask is made this many bytes at a time, which stay in the processor's cache."""


def to_words(values: Reals, members: int) -> Words:
    """Nothing is clipped: a value is refused if the total of so many like it could wrap around."""
    if not np.abs(values).max(initial=0) < 2**62 * RESOLUTION / members:
        raise OutOfRange
    return np.rint(values / RESOLUTION).astype("<i8").view(WORD)


def from_words(total: Words) -> Reals:
    return total.view("<i8").astype(np.float64) * RESOLUTION


def apply_mask(words: Words, seed: bytes, operation: np.ufunc, start: int = 0) -> None:
    """Add or subtract G(seed) in place, from its word `start` on. A seed makes one mask, so the nonce is fixed."""
    block, skipped = divmod(start, _WORDS_IN_A_BLOCK)
    stream = Cipher(algorithms.ChaCha20(seed, block.to_bytes(16, "little")), mode=None).encryptor()
    stream.update(_ZEROS[: skipped * WORD.itemsize])
    for first in range(0, len(words), step := len(_ZEROS) // WORD.itemsize):
        part = words[first : first + step]
        operation(part, np.frombuffer(stream.update(_ZEROS[: part.nbytes]), WORD), out=part)


def add_pair_masks(words: Words, node: int, private: X25519PrivateKey, keys: Mapping[int, bytes], context: str) -> None:
    """`context` names the sum and its list. Raises ValueError for a key that would give no secret."""
    for other, key in keys.items():
        if other != node:
            shared = private.exchange(X25519PublicKey.from_public_bytes(key))
            info = f"flead pair mask 1 {context} {min(node, other)} {max(node, other)}".encode()
            seed = HKDF(SHA256(), SEED_SIZE, salt=None, info=info).derive(shared)
            apply_mask(words, seed, np.add if node < other else np.subtract)


def commitment(seed: bytes) -> bytes:
    return hashlib.sha256(b"flead own mask 1" + seed).digest()


def is_usable(key: bytes) -> bool:
    try:
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(key))
    except ValueError:
        return False
    return True
