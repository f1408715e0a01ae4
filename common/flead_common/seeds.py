"""Choices that every machine makes alike, by hashing what they may depend on."""

import hashlib
import json

from flead_common.items.annotations import Texts, group_key


def digest(*parts: object) -> str:
    """The SHA-256 of `parts` as JSON, in hexadecimal."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """A whole number below 2**60 that depends only on `parts`."""
    return int(digest(*parts)[:15], 16)


def is_held_out(texts: Texts, seed: int, share: float) -> bool:
    """Whether an item is in the held-out `share`. That is the same for all annotators, whatever they have labelled."""
    return derive_seed("holdout", seed, group_key(texts).hex()) < share * 2**60
