"""Who gets in, and what one client can make the server hold."""

import dataclasses
import math

import numpy as np
import pytest

from flead_common.protocol.codes import Outcome, Refusal, Refused
from flead_common.protocol.envelope import Envelope
from flead_common.protocol.frames import Fetch, Piece
from flead_common.protocol.messages import Answer
from flead_common.scoring.sums import Sums
from flead_common.study.kit import Kit
from flead_common.weights import Weights
from flead_server.membership.administration import revoke
from flead_server.membership.authority import Authority, pem
from flead_server.transport.admission import BURST, MOST_CONNECTIONS
from tests.support.processes import wait_until
from tests.support.scripted import moved


def update(sums=None, examples=5, **changes):
    tensors = {"bias": np.zeros(3, np.float32), "dense": np.zeros((2, 4), np.float32), **changes}
    weights = Weights.of({name: np.array(value, np.float32) for name, value in tensors.items() if value is not None})
    return Answer(Outcome.UPDATE, sums or Sums(), examples, weights)


BAD_UPDATES = [
    (update(bias=None), Outcome.WRONG_NAMES),
    (update(extra=[1.0]), Outcome.WRONG_NAMES),
    (Answer(Outcome.SCORES), Outcome.WRONG_NAMES),
    (update(bias=[1.0]), Outcome.WRONG_SHAPE),
    (update(dense=np.zeros((4, 2))), Outcome.WRONG_SHAPE),
    (update(bias=[0, math.nan, 0]), Outcome.NOT_FINITE),
    (update(bias=[0, -math.inf, 0]), Outcome.NOT_FINITE),
    (update(bias=[0, 3e38, 0]), Outcome.NOT_FINITE),
    (update(Sums(2, 1, math.nan)), Outcome.NOT_FINITE),
    (update(examples=0), Outcome.IMPOSSIBLE_COUNT),
    (update(examples=-3), Outcome.IMPOSSIBLE_COUNT),
    (update(examples=10**12), Outcome.IMPOSSIBLE_COUNT),
    (update(examples=2.5), Outcome.IMPOSSIBLE_COUNT),
    (update(Sums(2, 3, 1.0)), Outcome.IMPOSSIBLE_COUNT),
    (update(Sums(2, 1, 1e6)), Outcome.IMPOSSIBLE_COUNT),
    (update(bias=[6.0, 8.1, 0]), Outcome.NORM_EXCEEDED),
    (update(bias=np.zeros(200_000)), Outcome.TOO_LARGE),
]


def test_bad_updates_are_dropped_with_a_reason_and_the_round_goes_on(scripted_study):
    study = scripted_study("ana", "bo", "cy", max_update_norm=10)
    server, cy = study.server(), study.scripted("cy")
    message = cy.fetch(1)
    assert [cy.send(answer.reply_to(message)) for answer, _ in BAD_UPDATES] == [reason for _, reason in BAD_UPDATES]
    doubles = update().reply_to(message)
    doubles.content["weights"]["bias"].dtype = "float64"
    assert cy.send(doubles) == Outcome.WRONG_TYPE
    cy.link.send(Piece(message.metadata.message_id, 7, 0, b"rubbish"))
    assert cy.reply().outcome == Outcome.MALFORMED

    study.scripted("ana").send(update(bias=[6.0, 8.0, 0]).reply_to(study.scripted("ana").fetch(1)))
    study.scripted("bo").answer(1, step=0)
    assert study.wait_for_round(1).weights["bias"].tolist() == [3.0, 4.0, 0.0]
    assert f"update of cy: {Outcome.WRONG_SHAPE.meaning}" in server.output
    assert len(study.audit("rejected")) == len(BAD_UPDATES) + 2


def test_one_annotator_cannot_answer_for_another(scripted_study):
    study = scripted_study("ana", "bo")
    study.server()
    message = study.scripted("ana").fetch(1)
    assert study.scripted("bo").send(moved(message).reply_to(message)) == Outcome.LATE
    assert study.status().open_round.updates == 0


def test_revoking_ends_the_connection_and_drops_the_open_answer(scripted_study):
    study = scripted_study("ana", "bo", "cy")
    study.server()
    cy, stolen = study.scripted("cy"), Kit.read(study.kit("cy"))
    cy.answer(1, step=100)
    revoke(study.folder, "cy")
    assert cy.refusal() == Refusal.REVOKED
    study.invite("cy")
    assert study.scripted("cy", stolen).refusal() == Refusal.REVOKED
    for name in ("cy", "ana", "bo"):
        assert study.scripted(name).answer(1, step=1) == Outcome.UPDATE
    assert study.wait_for_round(1).weights["bias"].tolist() == [1.0] * 3
    assert [(entry["annotator"], entry["reason"]) for entry in study.audit("refused")] == [("cy", "revoked")]


def test_only_a_listed_certificate_with_the_studys_terms_gets_in(scripted_study):
    study, other = scripted_study("ana", "bo"), scripted_study("ana")
    study.server()
    kit, foreign = Kit.read(study.kit("ana")), Kit.read(other.kit("ana"))
    unlisted = Authority.of(study.folder.certs).issue("ana", kit.terms.study, days=1)

    def refusal(**changes):
        return study.scripted("ana", dataclasses.replace(kit, **changes)).refusal()

    assert refusal(certificate=pem(unlisted.chain), key=unlisted.key_pem) == Refusal.NOT_INVITED
    assert refusal(terms=foreign.terms) == Refusal.WRONG_STUDY
    assert refusal(terms=dataclasses.replace(kit.terms, labels=("a", "b"))) == Refusal.WRONG_TERMS
    assert study.scripted("ana", version=99).refusal() == Refusal.INCOMPATIBLE
    assert refusal(certificate=foreign.certificate, key=foreign.key) is None
    assert refusal(authority=foreign.authority) is None
    assert not study.audit("connected")


def test_there_is_no_way_in_without_a_client_certificate(scripted_study):
    import grpc
    from flwr.proto.transport_pb2_grpc import FlowerServiceStub

    study = scripted_study("ana", "bo")
    study.server()
    kit = Kit.read(study.kit("ana"))
    anonymous = grpc.secure_channel(str(kit.address), grpc.ssl_channel_credentials(kit.authority.encode()))
    for channel in (grpc.insecure_channel(str(kit.address)), anonymous):
        with channel, pytest.raises(grpc.RpcError) as error:
            list(FlowerServiceStub(channel).Join(iter([])))
        assert error.value.code() == grpc.StatusCode.UNAVAILABLE


@pytest.mark.slow
def test_one_kit_cannot_hold_many_connections_or_connect_without_end(scripted_study):
    study = scripted_study("ana", "bo")
    study.server()
    for _ in range(MOST_CONNECTIONS):
        study.scripted("ana").wait()
    refusals = [study.scripted("ana").refusal() for _ in range(2 * BURST)]
    assert refusals[0] == Refusal.TOO_MANY
    assert Refusal.TOO_OFTEN in refusals
    assert len(study.audit("refused")) < 5
    assert study.scripted("bo").answer(1) == Outcome.UPDATE


def test_one_kit_cannot_download_without_end(scripted_study):
    study = scripted_study("ana", "bo")
    study.server()
    ana = study.scripted("ana")
    key = ana.wait(lambda notice: notice.asked).asked
    with pytest.raises(Refused) as refused:
        for _ in range(2 * BURST):
            ana.link.send(Fetch(key))
            ana.reply()
    assert refused.value.refusal == Refusal.TOO_OFTEN


@pytest.mark.parametrize("second", [(5, b"gap"), (3, b"x" * 10_000), (3, b"x" * 2**21)], ids=["gap", "long", "huge"])
def test_an_upload_that_breaks_its_word_ends_the_connection_and_leaves_nothing(scripted_study, second):
    study = scripted_study("ana", "bo")
    study.server()
    ana = study.scripted("ana")
    message = ana.fetch(1)
    key, size = message.metadata.message_id, Envelope(update().reply_to(message)).size
    ana.link.send(Piece(key, size, 0, b"abc"))
    ana.link.send(Piece(key, size, *second))
    assert ana.refusal() in (Refusal.BAD_FRAME, None)
    wait_until(lambda: [path.name for path in study.folder.spool.iterdir()] == ["round.json"])
    assert study.scripted("ana").answer(1) == Outcome.UPDATE


@pytest.mark.slow
def test_an_annotator_with_no_labels_is_not_slowed_down_by_quick_rounds(scripted_study):
    study = scripted_study("ana", "bo", quorum=1, rounds=2 * BURST)
    study.server()
    ana, bo = study.scripted("ana"), study.scripted("bo")
    for number in range(1, 2 * BURST):
        ana.answer(number)
        assert bo.send(Answer(Outcome.NO_LABELS).reply_to(bo.fetch(number))) == Outcome.NO_LABELS
    message = bo.fetch(2 * BURST)
    with pytest.raises(Refused) as refused:
        for _ in range(2 * BURST):
            bo.send(Answer(Outcome.NO_LABELS).reply_to(message))
    assert refused.value.refusal == Refusal.TOO_OFTEN
