"""Either side dies at each step, or comes back from a backup, or runs twice."""

import shutil

import pytest

from flead_common.secure.uploads import Seeds, Upload
from tests.server.rounds.anytime.visiting import STEPS, mean, once_at, total
from tests.support.processes import wait_until
from tests.support.summing import Vanishes

FOUR = tuple(STEPS)[:4]


def vanish():
    raise Vanishes


def test_clients_that_die_at_each_step_lose_nothing(visited):
    going = visited(FOUR)
    going.visits(FOUR[:3])
    for name in FOUR[::-1]:
        going.visit(name, once_at(Upload, vanish))
        going.visit(name, once_at(Seeds, vanish))
        going.visit(name)
    assert going.moved_by(1) == pytest.approx(mean(FOUR))
    assert (len(going.uploads), going.trainings) == (1, dict.fromkeys(FOUR, 1))


def test_a_server_that_dies_at_each_step_loses_nothing(visited):
    going = visited(FOUR)
    going.visits(FOUR[:3])
    going.restart()
    going.visit("dee", once_at(Upload, going.restart))
    going.visit("cy", once_at(Seeds, going.restart))
    going.restart()
    going.visit("ben")
    going.visit("ana", once_at(Seeds, going.restart))
    assert going.moved_by(1) == pytest.approx(mean(FOUR))
    assert (len(going.uploads), going.trainings) == (1, dict.fromkeys(FOUR, 1))


def test_one_who_dies_between_upload_and_seed_is_not_in_an_open_sum(visited):
    going = visited(FOUR)
    going.visits((*FOUR, "ana", "ben"))
    going.visit("cy", once_at(Seeds, vanish))
    del going.seeds[next(iter(going.uploads))]["cy"]
    going.restart(deadline="0.1s")
    going.server.wait_for("starts a new sum")
    going.restart(deadline=None)
    rest = ("ana", "ben", "dee")
    going.visits(rest)
    assert going.moved_by(1) == pytest.approx(mean(rest))
    assert going.opened() == [total(rest)]


def test_a_client_that_is_restored_from_a_backup_has_other_masks(visited, tmp_path):
    going = visited(FOUR)
    state = going.visits(FOUR)[0].state.path
    shutil.copytree(state, tmp_path / "backup")
    going.visit("ana", once_at(Upload, vanish))
    shutil.rmtree(state)
    shutil.copytree(tmp_path / "backup", state)
    going.visit("ana", step=5.0)
    going.visits(FOUR[1:])
    assert going.moved_by(1) == pytest.approx((5 + 2 + 4 + 8) / 4)
    assert going.opened() == [19]


def test_a_server_that_is_restored_from_a_backup_gets_no_second_vector_under_a_mask(visited, tmp_path):
    going = visited(FOUR)
    going.visits(FOUR)
    going.server.kill()
    shutil.copytree(going.study.folder.spool, tmp_path / "spool")
    going.restart()
    ana = going.visit("ana")
    going.server.kill()
    shutil.rmtree(going.study.folder.spool)
    shutil.copytree(tmp_path / "spool", going.study.folder.spool)
    shutil.rmtree(ana.state.work)
    going.restart()
    going.visit("ana", step=5.0)
    going.visits(FOUR[1:])
    assert going.moved_by(1) == pytest.approx((5 + 2 + 4 + 8) / 4)
    assert going.opened() == [19]


def test_a_second_copy_of_a_kit_is_told_to_stop_while_the_first_runs(visited):
    going = visited(FOUR)
    first = going.start("ana", once=False)
    going.server.wait_for("ana has registered")
    assert "stop using it on this one" in going.start("ana", home="other").finish()
    going.visits((*FOUR[1:], "ben", "cy"))
    assert going.moved_by(1) == pytest.approx(mean(FOUR))
    assert "The study is over" in first.finish()
    assert "starts a new sum" not in going.server.output


def test_a_copy_that_another_has_replaced_is_told_to_stop_unless_it_takes_over(visited):
    going = visited(FOUR)
    going.visit("ana")
    going.visit("ana", home="other")
    assert "--take-over" in going.visit("ana").finish()
    assert "You are registered" in going.visit("ana", renew=True).finish()
    wait_until(lambda: len(going.study.audit("registered")) == 3)
