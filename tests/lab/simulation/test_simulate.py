import csv
import json
import os

import pytest

import flead as api
from flead_common.learning.speedups.activation_cache import DEFAULT_LIMIT, ActivationCache
from flead_server.export.model_folder import export
from tests.support.pools import LINEAR, NAMES, QUICK, flags, write_pool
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
        {**LINEAR, "dimensions": 3},
    ],
    ids=["default", "sampled", "linear"],
)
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


def test_the_command_writes_a_model_that_predict_and_score_take(flead, tiny_model, tmp_path):
    pool, model, predictions = write_pool(tmp_path / "pool.csv"), tmp_path / "model", tmp_path / "predictions.csv"
    assert "3 of the file's 3 annotators trained" in flead("simulate", pool, "--out", model, *flags(tiny_model))
    flead("predict", model, pool, "--out", predictions)
    assert json.loads(flead("score", predictions, pool, "--json"))["accuracy"] > 0.6
    assert "already exists" in flead("simulate", pool, "--out", model, *flags(tiny_model), status=2)
    assert "FL-random" in flead("simulate", pool, "--out", model, "--force", "--clients=5", *flags(tiny_model))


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
