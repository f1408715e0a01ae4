"""Annotators who are never connected at the same time, and what one who fails costs the others."""

import shutil

import pytest

from flead_client.events import Need
from flead_common.secure.uploads import Upload
from tests.server.rounds.anytime.visiting import STEPS, mean, once_at, total
from tests.support.summing import SUMS

ALL = tuple(STEPS)
FOUR = ALL[:4]


def test_one_visit_to_register_and_one_a_round(visited):
    going = visited(rounds=2)
    *early, last = going.visits(ALL)
    for visitor in early:
        assert visitor.last.need == Need.RETURN
        assert "You are registered" in visitor.last.text
        assert "your update is still needed" in visitor.last.text
    assert "You are not done yet. Come back for round 2" in last.last.text
    going.visits(FOUR)
    assert going.moved_by(1) == pytest.approx(mean(ALL))
    first, *_, closing = going.visits(ALL)
    assert "That was your last update" in first.last.text
    assert closing.last.need in (Need.NOTHING, Need.ENDED)
    assert going.moved_by(2) == pytest.approx(mean(ALL))
    going.server.wait_for("The study is finished")
    assert going.trainings == dict.fromkeys(ALL, 2)
    assert [(point.round, point.labels) for point in going.study.status().curve] == [(0, 100), (1, 100)]
    assert going.visit("ana").last.need == Need.ENDED


def test_clients_that_are_started_side_by_side_finish_a_round_in_one_run(visited):
    going = visited(FOUR, secure_wait="60s", final_wait="60s")
    for visitor in [going.start(name) for name in FOUR]:
        assert "a sum over 4 annotators holds your update" in visitor.finish()
    assert going.moved_by(1) == pytest.approx(mean(FOUR))


def test_clients_that_stay_score_the_final_model(visited):
    going = visited(FOUR, final_wait="60s")
    for visitor in [going.start(name, once=False) for name in FOUR]:
        assert "The study is over" in visitor.finish()
    assert [(point.round, point.labels) for point in going.study.status().curve] == [(0, 80), (1, 80)]


def test_one_who_never_comes_back_costs_one_upload_and_no_training(visited):
    going = visited(rounds=2, quorum=4)
    going.visits(("eve", *FOUR, *FOUR[:3]))
    going.restart(deadline="0.1s")
    going.server.wait_for("starts a new sum, because it has no update from eve")
    going.visits(FOUR)
    assert going.moved_by(1) == pytest.approx(mean(FOUR))
    assert [going.uploads_of(name) for name in FOUR] == [2] * 4
    assert going.opened() == [total(FOUR)]
    going.visits(FOUR)
    assert going.moved_by(2) == pytest.approx(mean(FOUR))
    assert [(going.uploads_of(name), going.trainings[name]) for name in FOUR] == [(3, 2)] * 4


def test_an_upload_that_comes_too_late_opens_nothing(visited):
    going = visited(rounds=2, quorum=4)
    going.visits(("eve", *FOUR, *FOUR[:3]))

    def overtake():
        going.restart(deadline="0.1s")
        going.server.wait_for("starts a new sum")
        going.restart(deadline=None)
        going.visit("ana")

    late = going.visit("eve", once_at(Upload, overtake))
    assert "going on without you. You are not done yet" in late.last.text
    abandoned = next(iter(going.uploads))
    assert (len(going.uploads[abandoned]), len(going.seeds[abandoned])) == (5, 4)
    going.visits(FOUR[1:])
    assert going.moved_by(1) == pytest.approx(mean(FOUR))
    assert going.opened() == [total(FOUR)]
    going.visits(ALL)
    assert going.moved_by(2) == pytest.approx(mean(ALL))


@pytest.mark.parametrize("has_uploaded", [False, True])
def test_a_lost_state_folder_costs_one_upload_at_most(visited, has_uploaded):
    going = visited(FOUR)
    ana = going.visits((*FOUR, "ben"))[0]
    if has_uploaded:
        going.visit("ana")
    shutil.rmtree(ana.state.path)
    going.visits(("ana", "cy"))
    if not has_uploaded:
        going.server.wait_for("ana came with a new key")
        going.visits(("ben", "dee"))
    assert going.moved_by(1) == pytest.approx(mean(FOUR))
    assert max(map(going.uploads_of, FOUR)) == 2 - has_uploaded
    assert going.opened() == [total(FOUR)]


def test_a_late_joiner_is_told_to_come_back_and_costs_nothing(visited):
    going = visited(FOUR, rounds=2)
    going.visits(FOUR)
    going.study.invite("eve")
    told = going.visit("eve").last
    assert (told.need, "Come back for round 2" in told.text) == (Need.RETURN, True)
    going.visits((*FOUR[:3], *ALL))
    assert [going.moved_by(1), going.moved_by(2)] == pytest.approx([mean(FOUR), mean(ALL)])
    assert max(map(going.uploads_of, ALL)) == 2


def test_a_joiner_in_the_last_round_costs_one_upload(visited):
    going = visited(FOUR)
    going.visits(FOUR)
    going.study.invite("eve")
    going.visits(("eve", *FOUR))
    assert going.moved_by(1) == pytest.approx(mean(ALL))
    assert (max(map(going.uploads_of, ALL)), max(going.trainings.values())) == (2, 1)
    assert going.opened() == [total(ALL)]


@pytest.mark.parametrize("command", [("withdraw", "--yes"), ("revoke",)])
def test_one_who_leaves_an_open_sum_costs_one_upload(visited, flead, command):
    going = visited()
    going.visits((*ALL, "ana", "ben"))
    flead(command[0], going.study.folder.path, "ben", *command[1:])
    going.server.wait_for("summing securely over ana, cy, dee, eve")
    rest = ("ana", "cy", "dee", "eve")
    going.visits(rest)
    assert going.moved_by(1) == pytest.approx(mean(rest))
    assert (max(map(going.uploads_of, rest)), max(going.trainings.values())) == (2, 1)
    assert going.opened() == [total(rest)]


def test_one_without_labels_sends_nothing_and_pads_no_sum(visited):
    going = visited(FOUR)
    going.visits(FOUR)
    assert going.visit("ana", examples=0).last.need == Need.LABELS
    going.visits(("ben", "cy"))
    going.server.wait_for("it has no update from ana")
    going.visits(FOUR[1:])
    assert going.moved_by(1) == pytest.approx(mean(FOUR[1:]))
    assert going.uploads_of("ana") == 0


def test_scores_that_fewer_than_three_have_stay_shut(visited):
    going = visited(FOUR)
    going.visits(FOUR[:3])
    for name in FOUR[::-1]:
        going.visit(name, sums=SUMS if name in FOUR[:2] else type(SUMS)())
    assert going.moved_by(1) == pytest.approx(mean(FOUR))
    going.server.wait_for("only 2 had scores to add")
    (seeds,) = going.seeds.values()
    assert [bool(each[1]) for each in seeds.values()] == [True, True, True, False]


def test_a_round_that_closes_on_a_minority_is_warned_of(visited, monkeypatch):
    for name in ("fay", "gus"):
        monkeypatch.setitem(STEPS, name, 0.0)
    going = visited(tuple(STEPS))
    going.visits(ALL[:3])
    going.restart(deadline="0.1s")
    going.server.wait_for("summing securely")
    going.visits(ALL[:3])
    going.server.wait_for("closes on a minority: 3 of the 7")


@pytest.mark.parametrize("kind", ["anytime", "together"])
def test_a_finished_study_that_goes_on_keeps_its_last_score(visited, summer, kind):
    going = visited(FOUR, secure_sum=kind, secure_wait="60s", final_wait="60s")
    for rounds in (1, 2):
        going.restart(rounds=rounds)
        for each in [summer(going.study, name) for name in FOUR]:
            assert "The study is over" in each.finish()
    assert [(point.round, point.labels) for point in going.study.status().curve] == [(0, 80), (1, 80), (2, 80)]
