import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from flead_common.secure.fixed_point import RESOLUTION, OutOfRange
from flead_common.secure.pairwise import WORD, add_pair_masks, apply_mask, from_words, is_usable, to_words


def masked(values, privates, context="a sum"):
    keys = {node: private.public_key().public_bytes_raw() for node, private in privates.items()}
    vectors = [to_words(each, len(keys)) for each in values]
    for words, (node, private) in zip(vectors, privates.items(), strict=True):
        add_pair_masks(words, node, private, keys, context)
    return np.array(vectors)


def new_keys(rng, count):
    return {int(node): X25519PrivateKey.from_private_bytes(rng.bytes(32)) for node in rng.permutation(99)[:count]}


@pytest.mark.parametrize("seed", range(5))
def test_the_masks_cancel_in_the_whole_sum_and_in_no_part_of_it(seed):
    rng, count = np.random.default_rng(seed), 3 + 2 * seed
    values = rng.normal(size=(count, 40_000)) * 10 ** rng.uniform(-9, 7, 40_000)
    vectors = masked(values, new_keys(rng, count))
    assert from_words(vectors.sum(axis=0)) == pytest.approx(values.sum(axis=0), abs=count * RESOLUTION, rel=1e-12)
    for size in range(1, count):
        assert np.unpackbits(vectors[:size].sum(axis=0).view(np.uint8)).mean() == pytest.approx(0.5, abs=0.002)


def test_the_same_keys_give_another_sum_other_masks():
    keys, zeros = new_keys(np.random.default_rng(0), 3), np.zeros((3, 100))
    assert (masked(zeros, keys, "one") != masked(zeros, keys, "other")).all()


def test_a_mask_is_the_key_stream_of_rfc_8439():
    apply_mask(words := np.zeros(2, WORD), bytes(32), np.add)
    assert words.tobytes().hex() == "76b8e0ada0f13d90405d6ae55386bd28"


@pytest.mark.parametrize("start", [1, 8, 13, 32_769])
def test_a_mask_can_be_taken_up_at_any_word(start):
    apply_mask(whole := np.zeros(70_000, WORD), b"s" * 32, np.add)
    apply_mask(whole[start:], b"s" * 32, np.subtract, start)
    assert (whole[:start].all(), whole[start:].any()) == (True, False)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 2e7])
def test_a_value_whose_total_could_wrap_around_is_refused(bad):
    assert from_words(to_words(np.array([-1e7]), 1000) * np.uint64(1000)) == [-1e10]
    with pytest.raises(OutOfRange):
        to_words(np.array([bad]), 1000)


def test_a_key_of_low_order_is_of_no_use():
    assert [is_usable(key) for key in (bytes(32), b"short", bytes([9]) + bytes(31))] == [False, False, True]
