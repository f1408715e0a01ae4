"""Training in bfloat16 or on packed weights, with an encoder that counts as wide enough for it."""

import numpy as np
import pytest
import torch

from flead_common.items.annotations import Example
from flead_common.learning.fitting import ascent_step, logits_of
from flead_common.learning.learner import train
from flead_common.learning.network import Base, Network
from flead_common.learning.objectives import SingleClass
from flead_common.learning.predictor import Predictor
from flead_common.learning.speedups import precision
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.learning.speedups.precision import PackedLinear
from flead_common.study.training_config import TrainingConfig
from tests.support.tiny import LABELS, labelled, save_encoder

EXAMPLES = [Example((text,), label) for text, label in labelled(24)]
ITEMS = [example.texts for example in EXAMPLES]
needs_bfloat16 = pytest.mark.skipif(not precision.has_bfloat16(torch.device("cpu")), reason="this CPU has no bfloat16")


@pytest.fixture
def base(request, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "_NARROWEST", 0)
    folder = save_encoder(tmp_path / "base", getattr(request, "param", "roberta"))
    return Base("text_classification", folder, "", LABELS)


def backward_from_one_start(*networks):
    draw, weights = np.random.default_rng(0), networks[0].weights()
    start = {name: np.float32(values + draw.normal(0, 0.02, values.shape)) for name, values in weights.items()}
    for network in networks:
        network.load(start)
        network.logits(list(map(network.encode, ITEMS))).logsumexp(-1).sum().backward()
    return list(start)


@needs_bfloat16
@pytest.mark.parametrize("base", ["roberta", "distilbert", "deberta-v2", "modernbert"], indirect=True)
def test_rounded_gradients_are_near_the_exact_ones(base):
    rounded, exact = Network(base, TrainingConfig(), cache=ActivationCache()), Network(base, TrainingConfig())
    assert (rounded.is_rounded, exact.is_rounded) == (True, False)
    for name in backward_from_one_start(rounded, exact):
        ours, theirs = rounded.trained[name].grad, exact.trained[name].grad
        assert (ours - theirs).norm() <= 0.15 * theirs.norm(), name


@needs_bfloat16
@pytest.mark.parametrize("tuning", ["lora", "head", "full"])
def test_an_export_is_exact_though_training_was_rounded(base, tuning, tmp_path):
    training_config = TrainingConfig(tuning=tuning, local_epochs=2)
    network, exact = Network(base, training_config, cache=ActivationCache()), Network(base, training_config)
    assert network.is_rounded
    train(network, EXAMPLES, SingleClass(LABELS), training_config, 0)
    exact.load(network.weights())
    network.save_merged(tmp_path / "model")
    exported = Predictor(tmp_path / "model", torch.device("cpu")).probabilities(ITEMS, lambda *_: None)
    np.testing.assert_allclose(exported, logits_of(exact, ITEMS).softmax(-1), atol=1e-5)
    np.testing.assert_allclose(exported, logits_of(network, ITEMS).softmax(-1), atol=0.02)


@needs_bfloat16
def test_a_model_that_rounding_would_change_is_left_whole(base, monkeypatch):
    monkeypatch.setattr(precision, "_TOLERANCE", 1e-9)
    network = Network(base, TrainingConfig(), cache=ActivationCache())
    assert not network.is_rounded
    torch.testing.assert_close(logits_of(network, ITEMS), logits_of(Network(base, TrainingConfig()), ITEMS))


@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="packing needs x86")
@pytest.mark.parametrize("base", ["roberta", "distilbert", "deberta-v2", "modernbert"], indirect=True)
def test_packing_in_float32_changes_neither_the_gradients_nor_the_export(base, monkeypatch, tmp_path):
    monkeypatch.setenv("FLEAD_FLOAT32", "1")
    packed, plain = Network(base, TrainingConfig(), cache=ActivationCache()), Network(base, TrainingConfig())
    assert any(isinstance(part.forward, PackedLinear) for part in packed.model.modules())
    for name in backward_from_one_start(packed, plain):
        ours, theirs = packed.trained[name].grad, plain.trained[name].grad
        assert (ours - theirs).norm() <= 1e-3 * theirs.norm(), name
    expected = logits_of(plain, ITEMS).softmax(-1)
    packed.save_merged(tmp_path / "model")
    exported = Predictor(tmp_path / "model", torch.device("cpu")).probabilities(ITEMS, lambda *_: None)
    np.testing.assert_allclose(exported, expected, atol=1e-5)


def test_float32_can_be_asked_for(base, monkeypatch):
    monkeypatch.setenv("FLEAD_FLOAT32", "1")
    assert not Network(base, TrainingConfig(), cache=ActivationCache()).is_rounded


def test_sharpness_aware_minimisation_takes_the_gradient_further_up():
    weight = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
    weight.square().sum().backward()
    with ascent_step([weight], radius=0.5):
        weight.square().sum().backward()
    assert weight.tolist() == [3, 4]
    assert weight.grad.tolist() == pytest.approx([2 * 3.3, 2 * 4.4])
