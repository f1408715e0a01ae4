"""After a withdrawal, a study ends on the bits of a twin that the annotator never joined."""

import random
import re
from functools import partial

import pytest

from flead_server.membership.administration import revoke
from tests.server.withdrawal.playing import lacking_labels, outcome, play, stop, trained


@pytest.fixture
def withdraw(flead):
    return lambda study, name: flead("withdraw", study.folder.path, name, "--yes")


@pytest.mark.parametrize("optimizer", ["fedavg", "fedavgm", "fedadam"])
def test_a_founder_of_a_finished_study(scripted_study, withdraw, optimizer):
    study = play(scripted_study("xia", "ana", "bo", server_optimizer=optimizer, rounds=3))
    twin = play(scripted_study("ana", "bo", server_optimizer=optimizer, rounds=3))
    assert outcome(study) != outcome(twin)
    assert "rounds 1 to 3" in withdraw(study, "xia")
    assert (study.store.rounds(), study.status().curve, study.status().state) == ([0], [], "stopped")
    assert outcome(play(study)) == outcome(twin)


def test_a_late_joiner_costs_only_the_rounds_since_and_pruning_has_kept_the_one_before(scripted_study, withdraw):
    settings = {"server_optimizer": "fedadam", "rounds": 8, "keep_checkpoints": 2}
    study = scripted_study("ana", "bo", **settings)
    before = play(study, {3: partial(study.invite, "xia")}).store.open(3).record
    assert "rounds 4 to 8" in withdraw(study, "xia")
    assert study.store.newest_record() == before
    assert outcome(play(study)) == outcome(play(scripted_study("ana", "bo", **settings)))


def test_another_who_joined_late_joins_as_late_again(scripted_study, withdraw):
    study, twin = scripted_study("xia", "ana", "bo"), scripted_study("ana", "bo")
    for each in (study, twin):
        play(each, {3: partial(each.invite, "cy")})
    withdraw(study, "xia")
    assert outcome(play(study)) == outcome(twin)
    assert study.store.newest_record().first_rounds == {"ana": 1, "bo": 1, "cy": 4}


def test_a_place_in_a_sample_counts_even_with_no_update(scripted_study, withdraw):
    settings, never = {"sample": 3, "rounds": 5}, lacking_labels({("xia", number) for number in range(1, 6)})
    study = play(scripted_study("xia", "ana", "bo", "cy", **settings), answer=never)
    twin = play(scripted_study("ana", "bo", "cy", **settings))
    assert "xia" not in study.store.newest_record().first_rounds
    assert outcome(study) != outcome(twin)
    withdraw(study, "xia")
    assert outcome(play(study)) == outcome(twin)


def test_one_who_was_revoked_for_absence_keeps_their_place_in_the_sample(scripted_study, withdraw):
    settings, names = {"sample": 3, "rounds": 6}, ("ana", "bo", "cy", "dee", "gone")
    study, twin = scripted_study("xia", *names, **settings), scripted_study(*names, **settings)
    misses = lacking_labels({("gone", number) for number in range(1, 7)})
    for each in (study, twin):
        play(each, {5: partial(revoke, each.folder, "gone")}, misses)
    assert any("gone" in entry["members"] for entry in twin.audit("round_opened"))
    withdraw(study, "xia")
    assert outcome(play(study)) == outcome(twin)


def test_the_best_round_is_trained_again_if_it_was_pruned(scripted_study, withdraw):
    def answer(name, asked):
        """Round 1's model is the best, until xia comes."""
        return trained(name, asked, 1.0 if name == "xia" else 10.0 if asked.round == 2 else 11.0)

    settings = {"rounds": 7, "keep_checkpoints": 2}
    study = scripted_study("ana", "bo", **settings)
    play(study, {4: partial(study.invite, "xia")}, answer)
    # The first release did not keep it.
    study.store.prune(set(study.store.rounds()) - {1})
    withdraw(study, "xia")
    twin = play(scripted_study("ana", "bo", **settings), answer=answer)
    assert outcome(twin)[1] == 1
    assert outcome(play(study, answer=answer)) == outcome(twin)


def test_one_who_only_scored_the_final_model(scripted_study, withdraw):
    study = scripted_study("ana", "bo", rounds=2)
    play(study, {2: partial(study.invite, "xia")})
    assert study.status().curve[-1].annotators == 3
    assert "the final score of round 2" in withdraw(study, "xia")
    assert (study.store.rounds(), study.status().curve[-1].round) == ([0, 1, 2], 1)
    assert outcome(play(study)) == outcome(play(scripted_study("ana", "bo", rounds=2)))


def test_a_second_withdrawal_and_a_newcomer_while_rounds_run_again(scripted_study, withdraw):
    study, twin = scripted_study("xia", "yan", "ana", "bo"), scripted_study("ana", "bo")
    play(study, {4: partial(study.invite, "cy")})
    withdraw(study, "xia")
    play(study, {1: partial(study.invite, "dee"), 3: stop})
    withdraw(study, "yan")
    play(twin, {1: partial(twin.invite, "dee"), 4: partial(twin.invite, "cy")})
    assert outcome(play(study)) == outcome(twin)
    assert sorted(path.name for path in study.folder.receipts.iterdir()) == [f"withdrawal-000{n}.txt" for n in (1, 2)]


def test_a_round_that_lacks_its_quorum_takes_whoever_came_next(scripted_study, withdraw):
    study, twin = scripted_study("xia", "ana"), scripted_study("ana", "cy")
    play(study, {2: partial(study.invite, "cy"), 4: partial(study.invite, "bo")})
    withdraw(study, "xia")
    assert outcome(play(study)) == outcome(play(twin, {4: partial(twin.invite, "bo")}))


def test_without_the_audit_log_the_records_say_who_joined_when(scripted_study, withdraw):
    study, twin = scripted_study("xia", "ana", "bo"), scripted_study("ana", "bo")
    for each in (study, twin):
        play(each, {2: partial(each.invite, "cy")})
    study.folder.audit.unlink()
    assert re.search(r"audit log.* 6 rounds", withdraw(study, "xia"))
    assert outcome(play(study)) == outcome(twin)


def test_rounds_that_run_again_do_not_wait_for_the_interval(scripted_study, withdraw):
    study = play(scripted_study("xia", "ana", "bo", rounds=3))
    study.set(round_interval="1d")
    withdraw(study, "xia")
    assert play(study).status().round == 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_any_history(scripted_study, withdraw, seed):
    chance = random.Random(seed)
    settings = {"sample": chance.choice([None, 3, 4]), "seed": seed, "keep_checkpoints": 2, "rounds": 6}
    settings |= {"server_optimizer": "fedavgm", "weighting": "examples"}
    joins = {name: chance.choice([0, 0, 1, 2, 4]) for name in ("xia", "yan", "cy", "dee")} | {"ana": 0, "bo": 0}
    misses = {(name, number) for name in ("xia", "yan", "cy") for number in range(7) if chance.random() < 0.3}

    def run(names, interruption):
        study = scripted_study(*(name for name in names if not joins[name]), **settings)
        during = {n: partial(study.invite, *(name for name in names if joins[name] == n)) for n in range(1, 7)}
        return play(study, during | interruption, lacking_labels(misses))

    study = run(joins, chance.choice([{}, {6: stop}]))
    for leaver, rest in [("xia", ["yan", "cy", "dee", "ana", "bo"]), ("yan", ["cy", "dee", "ana", "bo"])]:
        withdraw(study, leaver)
        assert outcome(play(study, answer=lacking_labels(misses))) == outcome(run(rest, {}))
