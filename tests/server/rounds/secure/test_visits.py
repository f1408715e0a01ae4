"""What a secure round costs its annotators, over real connections."""

import time

import numpy as np
import pytest

from flead_client.events import Need
from flead_common.protocol.messages import reply_with
from flead_common.secure.masking import RESOLUTION, SEALED_SIZE
from flead_common.secure.messages import read_upload, upload_content
from flead_common.study.addresses import Address
from flead_server.monitoring import wording
from tests.support.processes import free_port, wait_until

FOUR = ("ana", "bo", "cy", "di")
TWELVE = [f"a{number:02d}" for number in range(12)]


def told(study):
    """What 'flead status' tells the operator."""
    status = study.status()
    return " ".join([wording.headline(status, time.time()), *wording.advice(status, time.time())])


def await_told(study, words):
    wait_until(lambda: words in told(study), lambda: told(study))


def test_with_a_helper_nobody_comes_twice_for_one_who_is_absent_late_short_of_labels_or_revoked(served):
    study = served(*FOUR, "absent", "late", "short", "revoked", helper="stays", rounds=2)
    study.visit("revoked", step=100)
    assert study.visit("short", examples=0)[0].last.need == Need.LABELS
    study.operator.revoke("revoked")
    study.visit(*FOUR)
    assert study.operator.close().left_out == ["absent", "late", "short"]
    assert study.wait_for_round(1).record.members == FOUR
    study.visit("late", *FOUR)
    study.operator.close()
    last = study.wait_for_round(2)
    assert last.record.members == (*FOUR, "late") and last.weights["bias"].tolist() == [2, 2, 2]
    connections = [entry["annotator"] for entry in study.audit("connected")]
    assert [connections.count(name) for name in FOUR] == [2] * 4
    assert [each.name for each in study.status().annotators if not each.in_model] == ["absent", "short"]


@pytest.mark.slow
@pytest.mark.parametrize("by_close", [False, True])
def test_with_no_helper_twelve_of_whom_two_never_come_need_at_most_fourteen_visits(served, by_close):
    study, willing = served(*TWELVE, helper=False, deadline=None if by_close else "1s", quorum=10), TWELVE[:10]
    needs = {name: study.visit(name)[0].last.need for name in willing}
    assert [name for name in willing if needs[name] == Need.RETURN] == ["a00", "a01"]
    study.visit("a00")
    if by_close:
        assert study.operator.close().left_out == TWELVE[10:]
    while 1 not in study.store.rounds():
        if awaited := [each.name for each in study.status().holders if each.is_awaited]:
            study.visit(awaited[0])
        assert len(study.visits) <= 14
        time.sleep(0.05)
    assert study.store.record(1).members == tuple(willing)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["helper", "annotator", "key"])
def test_a_vanished_holder_is_replaced_and_everyone_is_told_what_to_do(served, loss):
    study = served(*FOUR, helper=loss != "annotator", deadline="1h")
    study.visit(*(("ana", "bo", "ana", "cy") if loss == "annotator" else ("hal", "ana", "bo", "cy")), "di")
    await_told(study, "Ask ana and bo to connect" if loss == "annotator" else "invite another helper")
    before, replaced_at = study.status().open_round, time.time()
    if loss == "helper":
        study.invite("ivy", helper=True).operator.revoke("hal")
        await_told(study, "Ask ivy to run 'flead helper'")
        study.visit("ivy")
    elif loss == "key":
        study.visit("hal", renew=True)
    else:
        study.operator.revoke("ana")
    others = FOUR[loss == "annotator" :]
    await_told(study, "must send once more")
    assert study.status().open_round.resenders == list(others)
    assert study.status().open_round.deadline_at == before.deadline_at
    for name in reversed(others):
        client, said = study.visit(name)
        assert len(client.trainings) == 1 and client.trainings[0], "an update for new holders has secret randomness"
        assert ("The key holders have changed" in said) == (loss != "key")
    study.visit({"helper": "ivy", "key": "hal", "annotator": "cy"}[loss])
    record = study.wait_for_round(1).record
    assert record.members == others
    assert record.time - record.seconds == pytest.approx(before.opened_at, abs=0.01) and before.opened_at < replaced_at


def test_a_deadline_does_not_run_before_anyone_has_labelled(served):
    study = served(*FOUR, helper="stays", deadline="1h")
    study.visit("ana", examples=0)
    assert study.status().open_round.deadline_at is None
    labelled_at = time.time()
    study.visit("bo")
    assert study.status().open_round.deadline_at >= labelled_at + 3600


def test_a_server_with_a_public_address_chooses_no_client_on_its_own_machine(served):
    here = f"127.0.0.1:{free_port()}"
    study = served(*FOUR, helper=False, address=f"flead.example:{here.partition(':')[2]}", bind=here)
    for name in ("ana", "bo"):
        assert "until its key holders have connected" in study.visit(name, address=Address.parse(here))[1]
    await_told(study, "machine is not chosen")
    assert study.status().holders == []


def test_the_secure_model_equals_the_plain_one_to_within_quantisation(served, summer):
    models = []
    for privacy in ("plain", "secure"):
        study = served(*FOUR, helper=privacy == "secure" and "stays", privacy=privacy, rounds=2, weighting="examples")
        for number, name in enumerate(FOUR):
            summer(study, name, step=1e-3 / (number + 1.3), examples=7 + 11 * number)
        models.append(study.wait_for_round(2).weights["dense"])
    assert np.abs(models[0]).min() > 1000 * RESOLUTION
    np.testing.assert_allclose(*models, rtol=0, atol=RESOLUTION)


def with_garbage_seeds(message, reply):
    parts = read_upload(reply).items()
    spoilt = {purpose: part._replace(sealed=[bytes(SEALED_SIZE)] * len(part.sealed)) for purpose, part in parts}
    return reply_with(upload_content(spoilt), message)


def test_a_garbage_seed_costs_only_its_sender(served):
    study = served(*FOUR, helper="stays")
    study.visit("ana", meddle=with_garbage_seeds, step=50)
    study.visit("bo", "cy", "di")
    last = study.wait_for_round(1)
    assert last.record.members == ("bo", "cy", "di") and last.weights["bias"].tolist() == [1, 1, 1]
    assert [each.name for each in study.status().annotators if not each.in_model] == ["ana"]


def test_one_who_missed_the_round_is_told_that_their_labels_are_not_in_the_model(served):
    study = served(*FOUR, helper="stays")
    study.visit("ana", "bo", "cy")
    study.operator.close()
    study.wait_for_round(1)
    _, said = study.visit("di")
    assert "not in the model" in said and "3 other annotators" in said
    assert "3 annotators, yours among them" in study.visit("ana")[1]


@pytest.mark.slow
def test_one_who_missed_round_one_and_sent_in_round_two_stays_when_another_withdraws(served):
    study = served(*FOUR, "ed", helper="stays", rounds=2)
    study.visit(*FOUR)
    study.operator.close()
    study.wait_for_round(1)
    study.visit("ed", *FOUR)
    study.wait_for_round(2)
    study.operator.withdraw("ana")
    await_told(study, "Round 1 is waiting")
    for number in (1, 2):
        assert study.visit("bo", "cy", "di")[0].trainings == [True]
        await_told(study, f"Round {number} is waiting for ed")
        study.visit("ed")
        assert study.wait_for_round(number).record.members == ("bo", "cy", "di", "ed")
