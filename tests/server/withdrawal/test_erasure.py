"""What `flead withdraw` says, asks and deletes, with the server down."""

import io
import json
import os
import re
import shutil
from contextlib import suppress
from functools import partial
from itertools import count
from unittest import mock

import pytest

from flead_server.membership.administration import revoke
from flead_server.membership.ledger import Ledger
from flead_server.withdrawal.erasure import finish_pending
from tests.server.withdrawal.playing import Stop, outcome, play, stop, stored_bytes, trained


@pytest.fixture
def study(scripted_study):
    """xia has been in rounds 2 and 3."""
    study = scripted_study("ana", "bo", rounds=3, server_optimizer="fedavgm")
    return play(study, {1: partial(study.invite, "xia")})


def stopping_at(awaited, number):
    def answer(name, asked):
        if (name, asked.round) == (awaited, number):
            raise Stop
        return trained(name, asked)

    return answer


@pytest.mark.parametrize(("typed", "status"), [("no\n", 1), ("\n", 1), ("", 2)])
def test_it_says_what_will_be_lost_and_changes_nothing_without_a_yes(study, flead, monkeypatch, typed, status):
    before = stored_bytes(study)
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    flead("withdraw", study.folder.path, "xia", status=status)
    for words in ("rounds 2 to 3", "must connect again", "cannot be recalled"):
        assert words in flead.stdout
    assert stored_bytes(study) == before


def test_the_receipt_the_status_and_a_repeat(study, flead, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("Yes\n"))
    output = flead("withdraw", study.folder.path, "xia")
    (path,) = study.folder.receipts.iterdir()
    receipt = path.read_text()
    assert str(path) in output
    for words in ("xia", "round-000002, round-000003", "Models already exported or sent to clients cannot be recalled"):
        assert words in receipt
    assert not {"ana", "bo"} & set(receipt.replace(",", " ").split())
    status = json.loads(flead("status", study.folder.path, "--json"))
    assert (status["round"], status["withdrawn"], len(status["annotators"])) == (1, ["xia"], 2)
    assert "Withdrawn: xia" in flead("status", study.folder.path)
    before = stored_bytes(play(study))
    assert "already withdrawn" in flead("withdraw", study.folder.path, "xia", "--yes")
    assert stored_bytes(study) == before


def test_an_unknown_name(study, flead):
    assert "'xia'?" in flead("withdraw", study.folder.path, "xiia", "--yes", status=2)


def test_damaged_and_half_written_checkpoints_go_too(study, flead):
    checkpoints = study.folder.checkpoints
    shutil.copytree(checkpoints / "round-000002", checkpoints / ".round-000002.1234.partial")
    (checkpoints / "round-000003" / "weights.safetensors").write_bytes(b"")
    study.store.resume(lambda _: None)
    (checkpoints / "round-000002" / "record.json").write_bytes(b"")
    assert "1 damaged checkpoint" in flead("withdraw", study.folder.path, "xia", "--yes")
    assert sorted(path.name for path in checkpoints.iterdir()) == ["round-000000", "round-000001"]


def test_in_their_first_round_only_their_own_update_goes(scripted_study, flead):
    study = scripted_study("ana", "zoe", rounds=3)
    play(study, {1: partial(study.invite, "xia")}, stopping_at("zoe", 2))
    ana, _ = sorted(study.folder.spool.glob("*.update"))
    (study.folder.spool / ".incoming.1234.partial").write_bytes(b"half of an update")
    assert "must connect again" not in flead("withdraw", study.folder.path, "xia", "--yes")
    assert (study.store.rounds(), list(study.folder.spool.iterdir())) == ([0, 1], [ana])
    assert outcome(play(study)) == outcome(play(scripted_study("ana", "zoe", rounds=3)))


def test_the_others_updates_to_a_model_that_they_shaped_go(scripted_study, flead):
    study = play(scripted_study("ana", "bo", "xia"), answer=stopping_at("xia", 2))
    assert "2 stored answers" in flead("withdraw", study.folder.path, "xia", "--yes")
    assert not list(study.folder.spool.iterdir())


def test_one_who_came_after_the_end_costs_nothing(study, flead):
    before = outcome(study.invite("late"))
    assert "no round is lost" in flead("withdraw", study.folder.path, "late", "--yes")
    assert outcome(study) == before


def test_a_study_that_has_never_run(new_study, unloadable_model, flead):
    study = new_study(unloadable_model, privacy="plain").invite("ana", "xia")
    assert re.search(r" 1 annotator\b.* 2\b", flead("withdraw", study.folder.path, "xia", "--yes"))
    assert study.status().withdrawn == ["xia"]


def test_it_warns_of_what_cannot_be_repeated(scripted_study, flead):
    study = scripted_study("ana", "bo", "cy", "xia", rounds=3)
    play(study, {2: partial(revoke, study.folder, "cy")}).set(learning_rate=0.02)
    output = flead("withdraw", study.folder.path, "xia", "--yes")
    assert re.search(r"\bcy\b.* lost", output)
    assert "learning_rate changed" in output


def test_one_who_is_invited_again_starts_afresh_and_can_be_withdrawn_again(study, flead):
    flead("withdraw", study.folder.path, "xia", "--yes")
    play(study, {2: partial(study.invite, "xia"), 4: stop})
    assert (study.status().withdrawn, study.store.newest_record().first_rounds["xia"]) == ([], 3)
    flead("withdraw", study.folder.path, "xia", "--yes")
    assert study.store.rounds() == [0, 1, 2]


class Crash(BaseException):
    pass


def crashing_at(step, patches):
    """From the `step`th change to the disk on, every one fails, as if the process were dead."""
    steps = count()

    def guarded(call):
        def change(*arguments, **options):
            if next(steps) >= step:
                raise Crash
            return call(*arguments, **options)

        return change

    return mock.patch.multiple(os, **{name: guarded(getattr(os, name)) for name in patches})


@pytest.mark.slow
def test_a_crash_at_any_step(scripted_study, flead, tmp_path):
    settings = {"rounds": 1, "server_optimizer": "fedavgm"}
    study = scripted_study("ana", "zoe", **settings)
    play(study, {1: partial(study.invite, "xia")}).set(rounds=4)
    play(study, answer=stopping_at("zoe", 4))
    expected = outcome(play(scripted_study("ana", "zoe", **settings | {"rounds": 4})))
    original, interrupted = shutil.copytree(study.folder.path, tmp_path / "original"), 0
    for step in count():
        shutil.rmtree(study.folder.path)
        shutil.copytree(original, study.folder.path)
        with suppress(Crash), crashing_at(step, ["replace", "rename", "unlink", "rmdir", "fsync"]):
            flead("withdraw", study.folder.path, "xia", "--yes")
            break
        if Ledger.read(study.folder).pending:
            interrupted += 1
            assert "'flead withdraw'" in flead("status", study.folder.path)
            assert "'flead withdraw'" in flead("export", study.folder.path, tmp_path / "model", status=2)
            if step % 2:
                finish_pending(study.folder, study.settings)
        flead("withdraw", study.folder.path, "xia", "--yes")
        assert sorted(path.name for path in study.folder.checkpoints.iterdir()) == ["round-000000", "round-000001"]
        assert (list(study.folder.spool.iterdir()), study.store.newest_record().finished) == ([], False)
        assert (len(study.audit("withdrawn")), study.status().withdrawn) == (1, ["xia"])
        (receipt,) = study.folder.receipts.iterdir()
        assert "round-000002, round-000003" in receipt.read_text()
        assert outcome(play(study)) == expected
    assert interrupted > 20
