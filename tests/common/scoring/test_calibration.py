import json

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from flead_common.learning.network import Base, Network
from flead_common.learning.predictor import Predictor
from flead_common.scoring.calibration import calibration
from flead_common.scoring.sums import TEMPERATURES, Sums
from flead_common.study.training_config import TrainingConfig
from tests.support.tiny import LABELS, save_encoder


def scored(count, too_sure_by, seed=0):
    """Sums of a model whose logits are the true ones times `too_sure_by`, and its loss at any temperature."""
    draw = np.random.default_rng(seed)
    true = draw.normal(0, 1.5, (count, 3))
    labels = (softmax(true, axis=1).cumsum(axis=1) < draw.random((count, 1))).sum(axis=1)

    def loss(temperature):
        return -log_softmax(true * too_sure_by / temperature, axis=1)[range(count), labels].sum()

    return Sums(count, 0, loss(1), tuple(map(loss, TEMPERATURES))), loss


@pytest.mark.parametrize("too_sure_by", [0.8, 1.0, 1.3, 1.8])
def test_four_sums_find_the_temperature_that_a_search_would(too_sure_by):
    sums, loss = scored(20_000, too_sure_by)
    found, best = calibration(sums), minimize_scalar(loss, bounds=(0.5, 3))
    assert found.temperature == pytest.approx(best.x, rel=0.02)
    assert found.cross_entropy == pytest.approx(best.fun / sums.labels, rel=0.002)


def test_few_labels_move_it_little_and_too_few_not_at_all():
    assert 1.1 < calibration(scored(60, 3)[0]).temperature < calibration(scored(2000, 3)[0]).temperature == 2
    assert calibration(scored(29, 3)[0]).temperature == 1


def test_a_total_is_calibrated_only_if_every_scorer_sent_the_sums_for_it():
    new, released = Sums(40, 9, 30.0, (35.0, 27.0, 26.0)), Sums(40, 9, 30.0)
    assert (Sums() + new + new).tempered == (70, 54, 52)
    assert calibration(new + released + new) == calibration(released + new) == (1, 0.75)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "modernbert"])
def test_the_temperature_is_folded_into_the_stock_model(architecture, tmp_path):
    network = Network(Base("text_classification", save_encoder(tmp_path, architecture), "", LABELS), TrainingConfig())
    expected = (network.logits([network.encode(("a great film",))]) / 1.5).softmax(-1).detach()
    assert network.save_merged(tmp_path / "out", 1.5) == 1.5
    found = Predictor(tmp_path / "out", torch.device("cpu")).probabilities([("a great film",)], lambda *_: None)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.slow
def test_a_simulated_export_is_calibrated_as_the_comparison_says(flead, tiny_model, tmp_path):
    from tests.support.pools import flags, write_pool

    pool, test = write_pool(tmp_path / "pool.csv", rows=slice(70)), write_pool(tmp_path / "new.csv", rows=slice(70, 90))
    flead("simulate", pool, "--out", tmp_path / "model", *flags(tiny_model))
    flead("predict", tmp_path / "model", test, "--out", tmp_path / "predicted.csv")
    flead("compare", pool, "--test", test, "--methods=flead", "--out", tmp_path / "report", *flags(tiny_model))
    compared = json.loads((tmp_path / "report" / "results.json").read_text())["methods"]["flead"]["cross_entropy"]
    exported = json.loads(flead("score", tmp_path / "predicted.csv", test, "--json"))["cross_entropy"]
    assert exported == pytest.approx(compared["mean"], abs=1e-4)
    assert "its logits are divided by" in (tmp_path / "model" / "README.md").read_text()
