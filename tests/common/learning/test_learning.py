"""Training on every common architecture, with tiny random models."""

import dataclasses
import random

import numpy as np
import pytest
import torch

from flead_common.items.annotations import Example
from flead_common.learning.fitting import proximal_term, shuffled_batches, standardised
from flead_common.learning.learner import score, train
from flead_common.learning.network import Base, Network
from flead_common.learning.objectives import SingleClass
from flead_common.learning.predictor import Predictor
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.learning.tasks.task import passes
from flead_common.learning.tasks.text_classification import TextClassification
from flead_common.study.training_config import TrainingConfig
from tests.support.tiny import ARCHITECTURES, LABELS, labelled, save_encoder

EXAMPLES = [Example((text,), label) for text, label in labelled(64)]
STACKED = [name for name in ARCHITECTURES if name != "albert"]
RATES = {"lora": 5e-3, "head": 5e-3, "full": 1e-3}


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folders = {name: save_encoder(tmp_path_factory.mktemp(name), name) for name in ARCHITECTURES}
    return {name: Base("text_classification", folder, name, LABELS) for name, folder in folders.items()}


def trained(base, training_config, cache=None, examples=EXAMPLES, seed=1):
    network = Network(base, training_config, cache=cache)
    train(network, examples, SingleClass(LABELS), training_config, seed)
    return network


def logits(network, examples=EXAMPLES[:12]):
    with torch.no_grad():
        return network.logits([network.encode(example.texts) for example in examples])


def same_bits(first, second):
    return first.keys() == second.keys() and all(first[name].tobytes() == second[name].tobytes() for name in first)


@pytest.mark.parametrize("tuning", RATES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_it_learns_and_a_stock_pipeline_gives_the_same_probabilities(bases, architecture, tuning, tmp_path):
    from transformers import pipeline

    training_config = TrainingConfig(tuning=tuning, learning_rate=RATES[tuning], local_epochs=3)
    network = Network(bases[architecture], training_config, cache=ActivationCache())
    before = score(network, EXAMPLES, SingleClass(LABELS))
    train(network, EXAMPLES, SingleClass(LABELS), training_config, seed=1)
    assert score(network, EXAMPLES, SingleClass(LABELS)).cross_entropy < 0.95 * before.cross_entropy

    # Another seed gives other random values to whatever the checkpoint lacks, so all of that must be shared.
    elsewhere = Network(bases[architecture], dataclasses.replace(training_config, seed=99))
    elsewhere.load(network.weights())
    elsewhere.save_merged(tmp_path)
    expected, texts = logits(network).softmax(-1), [example.texts for example in EXAMPLES[:12]]
    stock = pipeline("text-classification", model=str(tmp_path), top_k=None, device="cpu")([text for (text,) in texts])
    by_label = [{entry["label"]: entry["score"] for entry in row} for row in stock]
    np.testing.assert_allclose([[row[label] for label in LABELS] for row in by_label], expected, atol=1e-4)
    own = Predictor(tmp_path, torch.device("cpu")).probabilities(texts, lambda *_: None)
    np.testing.assert_allclose(own, expected, atol=1e-4)


@pytest.mark.parametrize("tuning", ["lora", "head"])
@pytest.mark.parametrize("architecture", STACKED)
def test_cached_and_uncached_training_agree(bases, architecture, tuning):
    training_config = TrainingConfig(tuning=tuning, learning_rate=1e-3, local_epochs=2)
    cached, uncached = (trained(bases[architecture], training_config, cache) for cache in (ActivationCache(), None))
    assert len(cached.replay.skipped) == {"lora": 2, "head": 3}[tuning]
    assert uncached.replay is None
    assert cached.replay.is_head_only == (tuning == "head")
    assert (logits(cached) - logits(Network(bases[architecture], training_config))).abs().max() > 0.02
    torch.testing.assert_close(logits(cached), logits(uncached), atol=1e-3, rtol=0)


def test_a_model_with_no_stack_of_layers_trains_uncached(bases):
    assert Network(bases["albert"], TrainingConfig(), cache=ActivationCache()).replay is None


@pytest.mark.parametrize("tuning", RATES)
def test_the_update_depends_on_the_seed_and_not_on_the_order_of_rows(bases, tuning):
    training_config = TrainingConfig(tuning=tuning)
    first = trained(bases["bert"], training_config, ActivationCache()).weights()
    assert same_bits(first, trained(bases["bert"], training_config, ActivationCache(), EXAMPLES[::-1]).weights())
    assert not same_bits(first, trained(bases["bert"], training_config, ActivationCache(), seed=2).weights())


def test_an_empty_warm_full_or_damaged_cache_gives_the_same_bits(bases, tmp_path):
    path = tmp_path / "cache"

    def update(**options):
        cache = ActivationCache(path, **options)
        weights = trained(bases["roberta"], TrainingConfig(), cache).weights()
        cache.close()
        return weights

    cold, size = update(), path.stat().st_size
    assert same_bits(cold, update())
    data = bytearray(path.read_bytes())
    data[size // 2 :: 101] = bytes(len(data[size // 2 :: 101]))
    for damaged in (data, b"not a database" * 100):
        path.write_bytes(damaged)
        assert same_bits(cold, update())
    path.unlink(missing_ok=True)
    assert same_bits(cold, update(limit=size // 2))
    assert path.stat().st_size <= size // 2


def test_a_warm_cache_spares_the_frozen_layers(bases):
    network, calls = trained(bases["bert"], TrainingConfig(), ActivationCache()), []
    network.model.bert.encoder.layer[0].attention.register_forward_hook(lambda *_: calls.append(1))
    train(network, EXAMPLES, SingleClass(LABELS), TrainingConfig(), seed=2)
    assert not calls
    train(
        network,
        [*EXAMPLES, Example(("a very very great book",), "good")],
        SingleClass(LABELS),
        TrainingConfig(),
        seed=2,
    )
    assert len(calls) == 1


def test_pairs_empty_texts_and_texts_past_the_encoders_limit_train(bases):
    examples = [Example(("the film " * 200, "was great"), "good"), Example(("", "awful"), "bad")]
    for architecture in ("bert", "roberta"):
        network = trained(bases[architecture], TrainingConfig(max_length=8192), ActivationCache(), examples)
        assert logits(network, examples).isfinite().all()


def test_an_encoder_with_only_a_sentencepiece_vocabulary_opens(tmp_path):
    import sentencepiece

    save_encoder(tmp_path, "deberta-v2")
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with (tmp_path / "spm.model").open("wb") as file:
        texts = (example.texts[0] for example in EXAMPLES)
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=texts, model_writer=file, vocab_size=30)
    task = TextClassification(tmp_path, LABELS, TrainingConfig())
    assert task.tokenizer.decode(task.encode(("great film",))["input_ids"], skip_special_tokens=True) == "great film"


def test_standardising_changes_the_terms_and_not_the_function():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(6, 4), 20 + 0.05 * torch.randn(30, 6)
    weight, outputs = layer.weight.detach().clone(), layer(inputs)
    with standardised(layer, inputs):
        assert not torch.allclose(layer.weight, weight)
        torch.testing.assert_close(layer(inputs), outputs, atol=1e-4, rtol=0)
    torch.testing.assert_close(layer.weight, weight)


def test_the_proximal_term_is_the_papers():
    weight = torch.tensor([3.0, 0.0], requires_grad=True)
    term = proximal_term([weight], [torch.tensor([0.0, 4.0])], mu=0.2)
    term.backward()
    assert term.item() == pytest.approx(0.2 / 2 * 25)
    assert weight.grad.tolist() == pytest.approx([0.2 * 3, 0.2 * -4])


def test_fedprox_keeps_an_update_nearer_to_the_shared_model(bases):
    start = Network(bases["bert"], TrainingConfig()).weights()

    def distance(mu):
        update = trained(bases["bert"], TrainingConfig(proximal_mu=mu, local_epochs=3), ActivationCache()).weights()
        return sum(np.square(update[name] - start[name]).sum() for name in start)

    assert distance(100.0) < distance(1.0) < distance(0.0)


@pytest.mark.parametrize("seed", range(20))
def test_batches_and_passes_hold_each_item_once(seed):
    rng = random.Random(seed)
    lengths = [rng.randint(1, 300) for _ in range(rng.randint(1, 400))]
    batches = shuffled_batches(lengths, rng.randint(1, 40), rng)
    groups = [group for batch in batches for group in passes(batch, lengths, 256)]
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * max(lengths[index] for index in group) <= 256 for group in groups)
