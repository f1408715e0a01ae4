"""The masks of SecAgg+, from ChaCha20. Flower's own generator folds a secret to 32 bits, which can all be tried."""

import logging
import math
from importlib import import_module

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from flead_common.errors import FleadError

_GENERATOR = "pseudo_rand_gen"
_ITS_USERS = (
    "flwr.client.mod.secure_aggregation.secaggplus_mod",
    "flwr.server.workflow.secure_aggregation.secaggplus_workflow",
)


def expand(secret: bytes, modulus: int, shapes: list[tuple[int, ...]]) -> list[NDArray[np.int64]]:
    """Uniform whole numbers below `modulus`. A secret makes one mask in its life, so the nonce can be fixed."""
    if modulus.bit_count() != 1 or modulus > 2**62:
        raise ValueError("only a power of two gives a uniform mask")
    # A pair's secret is 44 bytes of base64, so cutting it to a key's length would lose a quarter of it.
    key = HKDF(SHA256(), length=32, salt=None, info=b"flead mask 1").derive(secret)
    stream = Cipher(algorithms.ChaCha20(key, bytes(16)), mode=None).encryptor()
    words = (np.frombuffer(stream.update(bytes(8 * math.prod(shape))), "<i8").reshape(shape) for shape in shapes)
    return [each & np.int64(modulus - 1) for each in words]


def adapt_flower() -> None:
    """Flower has no setting for the generator, so it is replaced in the two modules that import it."""
    for name in _ITS_USERS:
        module = import_module(name)
        if not hasattr(module, _GENERATOR):
            raise FleadError("The installed Flower is not the release that FLEAD needs. Install FLEAD again.")
        setattr(module, _GENERATOR, expand)
    # It logs each stage to the terminal, in words that mean nothing to an annotator.
    logging.getLogger("flwr").setLevel(logging.CRITICAL)
