"""Sets of labels and ratings, from annotators' files to predictions."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch

from flead_common.items.annotations import Example
from flead_common.learning import learner
from flead_common.learning.fitting import logits_of
from flead_common.learning.network import Base, Network, quietly
from flead_common.learning.objectives import objective_of
from flead_common.learning.packed import write_model
from flead_common.learning.predictor import Predictor
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.learning.starts import start_pooled
from flead_common.study.label_types import label_set
from flead_common.study.presets import settings_from
from flead_common.study.trained import Finish
from tests.common.learning.tasks.test_studies import card_output, table
from tests.support.tiny import CUES, FILLER, LABELS, labelled, write_labels

STEPS = {"bad": "-2", "so-so": "0", "good": "5"}


def sets(count, seed=0):
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        chosen = [label for label in LABELS if rng.random() < 0.35]
        words = [*rng.choices(FILLER, k=4), *(CUES[label][0] for label in chosen * 3)]
        rows[" ".join(rng.sample(words, len(words)))] = label_set(chosen)
    return list(rows.items())


def ratings(count, seed=0):
    return [(text, STEPS[label]) for text, label in labelled(count, seed)]


KINDS = {
    "sets": (sets, {"task": "multi_label", "labels": LABELS}),
    "ratings": (ratings, {"ordered": True, "labels": tuple(STEPS.values())}),
}


@pytest.mark.parametrize("tuning", ["head", "lora", "full", "linear"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_tuning_learns_and_exports(kind, tuning, tiny_model, tmp_path):
    rows, values = KINDS[kind]
    settings = settings_from({**values, "tuning": tuning, "learning_rate": 3e-3, "local_epochs": 2, "batch_size": 8})
    base, objective = Base(settings.task, tiny_model, "", settings.labels), objective_of(settings.task, settings.labels)
    network, examples = Network(base, settings, cache=ActivationCache()), [Example((t,), v) for t, v in rows(48)]
    items, targets = [each.texts for each in examples], objective.targets([each.label for each in examples])
    network.starting_weights()
    start_pooled(network, items, (shares := objective.soft_labels(targets)).numpy(), settings)
    if tuning != "linear":
        start = objective.probabilities(logits_of(network, items).mean(0))
        assert start.tolist() == pytest.approx(shares.mean(0).tolist(), abs=0.02)
        learner.train(network, examples, objective_of(settings.task, settings.labels, settings), settings, seed=0)
    guess = objective.logits(objective.frequencies(shares)).float().expand(len(items), -1)
    assert learner.score(network, examples, objective).cross_entropy < 0.97 * objective.losses(guess, targets).mean()

    write_model(base, network.weights(), Finish(settings, 1.0, ()), tmp_path)
    header, answers = Predictor(tmp_path, torch.device("cpu")).columns(items, quietly)
    own, numbers = objective.probabilities(logits_of(network, items)).numpy(), np.array([row[1:] for row in answers])
    assert numbers[:, :3] == pytest.approx(own, abs=1e-3)
    assert header[4:] == ["expected"] * (kind == "ratings")
    assert kind == "sets" or numbers[:, 3] == pytest.approx(own @ [-2, 0, 5], abs=1e-2)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("sets", {"tuning": "full", "learning_rate": 3e-3, "local_epochs": 3, "decision": "macro_f1"}),
        ("sets", {"tuning": "linear", "epsilon": 50, "label_epsilon": 12}),
        ("ratings", {"tuning": "linear", "epsilon": 50, "label_epsilon": 4}),
    ],
)
@pytest.mark.slow
def test_a_study_ends_in_predictions(kind, settings, tiny_model, new_study, flead, tmp_path, capsys):
    (rows, values), names = KINDS[kind], ("ana", "bo", "cy")
    study = new_study(tiny_model, rounds=1, final_wait="0.01s", **values, **settings)
    base = Base(study.settings.task, Path(tiny_model), "", study.settings.labels)
    server = study.start_from(Network(base, study.settings).starting_weights()).invite(*names).server("--stay")
    for name in names:
        write_labels(study.kit(name).with_suffix(".csv"), rows(260, name))
    for name in names * 3:
        if max(study.store.rounds()) < 1:
            flead(*study.client_command(name, "--once", *["--done"] * study.settings.one_visit))
    server.wait_for("The study is finished")
    quality = study.status().quality
    # One visit holds nothing out, and its sums give no count of right answers.
    assert (quality.macro_f1 is None) == study.settings.one_visit

    flead("export", study.folder.path, model := tmp_path / "model")
    unseen = [("A text to label", ""), *rows(400, "unseen")[340:]]
    flead("predict", model, write_labels(tmp_path / "new.csv", unseen), "--out", tmp_path / "out.csv")
    first, *others = table(tmp_path / "out.csv")
    assert np.mean([row["label"] == label for row, (_, label) in zip(others, unseen[1:], strict=True)]) > 0.7
    assert ("expected" in first) == (kind == "ratings")
    if settings["tuning"] != "linear":
        stock = {f"p_{each['label']}": each["score"] for each in card_output(model, capsys)[0]}
        assert stock == pytest.approx({key: float(first[key]) for key in stock}, abs=1e-4) and len(stock) == 3
