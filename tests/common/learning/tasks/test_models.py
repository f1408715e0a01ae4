"""What each task's model reads, and that every tuning of it trains and exports."""

import json
import sys
from pathlib import Path

import pytest
import torch

from flead_common.errors import UserError
from flead_common.items.annotations import Choice, Span, Word
from flead_common.items.image_files import picture_at
from flead_common.learning.fitting import fit, logits_of
from flead_common.learning.learner import score, train
from flead_common.learning.network import Base, Network, quietly
from flead_common.learning.objectives import SingleClass
from flead_common.learning.predictor import Predictor
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.learning.tasks.task import open_task
from flead_common.study.labels import LabelRules
from flead_common.study.training_config import TrainingConfig
from flead_common.tables import ReadOptions, read_labels
from tests.support.tiny import LABELS
from tests.support.tiny_tasks import NEW_TASKS, labels_of, save_backbone, save_image, write_task_file


@pytest.fixture(autouse=True)
def one_thread():
    """On models this small, threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def trained(task, model, folder, **settings):
    """The network after some training, and its items. The export has to give the same probabilities."""
    labels, training_config = labels_of(task), TrainingConfig(**{"learning_rate": 3e-3, "local_epochs": 2, **settings})
    file = write_task_file(folder / "labels.csv", task, 24)
    examples = read_labels(file, LabelRules(labels), ReadOptions(task=task)).examples
    network = Network(Base(task, Path(model), "", labels), training_config, cache=ActivationCache(None))
    before = score(network, examples, SingleClass(labels)).cross_entropy
    train(network, examples, SingleClass(labels), training_config, seed=0)
    assert score(network, examples, SingleClass(labels)).cross_entropy < before
    items = [example.texts for example in examples]
    own = logits_of(network, items).softmax(-1)
    (folder / "export").mkdir(exist_ok=True)
    network.save_merged(folder / "export")
    exported = Predictor(folder / "export", torch.device("cpu")).probabilities(items, quietly)
    assert torch.allclose(torch.tensor(exported), own, atol=1e-4)
    return own, items


@pytest.mark.parametrize("tuning", ["head", "lora", "full"])
@pytest.mark.parametrize("task", NEW_TASKS)
def test_every_tuning_learns_and_exports(task, tuning, model_for, tmp_path):
    own, items = trained(task, model_for(task), tmp_path, tuning=tuning)
    assert own.shape == (len(items), len(labels_of(task)))


def test_a_vision_transformer_and_sharpness_aware_steps(tmp_path):
    model = save_backbone(tmp_path / "vit", "vit")
    plain, aware = (trained("images", model, tmp_path, sam_radius=radius)[0] for radius in (0.0, 0.05))
    assert not torch.allclose(plain, aware, atol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "tuning"),
    [
        ("resnet34", "head"),
        ("resnet34", "lora"),
        ("resnet34", "full"),
        ("wide_resnet50_2", "head"),
        ("test_vit", "lora"),
    ],
)
def test_a_timm_backbone_exports_as_timm_opens_it(architecture, tuning, tmp_path):
    timm = pytest.importorskip("timm")
    from PIL import Image

    torch.manual_seed(0)
    size = {} if "vit" in architecture else {"input_size": (3, 32, 32)}
    timm.models.save_for_hf(
        timm.create_model(architecture, pretrained_cfg_overlay=size), tmp_path / "base", None, None, True
    )
    rate = {"learning_rate": 1e-4} if tuning == "full" else {}
    own, items = trained("images", tmp_path / "base", tmp_path, tuning=tuning, sam_radius=0.05, **rate)
    stock = timm.create_model(f"local-dir:{tmp_path / 'export'}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(stock))
    assert torch.allclose(stock(transform(Image.open(items[0].path))[None]).softmax(-1), own[:1], atol=1e-4)


def test_a_timm_model_without_timm_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet34", "pretrained_cfg": {}}))
    with pytest.raises(UserError, match=r"\.\[vision\]"):
        open_task("images", tmp_path, LABELS)


@pytest.mark.parametrize(
    ("task", "other"), [("images", "preference"), ("features", "images"), ("preference", "images")]
)
def test_a_model_of_another_task_is_refused(task, other, model_for):
    with pytest.raises(UserError, match=r"^model: "):
        open_task(task, Path(model_for(other)), labels_of(task))


def test_an_image_that_changed_after_reading_is_not_used(model_for, tmp_path):
    task, picture = open_task("images", model_for("images"), LABELS), picture_at(save_image(tmp_path / "a.png"))
    save_image(tmp_path / "a.png", "bad")
    with pytest.raises(UserError, match="has changed"):
        task.collate([task.encode(picture)])


@pytest.mark.parametrize("max_length", [8, 20, None])
def test_each_word_is_read_at_its_first_piece_however_long_the_sentence(tiny_model, max_length):
    task = open_task("token_tagging", tiny_model, LABELS)
    words = ["the", "film-was-great", "today", "very," * 20, "fine"] * 5
    for position, word in enumerate(words, 1):
        [part], place = task.locate(Word(" ".join(words), str(position)), max_length)
        token = task.encode(part, max_length)["input_ids"][place]
        assert task.tokenizer.convert_ids_to_tokens(token) == task.tokenizer.tokenize(word)[0]


def test_a_span_far_into_a_text_keeps_context_on_both_sides(tiny_model):
    task = open_task("span_classification", tiny_model, LABELS)
    [pair], _ = task.locate(Span("the " * 5000, "great", " film" * 5000), 24)
    tokens = task.tokenizer.convert_ids_to_tokens(task.encode(pair, 24)["input_ids"])
    assert len(tokens) == 24 and tokens.count("great") == 2 and min(tokens.count("the"), tokens.count("film")) >= 6


def test_a_preference_does_not_depend_on_the_order(tiny_model):
    network = Network(Base("preference", tiny_model, "", ("first", "second")), TrainingConfig())
    logits = logits_of(network, [Choice("a great film", "the meal"), Choice("the meal", "a great film")])
    assert torch.allclose(logits[0], logits[1].flip(0), atol=1e-6) and logits[0, 0] != logits[0, 1]


def test_a_sentence_stays_one_unit_among_more_sentences_than_are_remembered(tiny_model, monkeypatch):
    monkeypatch.setattr("flead_common.learning.network._ITEMS_REMEMBERED", 2)
    training_config, steps = TrainingConfig(tuning="head", batch_size=1, local_epochs=1), []
    network = Network(Base("token_tagging", tiny_model, "", LABELS), training_config)
    words = [Word(f"the {noun} was fine", position) for position in "1234" for noun in ("film", "meal", "trip")]
    fit(network, words, lambda logits, rows: steps.append(rows.tolist()) or logits.sum(1), training_config, seed=0)
    assert sorted(steps) == [[0, 3, 6, 9], [1, 4, 7, 10], [2, 5, 8, 11]]
