import csv
import json
import os

import numpy as np
import pytest
import torch

import flead as api
from flead_common.learning.predictor import Predictor
from flead_common.learning.speedups.activation_cache import DEFAULT_LIMIT, ActivationCache
from flead_lab.simulation.one_visit import Answers, SimulatedVisit
from flead_server.export.model_folder import export
from flead_server.storage.folder import StudyFolder
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.files import TextFiles, all_items
from flead_server.texts.vectors import TextVectors
from tests.support.pools import LINEAR, NAMES, QUICK, flags, write_pool
from tests.support.processes import free_port
from tests.support.tiny import LABELS, labelled, write_labels


@pytest.mark.parametrize(
    "settings",
    [
        {"tuning": "lora", "rounds": 2, "averaged_rounds": 2},
        {
            "tuning": "head",
            "batch_size": 16,
            "rounds": 3,
            "sample": 2,
            "weighting": "examples",
            "server_optimizer": "fedadam",
        },
    ],
    ids=["default", "sampled"],
)
@pytest.mark.slow
def test_a_simulation_gives_the_networked_studys_model_bit_for_bit(tiny_study, tiny_model, tmp_path, settings):
    # The last has too few labels, so a round that draws them has to draw another.
    counts = dict(zip(NAMES, (60, 45, 60 if "sample" not in settings else 4), strict=True))
    files = {name: labelled(count, name, 0.2) for name, count in counts.items()}
    study = tiny_study(*NAMES, **{**settings, "privacy": "plain"})
    server = study.server()
    for name, rows in files.items():
        write_labels(study.kit(name).with_suffix(".csv"), rows)
        study.client(name)
    with (tmp_path / "pool.csv").open("w", newline="") as file:
        votes = [(text, name, label) for name in NAMES[::-1] for text, label in files[name][::-1]]
        csv.writer(file).writerows([("text", "annotator", "label"), *votes])
    pooled, hardware = api.read(tmp_path / "pool.csv", labels=LABELS), api.Hardware(threads=1)
    done = api.simulate(pooled, tmp_path / "simulated", {"model": str(tiny_model), **settings}, hardware=hardware)

    server.finish()
    status = study.status()
    assert done.checkpoint == status.checkpoint
    assert [point.cross_entropy for point in done.curve] == [point.cross_entropy for point in status.curve] != []
    export(study.folder, tmp_path / "networked", "best", None, print)
    first, second = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("simulated", "networked"))
    assert first == second


def real_visit(folder, files, settings):
    """A study over the network, in which everyone labels every text."""
    texts = [text for text, _ in files["ana"]] if settings["has_texts"] else None
    study = api.Study.create(folder / "study", LABELS, texts=texts, address=f"127.0.0.1:{free_port()}", **settings)
    for name in (*files, *["helper"] * (settings["privacy"] == "secure")):
        study.invite(name, folder / f"{name}.kit", helper=name == "helper")
    with study.serve():
        common = {"state_dir": folder / "state", "on_event": bool}
        if settings["privacy"] == "secure":
            api.helper(folder / "helper.kit", once=True, **common)
        for name, rows in files.items():
            labels = [{"text": text, "label": label} for text, label in rows]
            api.take_part(folder / f"{name}.kit", labels, once=True, done=True, **common)
        if settings["privacy"] == "secure":
            api.helper(folder / "helper.kit", once=True, **common)
        study.wait(60)
    return study


def visit_files(folder):
    files = {name: labelled(80, name, 0.2) for name in NAMES}
    return files, api.read(write_pool(folder / "pool.csv", 80, dissent=0.2), labels=LABELS)


@pytest.mark.slow
@pytest.mark.parametrize("has_texts", [True, False], ids=["the server's texts", "own texts"])
def test_a_simulated_visit_gives_a_real_ones_model(tiny_model, tmp_path, has_texts):
    settings = {**LINEAR, "model": str(tiny_model), "has_texts": has_texts, "privacy": "plain", "open_sample": 0}
    files, pooled = visit_files(tmp_path)
    (study := real_visit(tmp_path, files, settings)).export(tmp_path / "real")
    done = api.simulate(pooled, tmp_path / "simulated", settings)
    unseen = [text for text, _ in labelled(120)[80:]]
    real, simulated = (
        Predictor(tmp_path / name, torch.device("cpu")).probabilities([(text,) for text in unseen], print)
        for name in ("real", "simulated")
    )
    assert np.std(real, axis=0).min() > 0.05 and np.allclose(simulated, real, atol=0.005)
    assert done.curve[-1].cross_entropy == pytest.approx(study.status().curve[-1].cross_entropy, abs=0.002)


@pytest.mark.slow
def test_a_simulated_sum_has_a_real_ones_noise(tiny_model, tmp_path):
    settings = {**LINEAR, "model": str(tiny_model), "has_texts": True, "privacy": "secure", "open_sample": 0}
    files, _ = visit_files(tmp_path)
    study = real_visit(tmp_path, files, settings)
    [real], texts = read_sums(StudyFolder(tmp_path / "study")), TextFiles(StudyFolder(tmp_path / "study"))
    visit = SimulatedVisit(study.settings, TextVectors(texts, study.settings).vectors())
    items = [item.texts[0] for item in all_items(texts)]
    answers = {name: Answers(np.arange(80), list(map(dict(rows).get, items))) for name, rows in files.items()}
    simulated, exact = visit.opened(answers), visit.exact(answers.values()).total
    assert simulated.variance == real.variance > 0
    for total in (simulated.total, real.total):
        # Of 388 values, this is over five standard errors.
        assert np.std(total - exact) == pytest.approx(real.variance**0.5, rel=0.2)


@pytest.mark.slow
def test_a_simulated_visit_is_secure_and_repeats(tiny_model, tmp_path):
    pooled, settings = api.read(write_pool(tmp_path / "pool.csv")), {**LINEAR, "model": str(tiny_model)}
    changes = [{"privacy": "secure", "has_texts": True}, {"privacy": "plain"}, {"holders": "ana,bo"}, {"seed": 1}, {}]
    *others, default = (
        api.simulate(pooled, tmp_path / str(place), settings | change).checkpoint
        for place, change in enumerate(changes)
    )
    assert [each == default for each in others] == [True, False, False, False]


def test_the_command_writes_a_model_that_predict_and_score_take(flead, tiny_model, tmp_path):
    pool, model, predictions = write_pool(tmp_path / "pool.csv"), tmp_path / "model", tmp_path / "predictions.csv"
    assert "3 of the file's 3 annotators trained" in flead("simulate", pool, "--out", model, *flags(tiny_model))
    flead("predict", model, pool, "--out", predictions)
    assert json.loads(flead("score", predictions, pool, "--json"))["accuracy"] > 0.6
    assert "already exists" in flead("simulate", pool, "--out", model, *flags(tiny_model), status=2)
    assert "FL-random" in flead("simulate", pool, "--out", model, "--force", "--clients=5", *flags(tiny_model))


@pytest.mark.slow
def test_label_noise_changes_a_simulation_and_repeats(tiny_model, tmp_path):
    pooled, settings = api.read(write_pool(tmp_path / "pool.csv")), {**QUICK, "model": str(tiny_model), "rounds": 1}
    hashes = [
        api.simulate(pooled, tmp_path / str(place), settings | noise).checkpoint
        for place, noise in enumerate([{}, {"label_epsilon": 1}, {"label_epsilon": 1}])
    ]
    assert hashes[0] != hashes[1] == hashes[2]


@pytest.mark.parametrize(
    ("names", "settings", "words"),
    [
        (["ana"], {}, "--annotator-column"),
        (NAMES[:2], LINEAR, "a secure sum needs the labels of 3 annotators"),
        (NAMES, {"min_labels": 500}, "has too few labels"),
        (NAMES, {"labels": "good,bad"}, "so-so"),
        (NAMES, {"runds": 2}, "Did you mean 'rounds'"),
        (NAMES, {"preset": "crowed"}, "Did you mean 'crowd'"),
    ],
)
def test_what_cannot_be_simulated_is_explained(flead, tiny_model, tmp_path, names, settings, words):
    pool = write_pool(tmp_path / "pool.csv", 30, names)
    assert words in flead("simulate", pool, "--out", tmp_path / "model", *flags(tiny_model, **settings), status=2)
    assert not (tmp_path / "model").exists()


def test_a_cache_that_earlier_work_has_filled_starts_afresh(tiny_model, tmp_path):
    hardware, pooled = api.Hardware(cache=tmp_path), api.read(write_pool(tmp_path / "pool.csv", 30))
    ActivationCache(hardware.cache_file).close()
    os.truncate(hardware.cache_file, DEFAULT_LIMIT)
    api.simulate(pooled, tmp_path / "model", {**QUICK, "model": str(tiny_model), "rounds": 1}, hardware=hardware)
    assert 0 < hardware.cache_file.stat().st_size < 2**20
