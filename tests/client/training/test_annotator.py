from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from flwr.app import Context, RecordDict

from flead_client.training.annotator import Annotator, Machine
from flead_common.items.annotations import Example
from flead_common.items.image_files import picture_at
from flead_common.learning.network import Base, Network
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer, Instruction
from flead_common.scoring.noised import loss_bounds
from flead_common.study.kit import Kit, Terms
from flead_common.study.model_pin import pin_model
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Weights
from tests.support.tiny import LABELS, labelled
from tests.support.tiny_tasks import save_backbone, save_image


def test_a_moved_image_is_a_failure_of_this_machine_and_not_of_the_servers_request(tmp_path):
    model, training_config = save_backbone(tmp_path / "model"), TrainingConfig(tuning="head", min_labels=1, holdout=0)
    pin = pin_model(str(model), None, tmp_path)
    terms = Terms(study="study", task="images", labels=LABELS, model=pin, privacy="plain")
    examples = [Example(picture_at(photo := save_image(tmp_path / "photo.png")), "good")]
    annotator = Annotator("ana", terms, Machine(model, threads=1), lambda: examples, lambda *_: None)
    weights = Weights.of(Network(Base("images", model, "", LABELS), training_config).weights())

    def outcome(fingerprint):
        message = Instruction(1, "", fingerprint, training_config, weights).message(2)
        return Answer.read(annotator.app()(message, Context(0, 2, {}, RecordDict(), {}))).outcome

    photo.rename(tmp_path / "moved.png")
    assert outcome(terms.fingerprint) == Outcome.FAILED
    assert annotator.is_fixable and annotator.problem.startswith(f"{photo} is not a file.")
    assert outcome("another study's") == Outcome.OUTSIDE_TERMS and not annotator.is_fixable
    (tmp_path / "moved.png").rename(photo)
    assert outcome(terms.fingerprint) == Outcome.UPDATE


def test_with_rate_decay_a_round_trains_as_with_that_much_lower_a_rate(tiny_study, tiny_model):
    study = tiny_study("ana", tuning="head", learning_rate=0.003, privacy="plain")
    terms, start = Kit.read(study.kit("ana")).terms, study.store.open(0)
    examples = [Example((text,), label) for text, label in labelled(20)]
    ana = Annotator("ana", terms, Machine(Path(tiny_model)), lambda: examples, lambda *_: None)

    def update(**settings):
        training_config = replace(study.settings, **settings)
        weights = ana.answer(Instruction(3, start.hash, terms.fingerprint, training_config, start.weights)).weights
        return np.concatenate([values.ravel() for values in weights.values()])

    decayed, lowered, kept = update(rate_decay=1), update(learning_rate=0.001), update()
    ana.close()
    assert np.allclose(decayed, lowered) and not np.allclose(decayed, kept)


def test_held_out_losses_are_clipped_in_a_secure_study_and_not_in_a_plain_one(tiny_study, tiny_model):
    study = tiny_study("ana", tuning="head", holdout=0.5)
    plain, start = replace(Kit.read(study.kit("ana")).terms, privacy="plain"), study.store.open(0)
    examples = [Example((text,), label) for text, label in labelled(20)]
    too_sure = Weights.of({name: 100 * values for name, values in start.weights.items()})

    def cross_entropy(terms):
        with closing(Annotator("ana", terms, Machine(Path(tiny_model)), lambda: examples, lambda *_: None)) as ana:
            return ana.answer(
                Instruction(1, start.hash, terms.fingerprint, study.settings, too_sure)
            ).sums.cross_entropy

    assert cross_entropy(replace(plain, privacy="secure")) < loss_bounds(plain)[0] < cross_entropy(plain)
