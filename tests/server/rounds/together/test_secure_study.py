"""Real clients that train a tiny model under `privacy: secure`."""

import random
from pathlib import Path

import numpy as np
import pytest
from flwr.common.secure_aggregation.secaggplus_constants import Stage

from flead_client.training.annotator import Annotator, Machine
from flead_common.items.annotations import Example
from flead_common.protocol.messages import Instruction
from flead_common.secure.steps import Part
from flead_common.study.kit import Kit
from tests.support.processes import wait_until
from tests.support.tiny import labelled

NAMES = ("ana", "ben", "cy", "dee")


def flat(weights):
    return np.concatenate([weights[name].ravel() for name in sorted(weights)])


@pytest.mark.parametrize("count", [1, 6])
def test_a_repeated_round_gives_another_update_even_from_a_single_batch(tiny_study, tiny_model, count):
    study = tiny_study("ana", tuning="head", min_labels=1, holdout=0, local_epochs=1)
    terms, start = Kit.read(study.kit("ana")).terms, study.store.open(0)
    examples = [Example((text,), label) for text, label in labelled(count)]
    ana = Annotator("ana", terms, Machine(Path(tiny_model)), lambda: examples, lambda *_: None)
    asked = Instruction(1, start.hash, terms.fingerprint, study.settings, start.weights)
    seeded, again, *fresh = (
        flat(ana.answer(asked, rng).weights) - flat(start.weights)
        for rng in (None, None, random.Random(1), random.Random(2))
    )
    ana.close()
    assert (seeded == again).all()
    for one, other in [(seeded, fresh[0]), (seeded, fresh[1]), fresh]:
        assert np.linalg.norm(one - other) > 0.02 * np.linalg.norm(seeded)


def test_a_secure_kit_does_not_talk_to_a_plain_server(new_study, tiny_model, flead):
    study = new_study(tiny_model, privacy="secure").invite("ana")
    study.set(privacy="plain")
    study.start_from_model().server()
    assert "privacy level are not this kit's" in flead(*study.client_command("ana"), status=2)


@pytest.mark.slow
def test_a_secure_study_survives_kills_and_equals_the_plain_one(tiny_study, flead):
    settings = {"rounds": 2, "weighting": "examples", "holdout": 0.2, "final_wait": "30s"}
    secure, plain = (
        tiny_study(*NAMES, privacy="secure", secure_sum="together", **settings),
        tiny_study(*NAMES, **settings),
    )
    for study in (secure, plain):
        for number, name in enumerate(NAMES):
            study.labels(name, 40 + 15 * number)
    plain.server("--stay")
    for number in (1, 2, 2):
        for name in NAMES:
            flead(*plain.client_command(name, "--once"))
        plain.wait_for_round(number)

    server, ana = secure.server(), secure.client("ana")
    server.wait_for("ana is ready")
    ana.kill()
    server.kill()
    server, clients = secure.server(), [secure.client("ana")]
    clients[0].wait_for("Stay connected")
    clients += [secure.client(name) for name in NAMES[1:]]
    server.finish()

    for client in clients:
        assert client.finish().count("a sum over 4 annotators holds your update") == 2
    assert np.abs(flat(secure.store.open(1).weights) - flat(secure.store.open(0).weights)).max() > 1e-4
    assert flat(secure.store.open(1).weights) == pytest.approx(flat(plain.store.open(1).weights), rel=2e-7, abs=4e-9)
    assert flat(secure.store.open(2).weights) == pytest.approx(flat(plain.store.open(2).weights), abs=1e-4)
    for ours, theirs in zip(secure.status().curve, plain.status().curve, strict=True):
        assert (ours.round, ours.labels, ours.annotators) == (theirs.round, theirs.labels, 4)
        assert ours.cross_entropy == pytest.approx(theirs.cross_entropy, abs=1e-3)
    log = next(secure.path.glob("state/ben-*/sent.log")).read_text(encoding="utf-8")
    assert log.count("sending your update, masked") == 2
    assert "trained on" not in log


@pytest.mark.slow
def test_a_client_killed_in_the_middle_of_a_sum_is_left_out_of_it(tiny_study, summer):
    study = tiny_study(
        *NAMES, privacy="secure", secure_sum="together", label_epsilon=2, rounds=1, secure_wait="2s", final_wait="1s"
    )
    server, dee = study.server(), study.client("dee")

    def kill_dee_once_she_has_shared(step, reply):
        if (step.part, step.stage) == (Part.UPDATE, Stage.SHARE_KEYS):
            wait_until(lambda: len(list(study.folder.spool.glob("*-update*-5.step"))) == 2)
            dee.kill()
        return reply

    summer(study, "ana", kill_dee_once_she_has_shared, step=1)
    summer(study, "ben", step=2), summer(study, "cy", step=6)
    assert "starts again" not in server.finish()
    assert study.store.open(1).record.members == NAMES[:3]
    assert flat(study.store.open(1).weights) == pytest.approx(flat(study.store.open(0).weights) + 3, abs=1e-6)
