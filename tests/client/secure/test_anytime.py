"""What a client refuses, and what it never sends twice."""

from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from flead_common.protocol.messages import Answer, Instruction, Summing
from flead_common.protocol.words import Outcome
from flead_common.secure.uploads import Listing, SeedRequest, Seeds, Segment, Upload, masked_words
from flead_common.study.kit import Kit
from flead_common.weights import Weights
from tests.support.summing import Bare

OTHERS = [X25519PrivateKey.generate().public_key().public_bytes_raw() for _ in range(3)]


class Asker:
    def __init__(self, study):
        self._kit, self._root, start = Kit.read(study.kit("ana")), study.path / "state", study.store.open(0)
        self.asked = Instruction(1, start.hash, self._kit.terms.fingerprint, study.settings, start.weights)
        self.restart()

    def restart(self, **behaviour):
        self.ana = Bare(self._kit, self._root, **behaviour)

    def upload(self, sum_id="a", asked=None, **listed):
        summing = Summing("work", sum_id, False, "equal")
        (message,) = replace(asked or self.asked, secure=summing).messages([2])
        listing = Listing([2, 3, 4], [self.ana.key.public, *OTHERS[:2]], [], True)
        message.content[Listing.NAME] = replace(listing, **listed).record()
        return self.ana(message)

    def seeds(self, sum_id, upload):
        return self.ana(SeedRequest(sum_id, Upload.read(upload).commitments, list(map(str, Segment))).message(2, "g"))


@pytest.fixture
def asker(scripted_study):
    return Asker(scripted_study("ana", privacy="secure"))


def outcome(reply):
    return Answer.read(reply).outcome


def words(reply):
    return np.frombuffer(bytes(masked_words(reply)[:]), np.uint64)


@pytest.mark.parametrize(
    ("nodes", "others", "why"),
    [
        ([2], [], "fewer than 3"),
        ([2, 3], OTHERS[:1], "fewer than 3"),
        ([2, 3, 3], OTHERS[:2], "names one twice"),
        ([2, 3, 4], [OTHERS[0]] * 2, "names one twice"),
        ([5, 3, 4], OTHERS[:2], "malformed"),
        ([2, 3, 4], [OTHERS[0], bytes(32)], "a key that masks nothing"),
    ],
)
def test_a_list_that_would_hide_too_little_is_refused_before_any_training(asker, nodes, others, why):
    assert outcome(asker.upload(nodes=nodes, keys=[asker.ana.key.public, *others])) == Outcome.OUTSIDE_TERMS
    assert why in asker.ana.annotator.problem
    assert asker.ana.trainings == []


def test_a_request_in_clear_or_for_secagg_or_for_votes_outside_the_kit_is_refused(asker):
    together = replace(asker.asked, secure=Summing("work", "a", False, "equal"))
    replies = [asker.ana(asked.messages([2])[0]) for asked in (asker.asked, together)]
    replies.append(asker.upload(ballot="b", ballot_length=4))
    assert list(map(outcome, replies)) == [Outcome.OUTSIDE_TERMS] * 3


def test_a_list_with_another_key_in_its_own_place_is_declined(asker):
    assert outcome(asker.upload(keys=OTHERS)) == Outcome.DECLINED


def test_a_sum_gets_the_same_bytes_again_or_nothing(asker):
    first = asker.upload()
    asker.restart(step=2.0)
    assert (words(asker.upload()) == words(first)).all()
    asker.ana.state.clear_work()
    asker.restart(step=2.0)
    assert outcome(asker.upload()) == Outcome.DECLINED


def test_a_new_sum_has_new_masks_and_erases_the_seeds_of_the_old(asker):
    old, new = asker.upload("a"), asker.upload("b", abandoned=["a"])
    assert (words(old) != words(new)).all()
    assert asker.ana.trainings == [False]
    asker.restart()
    assert outcome(asker.seeds("a", old)) == outcome(asker.upload("a")) == Outcome.DECLINED
    assert outcome(asker.seeds("b", old)) == Outcome.DECLINED
    assert all(Seeds.read(asker.seeds("b", new)).seeds)


def test_after_a_sum_that_may_be_open_it_trains_afresh_and_keeps_its_scores(asker):
    asker.seeds("a", first := asker.upload("a"))
    assert (Upload.read(first).filled, Upload.read(asker.upload("b")).filled) == (["update", "scores"], ["update"])
    assert asker.ana.trainings == [False, True]


def test_the_same_model_under_another_name_and_round_is_known(asker):
    asker.seeds("a", asker.upload("a"))
    renamed = replace(asker.asked, round=2, checkpoint="f" * 64)
    assert Upload.read(asker.upload("b", renamed)).filled == ["update"]
    moved = Weights.of({name: values + np.float32(1) for name, values in renamed.weights.items()})
    assert Upload.read(asker.upload("c", replace(renamed, round=3, weights=moved))).filled == ["update", "scores"]
