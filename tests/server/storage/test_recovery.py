"""Crashes, damage, full disks and changed settings."""

import shutil

import numpy as np
import pytest

from flead_common.protocol.codes import Outcome, Refusal, Refused
from flead_server.storage.stored import Damaged

NAMES = ("ana", "bo")


def play(study, numbers):
    annotators = [study.scripted(name) for name in NAMES]
    for number in numbers:
        for index, annotator in enumerate(annotators):
            annotator.answer(number, step=0.1 * number - index, loss=20.0 + abs(number - 4))
    for annotator in annotators:
        annotator.close()


def test_an_acknowledged_update_survives_a_kill_and_one_that_is_damaged_is_asked_for_again(scripted_study):
    study = scripted_study(*NAMES, "cy")
    server = study.server()
    study.scripted("bo").answer(1, step=100)
    (update,) = study.folder.spool.glob("*.update")
    study.scripted("ana").answer(1, step=2)
    server.kill()
    assert (study.status().state, study.status().open_round.updates) == ("stopped", 2)
    update.write_bytes(update.read_bytes()[:-9] + b"\x01" * 9)
    study.invite("di")
    study.server()
    assert study.scripted("bo").answer(1, step=3) == Outcome.UPDATE
    study.scripted("cy").answer(1, step=4)
    assert study.wait_for_round(1).weights["bias"].tolist() == [3.0] * 3


@pytest.mark.parametrize("optimizer", ["fedavgm", "fedadam"])
def test_an_optimisers_state_survives_a_resume(scripted_study, optimizer):
    steady, killed = (scripted_study(*NAMES, server_optimizer=optimizer) for _ in range(2))
    steady.server()
    play(steady, [1, 2, 3])
    server = killed.server()
    play(killed, [1, 2])
    killed.wait_for_round(2)
    server.kill()
    killed.server()
    play(killed, [3])
    assert len(steady.wait_for_round(3).parts) > 1
    assert killed.wait_for_round(3).record.hashes == steady.wait_for_round(3).record.hashes


def test_a_damaged_checkpoint_is_skipped_and_its_round_runs_again(scripted_study):
    study = scripted_study(*NAMES)
    server = study.server()
    play(study, [1, 2])
    whole = study.wait_for_round(2).hash
    for file in ("weights.safetensors", "record.json"):
        # Until the next round opens, the spool still holds round 2's updates, and the round would close again unasked.
        server.wait_for("Round 3 of")
        server.kill()
        path = study.folder.checkpoints / "round-000002" / file
        data = bytearray(path.read_bytes())
        data[data.index(b'"time": ') + 9 if file == "record.json" else -2] ^= 1
        path.write_bytes(data)
        with pytest.raises(Damaged):
            study.store.open(2)
        server = study.server()
        server.wait_for(f"round 2 is damaged ({file}) and is skipped")
        play(study, [2])
        assert study.wait_for_round(2).hash == whole
        assert data in [each.read_bytes() for each in study.folder.checkpoints.glob(f"damaged-*/{file}")]


def test_a_full_disk_loses_nothing_and_the_study_goes_on_once_there_is_room(new_study, unloadable_model):
    """A limit on the size of the server's files makes its writes fail part-way, as a full disk does."""
    psutil = pytest.importorskip("psutil")
    if not hasattr(psutil.Process, "rlimit"):
        pytest.skip("needs prlimit")
    study = (
        new_study(unloadable_model, privacy="plain").start_from({"big": np.zeros(50_000, np.float32)}).invite(*NAMES)
    )
    server = study.server()

    def limit(size):
        psutil.Process(server.popen.pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    study.scripted("ana").answer(1, step=2)
    limit(100_000)
    with pytest.raises(Refused, match=Refusal.CANNOT_STORE.meaning):
        study.scripted("bo").answer(1, step=4)
    limit(psutil.RLIM_INFINITY)
    study.folder.pause_mark.touch()
    study.scripted("bo").answer(1, step=4)
    limit(100_000)
    study.folder.pause_mark.unlink()
    server.wait_for("The disk is full")
    assert study.store.rounds() == [0]
    limit(psutil.RLIM_INFINITY)
    assert set(study.wait_for_round(1).weights["big"]) == {3.0}


@pytest.mark.slow
def test_a_second_server_is_refused_on_the_same_study_and_on_the_same_port(scripted_study, flead):
    study = scripted_study(*NAMES)
    study.server()
    assert "already running" in flead("server", study.folder.path, status=2)
    other = scripted_study(*NAMES, address=str(study.settings.address))
    assert f"Cannot listen on {study.settings.address}" in other.run("server", other.folder.path).finish(2)
    assert study.scripted("ana").answer(1) == Outcome.UPDATE


def test_raising_rounds_continues_a_finished_study(scripted_study):
    study = scripted_study(*NAMES, rounds=1)
    server = study.server()
    play(study, [1, 2])
    server.finish()
    study.run("server", study.folder.path).finish()
    study.set(rounds=2, learning_rate=0.01)
    server = study.server()
    play(study, [2, 3])
    server.finish()
    assert [point.round for point in study.status().curve] == [0, 1, 2]


def test_a_setting_that_the_checkpoints_depend_on_is_refused_by_name(scripted_study, flead, tmp_path):
    study = scripted_study(*NAMES)
    server = study.server()
    study.scripted("ana").answer(1)
    server.kill()
    original = study.folder.study_yaml.read_text()
    other = shutil.copytree(study.settings.model, tmp_path / "other")
    (other / "config.json").write_text('{"other": true}')
    for key, value in {"labels": "[bad, good, so-so]", "tuning": "head", "seed": 1, "model": other}.items():
        lines = [f"{key}: {value}" if line.startswith(f"{key}:") else line for line in original.splitlines()]
        study.folder.study_yaml.write_text("\n".join(lines))
        assert f": {key} cannot change" in flead("server", study.folder.path, status=2)
        assert f": {key} cannot change" in flead("invite", study.folder.path, "cy", "--out", tmp_path / "k", status=2)
    study.folder.study_yaml.write_text(original)
    study.server()
    study.scripted("bo").answer(1)
    assert study.wait_for_round(1).record.members == NAMES


def test_pruning_keeps_round_zero_the_best_the_last_and_the_one_before_each_first_round(scripted_study):
    study = scripted_study(*NAMES, rounds=10, keep_checkpoints=2, final_wait="0s")
    server = study.server()
    play(study, range(1, 6))
    study.scripted("ana").answer(6, loss=30.0)
    study.invite("cy")
    study.scripted("bo").answer(6, loss=30.0)
    annotators = [study.scripted(name) for name in (*NAMES, "cy")]
    for number in range(7, 11):
        for annotator in annotators:
            annotator.answer(number, loss=30.0)
    server.wait_for("Scoring the final model")
    assert study.store.rounds() == [0, 3, 6, 9, 10]


def test_a_round_that_a_crash_kept_out_of_the_audit_log_is_added(scripted_study):
    study = scripted_study(*NAMES)
    server = study.server()
    play(study, [1])
    server.wait_for("Round 2 of")
    server.kill()
    log = study.folder.audit.read_text()
    cut_short = log[: log.index('"round_closed", "round": 1')]
    study.folder.audit.write_text(cut_short)
    study.server().wait_for("Round 1 is done")
    assert study.scripted("ana").answer(2) == Outcome.UPDATE
    assert study.folder.audit.read_text().startswith(cut_short)
    assert study.audit("round_closed")[-1]["checkpoint"] == study.store.open(1).hash
