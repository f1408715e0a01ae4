from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from flead_client.secure.uploader import _VOTES_LOST, Uploader
from flead_common.errors import OutsideTerms, UserError
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer, Instruction, SecureConfig
from flead_common.secure.messages import read_upload
from flead_common.weights import Weights
from flead_server.storage.identity import settle_terms
from tests.support.study import Study
from tests.support.summing import steer

A, B, C, D = (X25519PrivateKey.generate().public_key().public_bytes_raw().hex() for _ in range(4))


@pytest.fixture(scope="module")
def study(tmp_path_factory, unloadable_model):
    made = Study(tmp_path_factory.mktemp("study"), unloadable_model)
    terms = replace(settle_terms(made.folder, made.settings), has_texts=True, open_sample=1)
    return SimpleNamespace(settings=made.settings, terms=terms)


@pytest.fixture
def ana(study, tmp_path):
    """Each `ask` starts her uploader anew from its folder."""
    ana = SimpleNamespace(name="ana", terms=study.terms, path=tmp_path, votes=[1, 2, 1, 1], holders=[], told=[])
    ana.trainings, ana.tally = steer(ana), lambda ballot: np.array(ana.votes)

    def ask(*keys, number=1, start=0.0, checkpoint="c" * 64, plain=False, **changes):
        names = tuple(f"holder {place}" for place in range(len(keys)))
        secure = replace(SecureConfig(names, keys, 0, "equal", None, "sample", 4, True), **changes)
        weights = Weights.of({"bias": np.full(3, start, np.float32)})
        asked = Instruction(number, checkpoint, "", study.settings, weights, secure=None if plain else secure)
        return Uploader(
            ana, ana, SimpleNamespace(state=ana, tell_holders=ana.holders.append, listen=ana.told.append)
        ).respond(asked.message(2))

    ana.ask = ask
    return ana


def sent(reply):
    return {purpose: (part.sealed, bytes(part.words)) for purpose, part in read_upload(reply).items()}


def test_an_upload_has_masked_parts_and_nothing_else(ana):
    reply = ana.ask(A, B)
    assert list(reply.content) == ["upload", "ballot"] and ana.holders == [("holder 0", "holder 1")]
    assert dict(reply.content["ballot"]) == {"id": "sample"}
    assert list(sent(reply)) == ["update", "scores", "ballot"]
    for sealed, words in sent(reply).values():
        assert len(sealed) == 2 and np.abs(np.frombuffer(words, "<i8")).min() > 2**36


@pytest.mark.parametrize(
    ("keys", "changes", "why"),
    [
        ((A,), {"plain": True}, "only a secure sum"),
        ((), {}, "key holders"),
        ((A, A), {}, "key holders"),
        ((A, B, C), {}, "key holders"),
        ((A, B), {"holders": ("one",)}, "key holders"),
        ((A, "00" * 32), {}, "hides nothing"),
        ((A, A.upper()), {}, "key holders"),
        ((A,), {"ballot_length": 5}, "more texts"),
    ],
)
def test_a_request_outside_the_terms_is_refused_before_any_training(ana, keys, changes, why):
    with pytest.raises(OutsideTerms, match=why):
        ana.ask(*keys, **changes)
    assert not ana.trainings


@pytest.mark.parametrize(
    ("step", "norm", "outcome"),
    [(np.nan, None, Outcome.NOT_FINITE), (1e7, None, Outcome.OUT_OF_RANGE), (1, 1.0, Outcome.NORM_EXCEEDED)],
)
def test_an_update_that_would_spoil_the_sum_stays_and_only_a_code_leaves(ana, step, norm, outcome):
    steer(ana, step)
    reply = ana.ask(A, max_update_norm=norm)
    assert not reply.has_content() and Answer.read(reply).outcome == outcome


@pytest.mark.parametrize(
    ("keys", "changes", "is_fresh"),
    [
        ((A,), {}, False),
        ((A,), {"number": 2, "start": 1.0}, False),
        ((B,), {}, True),
        ((A,), {"run": 1}, True),
        ((A,), {"number": 2}, True),
        ((A,), {"start": 1.0, "checkpoint": "d" * 64}, True),
    ],
)
def test_an_update_for_a_second_slot_has_secret_randomness_whatever_the_server_says(ana, keys, changes, is_fresh):
    ana.ask(A)
    ana.ask(*keys, **changes)
    assert ana.trainings == [False, is_fresh]


def test_the_same_votes_go_as_the_same_bytes_and_other_votes_under_new_seeds(ana):
    first, again = sent(ana.ask(A)), sent(ana.ask(A, run=1))
    assert (first["ballot"], first["scores"]) == (again["ballot"], again["scores"])
    ana.votes = [2, 1, 1, 1]
    assert sent(ana.ask(A))["ballot"][0] != first["ballot"][0]


def test_scores_and_votes_go_again_only_while_a_holder_of_every_earlier_sealing_remains(ana):
    parts = [len(sent(ana.ask(*keys))) for keys in [(A, B), (C, D), (A, C), (C, D), (B, D), (B, C)]]
    assert parts == [3, 1, 3, 1, 1, 3]


def test_scores_and_votes_are_not_sent_again_under_another_name(ana):
    ana.ask(A)
    assert list(sent(ana.ask(A, checkpoint="d" * 64, ballot="another"))) == ["update"]


def test_a_holders_new_key_and_votes_that_cannot_go_again_are_told(ana):
    ana.ask(A)
    ana.ask(A)
    assert not ana.told
    ana.ask(B)
    new_key, votes = (each.text for each in ana.told)
    assert "holder 0" in new_key and "new key" in new_key and votes == _VOTES_LOST


def test_a_damaged_record_stops_the_client(ana):
    (ana.path / "sent.json").write_text("{")
    with pytest.raises(UserError, match=r"sent\.json is damaged"):
        ana.ask(A)
