"""A real server under `privacy: secure`, with annotators who drop out, misbehave or withdraw."""

import shutil
import threading

import numpy as np
import pytest
from flwr.common.secure_aggregation.secaggplus_constants import Key, Stage

from flead_common.protocol.messages import STEP
from flead_common.scoring.sums import Sums
from flead_common.secure.steps import Part
from tests.support.processes import PATIENCE, wait_until
from tests.support.summing import Vanishes

STEPS = {"ana": 1.0, "ben": 2.0, "cy": 6.0, "dee": 11.0, "eve": 20.0, "fay": 32.0, "gus": 47.0}


def at(stage, act, part=Part.UPDATE):
    return lambda step, reply: (act(reply) or reply) if (step.part, step.stage) == (part, stage) else reply


def vanish(_):
    raise Vanishes


def value(checkpoint):
    (only,) = {float(each) for tensor in checkpoint.weights.values() for each in tensor.ravel()}
    return only


def test_examples_weigh_the_mean_and_only_totals_reach_the_server(secure_study, summer, flead):
    study = secure_study("ana", "ben", "cy", "dee", weighting="examples", rounds=2, secure_wait="60s", final_wait="60s")
    counts = {"ana": 1, "ben": 9_999_999, "cy": 37, "dee": 2}
    sums = {"ana": Sums(3, 1, 0.125), "ben": Sums(9_000_000, 5, 2e8), "cy": Sums(7, 7, 1.5), "dee": Sums()}
    server = study.server()
    clients = [summer(study, name, step=STEPS[name], examples=counts[name], sums=sums[name]) for name in counts]
    server.finish()

    expected = np.average([STEPS[name] for name in counts], weights=list(counts.values()))
    assert value(study.store.open(1)) == np.float32(expected)
    curve = study.store.open(2).record.curve
    assert [(point.round, point.sums, point.annotators) for point in curve] == [
        (number, Sums(9_000_010, 13, 2e8 + 1.625, (2e8 + 1.625,) * 3), 3) for number in range(3)
    ], server.output
    assert all("The study is over" in client.finish() for client in clients)
    assert "a sum over 4 annotators holds your update" in clients[0].finish()
    assert not list(study.folder.spool.iterdir())


def test_a_round_survives_a_dropout_at_each_stage(secure_study, summer):
    study = secure_study(*STEPS, secure_threshold=3)
    server, leaving = study.server(), dict(zip(("dee", "eve", "fay", "gus"), Stage.all(), strict=True))
    for name, step in STEPS.items():
        summer(study, name, at(leaving.get(name), vanish), step=step)
    assert "starts again" not in server.finish()
    # gus left after his masked update had come, so the others unmask it for him.
    assert study.store.open(1).record.members == ("ana", "ben", "cy", "gus")
    assert value(study.store.open(1)) == (1 + 2 + 6 + 47) / 4
    assert 0 not in [point.round for point in study.store.open(1).record.curve], "it held the scores of those who left"


@pytest.mark.parametrize(
    ("stage", "trainings"), [(Stage.SHARE_KEYS, [False]), (Stage.COLLECT_MASKED_VECTORS, [False, True])]
)
def test_below_the_threshold_a_round_starts_again_and_no_masked_update_is_used_twice(
    secure_study, summer, stage, trainings
):
    study = secure_study("ana", "ben", "cy")
    server, ana, _ = study.server(), summer(study, "ana", step=1), summer(study, "ben", step=2)
    summer(study, "cy", at(stage, vanish), step=100).finish()
    server.wait_for("Round 1 starts again, because only 2 annotators stayed, and its sum needs 3")
    assert study.store.rounds() == [0]

    shutil.rmtree(next(study.path.glob("state/cy-*")))
    cy = summer(study, "cy", step=6)
    server.finish()
    assert value(study.store.open(1)) == 3
    assert ana.trainings == trainings
    assert cy.trainings == trainings[-1:], "the server's own record covers a lost state folder"
    assert [point.round for point in study.store.open(1).record.curve] == [0, 1]


def test_a_server_killed_while_unmasking_sums_new_updates_and_not_the_scores_again(secure_study, summer):
    study = secure_study("ana", "ben", "cy")
    server, killed = study.server(), threading.Event()

    def kill(_):
        if not killed.is_set():
            server.kill()
            study.folder.sum_log.unlink()
            killed.set()

    clients = [summer(study, "ana", at(Stage.UNMASK, kill)), summer(study, "ben"), summer(study, "cy")]
    assert killed.wait(PATIENCE)
    study.server().finish()
    assert [client.trainings for client in clients] == [[False, True]] * 3, "their own records are enough"
    assert [point.round for point in study.store.open(1).record.curve] == [1]


def test_restarts_before_the_sum_repeat_no_training_and_status_says_who_is_missing(secure_study, summer, flead):
    study = secure_study("ana", "ben", "cy")
    server, ana = study.server(), summer(study, "ana", step=1)
    server.wait_for("ana is ready")
    ana.close()
    server.kill()
    server = study.server()
    summer(study, "ben", step=2), summer(study, "cy", step=6)
    wait_until(lambda: "Waiting for ana (ready but offline)" in flead("status", study.folder.path))

    again = summer(study, "ana", step=100, once=True)
    assert "a sum over 3 annotators holds your update" in again.finish()
    assert (value(study.wait_for_round(1)), again.trainings) == (3, [])


def test_a_client_screens_its_own_update_and_bad_steps_are_dropouts(secure_study, summer):
    study = secure_study(*STEPS, max_update_norm=1e6, weighting="examples", secure_threshold=3)

    def spoil(reply):
        reply.content.config_records[STEP][Key.PUBLIC_KEY_1] = b"no key"

    server = study.server()
    good = [summer(study, name, step=STEPS[name]) for name in ("ana", "ben", "cy")]
    summer(study, "dee", at(Stage.SETUP, spoil))
    bad = [summer(study, "eve", step=np.nan), summer(study, "fay", step=1e7)]
    bad.append(summer(study, "gus", step=1e4, examples=10**6))
    server.finish()
    assert (study.store.open(1).record.members, value(study.store.open(1))) == (("ana", "ben", "cy"), 3)
    reasons = {entry["annotator"]: entry["reason"] for entry in study.audit("rejected")}
    assert reasons == {"dee": "malformed", "eve": "not_finite", "fay": "norm_exceeded", "gus": "out_of_range"}
    assert all("your update stays on this computer" in client.finish() for client in bad)
    assert all("dropped out" not in client.finish() for client in good)


def test_a_sum_that_a_client_has_garbled_is_never_committed(secure_study, summer):
    study, once = secure_study("ana", "ben", "cy"), iter([True])

    def garble(reply):
        if next(once, False):
            array = reply.content.array_records["masked"]["values"]
            array.source = array.source[::-1]

    server = study.server()
    summer(study, "ana", at(Stage.COLLECT_MASKED_VECTORS, garble), step=1)
    summer(study, "ben", step=2), summer(study, "cy", step=6)
    assert "its sum is impossible" in server.finish()
    assert value(study.store.open(1)) == 3


def test_after_a_withdrawal_the_others_train_afresh_and_below_three_the_study_waits(secure_study, summer, flead):
    study = secure_study("ana", "ben", "cy", "dee", rounds=2)
    server = study.server("--stay")
    for client in [summer(study, name, step=STEPS[name]) for name in ("ana", "ben", "cy", "dee")]:
        client.finish()
    assert value(study.store.open(2)) == 10

    flead("withdraw", study.folder.path, "dee", "--yes")
    clients = [summer(study, name, step=STEPS[name]) for name in ("ana", "ben", "cy")]
    assert all("The study is over" in client.finish() for client in clients)
    assert (value(study.store.open(2)), [client.trainings for client in clients]) == (6, [[True, True]] * 3)
    assert [point.round for point in study.store.open(2).record.curve] == [1, 2], "round 0 has been scored with dee"

    assert "so the study will wait" in " ".join(flead("withdraw", study.folder.path, "cy", "--yes").split())
    server.wait_for("Round 1 opens once 3 annotators are invited")
    assert "A secure round needs 3 annotators, and the study has 2" in flead("status", study.folder.path)


def test_a_withdrawal_takes_out_a_last_score_that_later_rounds_carry(secure_study, summer, flead):
    study = secure_study("ana", "ben", "cy", "eve", secure_wait="60s", final_wait="60s")
    for rounds in (1, 2):
        study.set(rounds=rounds)
        server = study.server()
        clients = [summer(study, "eve", examples=0), *(summer(study, name) for name in ("ana", "ben", "cy"))]
        server.finish()
        assert all("The study is over" in client.finish() for client in clients)
    before = study.store.record(2)
    assert "eve" not in before.first_rounds
    assert [(point.round, point.annotators) for point in before.curve] == [(0, 3), (1, 4), (2, 4)]

    flead("withdraw", study.folder.path, "eve", "--yes")
    assert study.store.record(2).hashes == before.hashes
    assert [[point.round for point in study.store.record(number).curve] for number in (1, 2)] == [[0], [0]]
