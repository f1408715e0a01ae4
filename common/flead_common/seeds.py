"""Choices that every machine makes alike, by hashing what they may depend on."""

import hashlib
import json

from flead_common.items.annotations import Texts, group_key


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """A whole number below 2**60."""
    return int(digest(*parts)[:15], 16)


def is_held_out(texts: Texts, seed: int, share: float) -> bool:
    """All annotators hold out the same items, and new labels move none."""
    return derive_seed("holdout", seed, group_key(texts).hex()) < share * 2**60
