"""Masks that only key holders can take off a sum, in the shape of the IETF's DAP (draft-ietf-ppm-dap).

An annotator draws a seed s_h for each holder h, seals it to h, and sends, modulo 2**64,

    y = x + sum(G(s_h) for each holder h)

G is the key stream of AES-256-CTR. A holder answers for a list of uploads with sum(G(s_h)) - noise, so the uploads'
total less the holders' answers is sum(x) + noise.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from flead_common.averaging.mean import Block
from flead_common.study.settings import MOST_IN_A_SUM
from flead_common.weights import FLOAT32, BlockRange, Weights, spans

Reals = NDArray[np.float64]
Words = NDArray[np.uint64]
WORD = np.dtype("<u8")
RESOLUTION = 2.0**-28
"""The fixed-point step: values are encoded as integer multiples of it, in 64-bit words."""
SEED_SIZE = 32
SEALED_SIZE = 32 + SEED_SIZE + 16
"""HPKE's encapsulated key, the seed and its tag."""
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)
_ZEROS = memoryview(bytes(2**17))
"""A mask is made this many bytes at a time, which stay in the processor's cache."""


class OutOfRange(ValueError):
    """A value is not finite, or is so large that a sum of such values could wrap around."""


@dataclass(frozen=True)
class Slot:
    """What an upload is for, such as one round's update. A holder opens each person's slot in one sum at most."""

    name: str
    length: int
    noise: tuple[tuple[int, int], ...] = ()
    """Consecutive runs of values, from index 0, as (count, standard deviation in words that each holder adds)."""

    def context(self, study: str, sender: str, parts: range = range(1), *, is_link: bool = False) -> bytes:
        """HPKE's `info`. A seed opens only for the study, sender, slot and noise that its sender meant.

        In one visit a sender may fill a slot several times, with other `parts` of their answers. Only a
        seed that was sealed with `is_link` opens for a range check, so a client's upload is never given one.
        """
        slot = [self.name, self.length, self.noise]
        return json.dumps(
            ["flead link seed 1" if is_link else "flead seed 1", study, sender, parts.start, parts.stop, *slot]
        ).encode()


def to_words(values: Reals) -> Words:
    """Encode values in fixed point. Nothing is clipped: a value that is out of range raises `OutOfRange`."""
    if not np.abs(values).max(initial=0) < 2**62 * RESOLUTION / MOST_IN_A_SUM:
        raise OutOfRange
    return np.rint(values / RESOLUTION).astype("<i8").view(WORD)


def from_words(total: Words) -> Reals:
    """Decode a total of values that `to_words` has encoded."""
    return total.view("<i8").astype(np.float64) * RESOLUTION


def add_mask(words: Words, seed: bytes) -> None:
    """Add G(seed) in place. A seed masks one vector, so the counter can start at 0."""
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    for first in range(0, len(words), step := len(_ZEROS) // WORD.itemsize):
        part = words[first : first + step]
        part += np.frombuffer(stream.update(_ZEROS[: part.nbytes]), WORD)


def seal(seed: bytes, key: str, context: bytes) -> bytes:
    """Encrypt a seed with HPKE to `key`, a holder's public key in hexadecimal."""
    return _SUITE.encrypt(seed, X25519PublicKey.from_public_bytes(bytes.fromhex(key)), info=context)


def unseal(sealed: str, key: X25519PrivateKey, context: bytes) -> bytes | None:
    """None unless `sealed` is, in hexadecimal, a seed that was sealed to this key, for this context."""
    try:
        seed = _SUITE.decrypt(bytes.fromhex(sealed), key, info=context)
    except (InvalidTag, ValueError):
        return None
    return seed if len(seed) == SEED_SIZE else None


def upload_id(sealed: Sequence[bytes]) -> str:
    """The hash of an upload's sealed seeds. They determine its masks, so the masked values need no hashing."""
    return hashlib.sha256(b"".join(sealed)).hexdigest()[:32]


def is_public_key(key: str) -> bool:
    """Whether `key` is a usable X25519 public key. A point of small order would give every sender the same secret."""
    try:
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(key)))
    except ValueError:
        return False
    return bytes.fromhex(key).hex() == key


def update_length(shared: Weights) -> int:
    """How many values `update_summand` gives for this model."""
    return 1 + shared.size // FLOAT32.itemsize


def update_summand(update: Weights, shared: Weights, weight: int) -> Reals:
    """weight * [1, local weights - global weights]. Summed over clients, the first entry is the total weight."""
    steps = (np.subtract(update.block(span), shared.block(span), dtype=np.float64) for span in spans(shared.layout))
    summand: Reals = np.concatenate([np.ones(1), *steps]) * weight
    return summand


def mean_of(total: Callable[[int, int], Reals], shared: Weights) -> Callable[[BlockRange], Block]:
    """shared + sum(weight * (update - shared)) / sum(weight), which is the mean of the updates.

    `total` gives the sum's values from one place up to another.
    """
    names = sorted(shared.layout)
    sizes = (len(shared.sources[name]) // FLOAT32.itemsize for name in names)
    starts = dict(zip(names, accumulate(sizes, initial=1), strict=False))
    (total_weight,) = total(0, 1)

    def block(span: BlockRange) -> Block:
        step: Block = total(starts[span.name] + span.start, starts[span.name] + span.stop) / total_weight
        return shared.block(span) + step

    return block
