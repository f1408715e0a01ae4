from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from flead_common.secure.masking import (
    RESOLUTION,
    SEALED_SIZE,
    WORD,
    OutOfRange,
    Slot,
    add_mask,
    from_words,
    is_public_key,
    seal,
    to_words,
    unseal,
)
from flead_common.study.settings import MOST_IN_A_SUM

KEY = X25519PrivateKey.from_private_bytes(bytes(range(32)))
PUBLIC = KEY.public_key().public_bytes_raw().hex()
SEED, SLOT = b"s" * 32, Slot("scores-1", 6, ((1, 0), (5, 3)))
CONTEXT = SLOT.context("study", "ana")


def mask(seed, length):
    add_mask(words := np.zeros(length, WORD), seed)
    return words


def test_a_mask_is_the_key_stream_of_aes_256():
    # AES-256 of a block of zeros, and of the block that counts 1, under a key of zeros.
    assert mask(bytes(32), 4).tobytes().hex() == "dc95c078a2408989ad48a21492842087530f8afbc74536b9a963b4f1c4cb738b"


def test_a_long_mask_never_repeats_and_has_even_bits():
    words = mask(SEED, 40_001)
    assert len(set(words.tolist())) == len(words) and np.array_equal(words[:5], mask(SEED, 5))
    assert np.abs(np.unpackbits(words.view(np.uint8)).reshape(-1, 64).mean(axis=0) - 0.5).max() < 0.01


def test_masked_values_add_up_to_their_sum_once_the_masks_are_taken_off():
    values, seeds = np.random.default_rng(0).normal(0, 100, (5, 300)), [bytes([each]) * 32 for each in range(5)]
    uploads = [to_words(own) for own in values]
    for upload, seed in zip(uploads, seeds, strict=True):
        add_mask(upload, seed)
    assert np.median(np.abs(from_words(sum(uploads)))) > 1e9
    total = from_words(sum(uploads) - sum(mask(seed, 300) for seed in seeds))
    np.testing.assert_allclose(total, values.sum(axis=0), rtol=0, atol=5 * RESOLUTION / 2)


def test_the_largest_sum_of_the_largest_values_does_not_wrap_around():
    values = np.array([1.7e6, -1.7e6])
    assert from_words(to_words(values) * np.uint64(MOST_IN_A_SUM)).tolist() == (values * MOST_IN_A_SUM).tolist()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1.8e6, -1.8e6])
def test_a_value_out_of_range_is_refused_and_not_clipped(value):
    with pytest.raises(OutOfRange):
        to_words(np.array([0.0, value]))


def test_a_seed_opens_with_its_holders_key_alone():
    sealed = seal(SEED, PUBLIC, CONTEXT)
    assert len(sealed) == SEALED_SIZE and SEED not in sealed
    assert unseal(sealed.hex(), KEY, CONTEXT) == SEED
    assert unseal(sealed.hex(), X25519PrivateKey.generate(), CONTEXT) is None


@pytest.mark.parametrize(
    "other",
    [
        SLOT.context("another", "ana"),
        SLOT.context("study", "bo"),
        SLOT.context("studya", "na"),
        replace(SLOT, name="scores-2").context("study", "ana"),
        replace(SLOT, length=7).context("study", "ana"),
        replace(SLOT, noise=()).context("study", "ana"),
        replace(SLOT, noise=((1, 0), (5, 2))).context("study", "ana"),
        replace(SLOT, noise=((2, 0), (4, 3))).context("study", "ana"),
    ],
)
def test_a_seal_is_bound_to_study_sender_slot_length_and_noise(other):
    assert unseal(seal(SEED, PUBLIC, CONTEXT).hex(), KEY, other) is None


@pytest.mark.parametrize("sealed", ["", "zz", "00" * SEALED_SIZE, "ab" * SEALED_SIZE, "ab" * 5])
def test_garbage_is_no_seed(sealed):
    assert unseal(sealed, KEY, CONTEXT) is None


def test_a_seed_of_another_size_is_none():
    assert unseal(seal(SEED[:16], PUBLIC, CONTEXT).hex(), KEY, CONTEXT) is None


def test_a_public_key_has_one_spelling_and_is_no_point_of_small_order():
    assert is_public_key(PUBLIC)
    assert not any(
        map(is_public_key, ["", "zz", PUBLIC[2:], PUBLIC.upper(), f" {PUBLIC}", "00" * 32, "01" + "00" * 31])
    )
