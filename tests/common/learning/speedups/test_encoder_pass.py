import pytest
import torch

from flead_common.learning.fitting import logits_of, vectors_of
from flead_common.learning.network import Base, Network
from flead_common.learning.predictor import Predictor
from flead_common.learning.speedups import encoder_pass, precision
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.learning.tasks.task import open_task
from flead_common.study.training_config import TrainingConfig
from tests.support.tiny import ARCHITECTURES, FILLER, LABELS, save_encoder

ITEMS = [(" ".join((FILLER * 5)[words : 2 * words]),) for words in (1, 14, 5, 35, 9, 30)] + [("the film", "was great")]
DEBERTA = {**ARCHITECTURES["deberta-v2"], "position_buckets": 16, "share_att_key": True, "norm_rel_ebd": "layer_norm"}
KNOWN = ["bert", "roberta", "xlm-roberta", "deberta-v2"]


@pytest.fixture(autouse=True)
def tiny_models_count(monkeypatch):
    """Some of `ITEMS` are long, and some reach past DeBERTa's buckets."""
    monkeypatch.delenv("FLEAD_FLOAT32", raising=False)
    monkeypatch.setattr(precision, "_NARROWEST", 0)
    monkeypatch.setattr(encoder_pass, "_LONG", 12)
    monkeypatch.setitem(ARCHITECTURES, "deberta-v2", DEBERTA)


def frozen(folder, task="text_classification"):
    opened = open_task(task, folder, LABELS)
    for weight in opened.model.requires_grad_(False).parameters():
        # A new model's biases are 0 and its norms 1, which would hide one that is left out.
        weight += 0.1 * torch.randn_like(weight) * (weight.ndim == 1)
    return opened.model, opened.collate(list(map(opened.encode, ITEMS)))


@pytest.mark.parametrize("has_onednn", [True, False])
@pytest.mark.parametrize("task", ["text_classification", "token_tagging"])
@pytest.mark.parametrize("architecture", KNOWN)
def test_a_padded_batch_gets_the_stock_logits(architecture, task, has_onednn, tmp_path, monkeypatch):
    if not has_onednn:
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    model, batch = frozen(save_encoder(tmp_path, architecture), task)
    stock = model(**batch).logits
    assert encoder_pass.install_encoder_pass(model).depth == 3
    read = batch["attention_mask"].bool() if task == "token_tagging" else slice(None)
    torch.testing.assert_close(model(**batch).logits[read], stock[read], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("architecture", "change"),
    [
        ("distilbert", {}),
        ("bert", {"hidden_act": "relu"}),
        ("deberta-v2", {"share_att_key": False}),
        ("deberta-v2", {"conv_kernel_size": 3}),
        ("deberta-v2", {"pos_att_type": ["c2p"]}),
    ],
)
def test_any_other_model_is_left_to_transformers(architecture, change, tmp_path, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, architecture, ARCHITECTURES[architecture] | change)
    assert encoder_pass.install_encoder_pass(frozen(save_encoder(tmp_path, architecture))[0]) is None


@pytest.mark.parametrize(("tuning", "depth"), [("lora", 2), ("head", 3), ("linear", 2)])
@pytest.mark.parametrize("architecture", ["roberta", "deberta-v2"])
def test_it_takes_the_frozen_layers_of_a_network(architecture, tuning, depth, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: False)
    base = Base("text_classification", save_encoder(tmp_path, architecture), "", LABELS)
    training_config = TrainingConfig(tuning=tuning)
    quick, stock = (
        Network(base, training_config, cache=ActivationCache(tmp_path / "cache")),
        Network(base, training_config),
    )
    assert (quick._frozen.depth, stock._frozen) == (depth, None)
    torch.testing.assert_close(logits_of(quick, ITEMS), logits_of(stock, ITEMS), atol=1e-4, rtol=0)
    assert "_layers" not in vars(quick._frozen)


@pytest.mark.parametrize(("is_kept", "rows"), [(True, 1), (False, len(ITEMS))])
def test_texts_are_read_together_only_if_their_vectors_are_not_kept(is_kept, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: False)
    base = Base("text_classification", save_encoder(tmp_path / "base", "deberta-v2"), "", LABELS)
    training_config, sizes = TrainingConfig(tuning="linear"), set()
    network = Network(base, training_config, cache=ActivationCache(tmp_path / "cache" if is_kept else None))
    expected, _ = vectors_of(Network(base, training_config), ITEMS), network.first_dense
    network.model.base_model.embeddings.register_forward_hook(lambda _, __, out: sizes.add(len(out)))
    torch.testing.assert_close(vectors_of(network, ITEMS), expected, atol=1e-4, rtol=0)
    assert sizes == {rows}


def test_predictions_are_not_rounded_and_float32_gives_the_stock_bits(tmp_path, monkeypatch):
    open_task("text_classification", save_encoder(tmp_path / "base", "roberta"), LABELS).save(tmp_path / "model")
    (task := open_task("text_classification", tmp_path / "model")).model.requires_grad_(False)
    stock = task.model(**task.collate([task.encode(ITEMS[3])])).logits.double()

    def predicted():
        return Predictor(tmp_path / "model", torch.device("cpu")).logits([ITEMS[3]], lambda *_: None)

    torch.testing.assert_close(predicted(), stock, atol=1e-5, rtol=0)
    monkeypatch.setenv("FLEAD_FLOAT32", "1")
    assert encoder_pass.install_encoder_pass(task.model) is None
    assert torch.equal(predicted(), stock)
