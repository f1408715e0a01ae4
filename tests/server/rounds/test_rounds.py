"""The round loop, with a real server and annotators that a test steers."""

import signal

import numpy as np
import pytest

from flead_common.protocol.codes import Outcome, State
from flead_common.protocol.messages import Answer
from flead_server.membership.administration import revoke, set_paused
from flead_server.membership.sampling import drawn
from tests.support.scripted import moved


def bias(checkpoint):
    return checkpoint.weights["bias"].tolist()


@pytest.mark.parametrize(("weighting", "expected"), [("equal", 3.0), ("examples", 4.0)])
def test_a_round_averages_the_updates(scripted_study, weighting, expected):
    study = scripted_study("ana", "bo", weighting=weighting)
    study.server()
    assert study.scripted("ana").answer(1, step=1, examples=10) == Outcome.UPDATE
    assert study.scripted("bo").answer(1, step=5, examples=30) == Outcome.UPDATE
    assert bias(study.wait_for_round(1)) == [expected] * 3


def test_a_study_ends_with_a_curve_and_an_audit_log(scripted_study):
    study = scripted_study("ana", "bo", rounds=2)
    server, annotators = study.server(), [study.scripted("ana"), study.scripted("bo")]
    for number, loss in [(1, 20.0), (2, 10.0), (3, 12.0)]:
        for annotator in annotators:
            annotator.answer(number, loss=loss)
    for annotator in annotators:
        annotator.wait(lambda notice: notice.state == State.FINISHED)
        annotator.close()
    server.finish()
    status = study.status()
    assert (status.state, status.round, status.best_round) == (State.FINISHED, 2, 1)
    assert [(point.round, point.cross_entropy) for point in status.curve] == [(0, 1.0), (1, 0.5), (2, 0.6)]
    closed = study.audit("round_closed")
    assert [entry["checkpoint"] for entry in closed] == [study.store.open(number).hash for number in range(3)]
    assert closed[1]["members"] == ["ana", "bo"]
    assert {entry["annotator"] for entry in study.audit("connected")} == {"ana", "bo"}
    assert len(study.audit("invited")) == 2
    assert not list(study.folder.spool.iterdir())


def test_no_round_opens_until_enough_are_invited(scripted_study):
    study = scripted_study("ana")
    study.server()
    ana = study.scripted("ana")
    assert not ana.wait(lambda notice: notice.state == State.WAITING_FOR_ANNOTATORS).asked
    study.invite("bo")
    assert ana.answer(1) == Outcome.UPDATE


def test_someone_invited_during_a_round_joins_the_next(scripted_study):
    study = scripted_study("ana", "bo")
    study.server()
    study.scripted("ana").answer(1)
    study.invite("cy")
    assert not study.scripted("cy").wait().asked
    study.scripted("bo").answer(1)
    assert study.wait_for_round(1).record.members == ("ana", "bo")
    assert study.scripted("cy").answer(2) == Outcome.UPDATE


def test_the_deadline_needs_a_quorum_and_a_late_update_enters_no_round(scripted_study):
    study = scripted_study("ana", "bo", "cy", deadline="0.1s")
    server, cy = study.server(), study.scripted("cy")
    slow = cy.fetch(1)
    study.scripted("ana").answer(1, step=1)
    server.wait_for("Round 1 is waiting for bo (offline), cy (working)")
    assert study.store.rounds() == [0]
    study.scripted("bo").answer(1, step=3)
    assert bias(study.wait_for_round(1)) == [2.0] * 3
    cy.wait(lambda notice: notice.round == 1 and notice.asked)
    assert cy.send(moved(slow, 100).reply_to(slow)) == Outcome.LATE
    assert study.status().open_round.updates == 0


def test_no_labels_is_an_answer_but_does_not_count_towards_the_quorum(scripted_study):
    study = scripted_study("ana", "bo", "cy")
    study.server()
    ana, bo, cy = map(study.scripted, ["ana", "bo", "cy"])
    ana.answer(1)
    for annotator in (bo, cy):
        message = annotator.fetch(1)
        assert annotator.send(Answer(Outcome.NO_LABELS).reply_to(message)) == Outcome.NO_LABELS
    assert [each.answer for each in study.status().annotators] == ["update", "no_labels", "no_labels"]
    assert bo.answer(1) == Outcome.UPDATE
    assert study.wait_for_round(1).record.members == ("ana", "bo")


def test_one_kit_used_twice_is_one_vote(scripted_study):
    study = scripted_study("ana", "bo")
    study.server()
    first, second = study.scripted("ana"), study.scripted("ana")
    message = second.fetch(1)
    first.answer(1, step=2)
    assert second.send(moved(message, 100).reply_to(message)) == Outcome.DUPLICATE
    study.scripted("bo").answer(1, step=4)
    assert bias(study.wait_for_round(1)) == [3.0] * 3


def test_a_sample_is_drawn_by_seed_round_and_name(scripted_study):
    names = ["ana", "bo", "cy", "di", "ed"]
    study = scripted_study(*names, sample=2, seed=7)
    study.server()
    annotators, seen = {name: study.scripted(name) for name in names}, set()
    for number in range(1, 5):
        members = tuple(sorted(drawn(reversed(names), 7, number)[:2]))
        for name in members:
            annotators[name].answer(number)
        assert study.wait_for_round(number).record.members == members
        seen.add(members)
    assert len(seen) > 1


def test_a_round_that_cannot_reach_its_quorum_takes_in_someone_else(scripted_study):
    study = scripted_study("ana", "bo")
    study.server()
    study.scripted("ana").answer(1)
    revoke(study.folder, "bo")
    study.invite("cy")
    study.scripted("cy").answer(1)
    assert study.wait_for_round(1).record.members == ("ana", "cy")


def test_a_paused_round_takes_answers_and_stays_open(scripted_study):
    study = scripted_study("ana", "bo")
    study.server()
    ana = study.scripted("ana")
    ana.answer(1)
    set_paused(study.folder, True)
    ana.wait(lambda notice: notice.state == State.PAUSED)
    assert study.scripted("bo").answer(1) == Outcome.UPDATE
    assert study.scripted("bo").wait().state == State.PAUSED
    set_paused(study.folder, False)
    assert study.wait_for_round(1).record.members == ("ana", "bo")


def test_round_interval_holds_the_next_round_back_across_a_restart(scripted_study):
    study = scripted_study("ana", "bo", round_interval="1d")
    server = study.server()
    for name in ("ana", "bo"):
        study.scripted(name).answer(1)
    server.wait_for("Round 2 opens in 24 hours")
    server.kill()
    study.server().wait_for("Round 2 opens in 24 hours")
    assert not study.scripted("ana").wait().asked
    assert study.status().next_round_at == study.store.open(1).record.time + 86400


def test_the_last_exchange_does_not_wait_for_the_absent(scripted_study):
    study = scripted_study("ana", "bo", rounds=1, final_wait="0.2s")
    server = study.server()
    for name in ("ana", "bo"):
        annotator = study.scripted(name)
        annotator.answer(1)
        annotator.close()
    server.finish()
    assert [entry["round"] for entry in study.audit("finished")] == [1]


def test_stay_keeps_a_finished_server_up_until_sigterm(scripted_study):
    study = scripted_study("ana", rounds=1, min_annotators=1)
    server, ana = study.server("--stay"), study.scripted("ana")
    ana.answer(1)
    ana.answer(2)
    ana.close()
    assert study.scripted("ana").wait(lambda notice: notice.state == State.FINISHED)
    assert study.status().server_running
    assert not study.status().curve, "one annotator's scores are never stored"
    server.popen.send_signal(signal.SIGTERM)
    server.finish()
    assert study.audit("stopped")


def test_updates_larger_than_a_piece_arrive_whole(new_study, unloadable_model):
    start = {"big": np.random.default_rng(0).normal(size=(1500, 1001)).astype(np.float32)}
    study = new_study(unloadable_model, privacy="plain", min_annotators=1).start_from(start).invite("ana")
    study.server()
    study.scripted("ana").answer(1, step=1)
    np.testing.assert_array_equal(study.wait_for_round(1).weights["big"], start["big"] + 1)
