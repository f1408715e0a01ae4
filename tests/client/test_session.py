"""The client against a real server. Where it runs in this process, it needs no seconds to load torch.

These studies have one or two annotators, and so are plain. test_key_holders.py has the secure ones.
"""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest
from flwr.app import Context, RecordDict

from flead import take_part
from flead_client import responder
from flead_client.events import Delivered, Need, NextStep
from flead_client.state import PATIENCE, LastHeard
from flead_client.training.annotator import Annotator, Machine
from flead_client.transport import connection
from flead_client.wording import OVER, WAS_COMPLETE
from flead_common.items.annotations import Example
from flead_common.learning import learner
from flead_common.protocol.codes import Outcome, Refusal
from flead_common.protocol.messages import Answer, Instruction
from flead_common.study.kit import Kit
from flead_server.membership.administration import revoke
from tests.support.processes import free_port, wait_until
from tests.support.tiny import labelled, write_labels


@pytest.fixture
def tiny_study(tiny_study):
    return partial(tiny_study, privacy="plain")


@pytest.fixture
def trainings(monkeypatch):
    """Runs each of `afterwards` once, as a training ends."""

    class Trainings:
        count = 0

        def __init__(self):
            self.afterwards = []

    seen, train = Trainings(), learner.train

    def counted(*arguments):
        train(*arguments)
        seen.count += 1
        while seen.afterwards:
            seen.afterwards.pop()()

    monkeypatch.setattr(learner, "train", counted)
    return seen


def test_annotators_need_never_be_online_together(tiny_study, flead, trainings, monkeypatch):
    monkeypatch.setattr(responder, "SAVE_AFTER", 3600)
    study = tiny_study("ana", "bo", rounds=2, final_wait="0s")
    server = study.server()
    assert "Round 1 of 2: the server has your update" in flead(*study.client_command("ana", "--once"))
    assert kept_messages(study) == [], "a small update that gets its receipt is never written to disk"
    assert "needs nothing more from you" in flead(*study.client_command("ana", "--once"))
    for name in ("bo", "ana", "bo"):
        flead(*study.client_command(name, "--once"))
        if trainings.count == 2:
            study.wait_for_round(1)
    server.finish()
    assert (study.status().round, trainings.count) == (2, 4)
    assert WAS_COMPLETE.text in flead(*study.client_command("ana", "--once", "--give-up-after=0.1s"))


@pytest.mark.slow
def test_finished_training_is_not_repeated_by_the_next_run(tiny_study, flead, trainings, monkeypatch):
    study = tiny_study("ana", "bo")
    with monkeypatch.context() as patch:
        # The client loses its patience only now, since a busy machine may be slow to make the first connection.
        trainings.afterwards += [study.server().kill, lambda: patch.setitem(PATIENCE, LastHeard.OPEN, 0)]
        assert "Gave up on" in flead(*study.client_command("ana", "--once"), status=1)
    study.server()
    flead(*study.client_command("ana", "--once"))
    assert (study.status().annotators[0].answer, trainings.count) == (Outcome.UPDATE, 1)


def kept_messages(study):
    return sorted(path.suffix for path in study.path.glob("state/*/work-v1/[!.]*") if path.suffix != ".sqlite")


@pytest.mark.slow
def test_a_large_model_and_its_update_stay_on_disk_for_their_round(tiny_study, flead, monkeypatch):
    for module in (connection, responder):
        monkeypatch.setattr(module, "SMALL", 100)
    study = tiny_study("ana", min_annotators=1, rounds=3)
    study.server()
    for number in (1, 2, 3):
        assert f"Round {number} of 3" in flead(*study.client_command("ana", "--once"))
        assert kept_messages(study) == [".answer", ".instruction"] * (number < 3)
        study.wait_for_round(number)


def test_an_update_is_saved_while_its_upload_hangs(tiny_study, flead, trainings, monkeypatch):
    """So a laptop that loses its power at that point has lost no work."""
    monkeypatch.setattr(responder, "SAVE_AFTER", 0.1)
    study = tiny_study("ana", "bo")
    server = psutil.Process(study.server().popen.pid)

    def resume_once_saved():
        try:
            wait_until(lambda: kept_messages(study))
        finally:
            server.resume()

    with ThreadPoolExecutor(1) as pool:
        trainings.afterwards.append(lambda: (server.suspend(), pool.submit(resume_once_saved)))
        flead(*study.client_command("ana", "--once"))
    assert (study.status().annotators[0].answer, kept_messages(study)) == (Outcome.UPDATE, [".answer"])


@pytest.mark.slow
def test_a_kept_update_is_not_sent_under_other_settings(tiny_study, flead, trainings):
    study = tiny_study("ana", "bo", max_update_norm=0.01, start="random")
    server = study.server()
    assert "max_update_norm" in flead(*study.client_command("ana", "--once"), status=1)
    server.kill()
    study.set(learning_rate=1e-6)
    study.server()
    flead(*study.client_command("ana", "--once"))
    assert (study.status().annotators[0].answer, trainings.count) == (Outcome.UPDATE, 2)


@pytest.mark.slow
def test_a_client_with_too_few_labels_answers_again_when_its_file_grows(tiny_study):
    study = tiny_study("ana", min_annotators=1, rounds=1)
    file = study.labels("ana", count=4)
    server, client = study.server(), study.client("ana")
    client.wait_for("You have given 4 labels")
    assert "already running" in study.client("ana").finish(2)
    written = write_labels(file, labelled(30)).stat().st_mtime_ns
    assert "your 30 labels" in client.finish()
    server.finish()
    assert file.stat().st_mtime_ns == written


@pytest.mark.slow
def test_a_running_client_sends_new_answers_that_are_all_unsure(tiny_study, tmp_path):
    study = tiny_study("ana", "bo", tuning="linear", rounds=1)
    file, events = write_labels(tmp_path / "labels.csv", []), []

    def answer_when_asked(event):
        events.append(event)
        if isinstance(event, NextStep) and event.need == Need.LABELS:
            write_labels(file, [("a text", "unsure")])
        elif isinstance(event, Delivered):
            raise KeyboardInterrupt

    study.server()
    with pytest.raises(KeyboardInterrupt):
        take_part(study.kit("ana"), file, done=True, state_dir=tmp_path, threads=1, on_event=answer_when_asked)
    assert [event.need for event in events if isinstance(event, NextStep)] == [Need.LABELS]
    assert study.status().annotators[0].answer == Outcome.UPDATE


def test_a_client_restarted_after_the_end_does_not_wait_for_days(tiny_study, flead, monkeypatch):
    study = tiny_study("ana", min_annotators=1, rounds=1)
    server = study.server()
    assert OVER in flead(*study.client_command("ana"))
    server.finish()
    monkeypatch.setitem(PATIENCE, LastHeard.ENDED, 0)
    assert WAS_COMPLETE.text in flead(*study.client_command("ana"))


def test_a_refusal_that_cannot_heal_ends_the_client_with_its_cause(scripted_study, flead):
    study, other = scripted_study("ana", min_annotators=3), scripted_study("ana")

    def refusal(name, *flags, study=study):
        return " ".join(flead(*study.client_command(name, *flags), status=2).split())

    study.invite("expired", days=0).server()
    client = study.client("ana")
    client.wait_for("waiting for more annotators")
    revoke(study.folder, "ana")
    assert Refusal.REVOKED.meaning in " ".join(client.finish(2).split())
    assert Refusal.WRONG_STUDY.meaning in refusal("ana", f"--address={study.settings.address}", study=other)
    assert Refusal.EXPIRED.meaning in refusal("expired")

    kit = Kit.read(study.invite("bo").kit("bo"))
    replace(kit, terms=replace(kit.terms, labels=kit.terms.labels[::-1])).write(study.kit("bo"))
    assert Refusal.WRONG_TERMS.meaning in refusal("bo")
    study.kit("bo").write_text(json.dumps({**json.loads(study.kit("bo").read_text()), "version": 99}))
    assert "Upgrade FLEAD" in refusal("bo")


def test_a_model_folder_that_is_not_the_kits_is_refused(scripted_study, flead, tmp_path):
    study = scripted_study("ana", address=f"127.0.0.1:{free_port()}")
    copy = shutil.copytree(study.settings.model, tmp_path / "copy")
    (copy / "model.safetensors").write_bytes(b"other")
    assert "model.safetensors" in flead(*study.client_command("ana", "--model-dir", copy), status=2)


def test_a_server_that_sends_another_model_is_refused(new_study, tiny_model, flead):
    study = new_study(tiny_model, privacy="plain").start_from({"other": np.zeros(3, np.float32)}).invite("ana", "bo")
    study.server()
    assert "kit's model" in flead(*study.client_command("ana"), status=2)
    assert study.status().annotators[0].answer == Outcome.OUTSIDE_TERMS


OUTSIDE_TERMS = [
    ("round", "terms", "another study's"),
    ("recipe", "local_epochs", 10**9),
    ("recipe", "tuning", "__import__('os')"),
    ("recipe", "holdout", 1.0),
    ("recipe", "model", "someone/else"),
]


def test_settings_outside_the_kits_terms_are_refused(tiny_study, tiny_model):
    study = tiny_study("ana")
    terms, start = Kit.read(study.kit("ana")).terms, study.store.open(0)
    examples = [Example((text,), label) for text, label in labelled(20)]
    app = Annotator("ana", terms, Machine(tiny_model, threads=1), lambda: examples, lambda *_: None).app()
    asked, context = (
        Instruction(1, start.hash, terms.fingerprint, study.settings, start.weights),
        Context(0, 2, {}, RecordDict(), {}),
    )
    assert Answer.read(app(asked.message(2), context)).outcome == Outcome.UPDATE
    for record, key, value in OUTSIDE_TERMS:
        message = asked.message(2)
        message.content[record][key] = value
        assert Answer.read(app(message, context)).outcome == Outcome.OUTSIDE_TERMS, key
