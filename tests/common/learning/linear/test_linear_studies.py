"""A linear head, from label files to an export that opens without FLEAD."""

import csv
import json
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from flead import Study
from flead_common.errors import UserError
from flead_common.learning.fitting import logits_of, vectors_of
from flead_common.learning.network import Base, Network
from flead_common.learning.packed import unpack_model
from flead_common.learning.predictor import Predictor
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.learning.starts import start_pooled
from flead_common.study.kit import Kit
from flead_common.study.presets import settings_from
from flead_common.study.tasks import TASKS
from flead_common.study.training_config import TrainingConfig
from flead_lab.simulation.runtime import Runtime
from flead_server.export.model_folder import packed_model
from flead_server.rounds.startup import commit_round_zero
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import settle_terms
from tests.support.tiny import ARCHITECTURES, LABELS, labelled, save_encoder, write_labels

TASK, QUESTION = "text_classification", "the film was great"
TEXTS = [(text,) for text, _ in labelled(60)]
SHARES = np.eye(3)[[LABELS.index(label) for _, label in labelled(60)]]


def solved(model, training_config, items=TEXTS, task=TASK):
    network = Network(Base(task, Path(model), "", LABELS), training_config, cache=ActivationCache())
    network.starting_weights()
    start_pooled(network, items, SHARES, training_config)
    return network


def exported(network, folder):
    folder.mkdir()
    network.save_merged(folder)
    return Predictor(folder, torch.device("cpu"))


def right_share(flead, model, folder):
    unseen = labelled(400)[300:]
    flead("predict", model, write_labels(folder / "new.csv", unseen), "--out", folder / "out.csv")
    with (folder / "out.csv").open(encoding="utf-8-sig") as file:
        return np.mean([row["label"] == label for row, (_, label) in zip(csv.DictReader(file), unseen, strict=True)])


def test_each_annotator_comes_once_and_the_server_ends_with_a_model(new_study, tiny_model, flead, tmp_path):
    study = new_study(tiny_model, tuning="linear", rounds=1, question=QUESTION, decision="macro_f1", privacy="plain")
    server = study.start_from_model().invite("ana", "bo").server()
    for name in ("ana", "bo"):
        study.labels(name, 260)
        flead(*study.client_command(name, "--once", "--done"))
    server.finish()
    [point] = study.store.record(1).curve
    assert point.is_estimate and point.sums.labels == pytest.approx(520, abs=4)
    assert "estimate" in (said := flead("status", study.folder.path)) and "held-out labels" not in said.lower()

    flead("export", study.folder.path, model := tmp_path / "model")
    flead("export", study.folder.path, model, "--force")
    assert right_share(flead, model, tmp_path) > 0.8
    assert len(json.loads((model / "config.json").read_text())["flead"]["preferences"]) == 3

    data, terms = packed_model(study.folder, pytest.fail), Kit.read(study.kit("ana")).terms
    unpack_model(data, terms, tiny_model, own := tmp_path / "own")
    files = [path.relative_to(model) for path in model.rglob("*") if path.is_file()]
    assert len(files) > 8 and all((model / file).read_bytes() == (own / file).read_bytes() for file in files)
    for damaged in (b"", data[:-1], re.sub(rb'(version\\": )\d', rb"\g<1>9", data)):
        with pytest.raises(UserError, match="is damaged, or comes from a newer"):
            unpack_model(damaged, terms, tiny_model, tmp_path / "other")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_an_export_gives_the_trained_logits_from_a_bare_text_or_pair(architecture, tmp_path):
    network = solved(save_encoder(tmp_path / "base", architecture), TrainingConfig(tuning="linear", question=QUESTION))
    items = [*TEXTS[:5], ("a great meal", "the trip was dire")]
    own, predictor = logits_of(network, items), exported(network, tmp_path / "model")
    assert own.std(0).min() > 0.05 and torch.allclose(predictor.logits(items, print).float(), own, atol=1e-3)


@pytest.mark.slow
def test_sentence_transformers_opens_an_export_with_no_flead(tiny_model, tmp_path):
    predictor = exported(solved(tiny_model, TrainingConfig(tuning="linear", question=QUESTION)), tmp_path / "model")
    code = TASKS[TASK].linear.usage.code.replace("path/to/this/folder", (tmp_path / "model").as_posix())
    code = f"import sys; sys.modules['flead_common'] = None\n{code.replace('A text to label', TEXTS[0][0])}"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert json.loads(printed.splitlines()[-1]) == pytest.approx(predictor.probabilities(TEXTS[:1], print)[0], abs=1e-4)


@pytest.mark.parametrize("dimensions", [4, 24])
def test_vectors_are_solved_and_the_cards_code_gives_the_same(dimensions, tmp_path, capsys):
    rows = np.random.default_rng(0).normal(size=(60, 6)) + 4 * np.tile(SHARES, 2)
    items = [(" ".join(map(str, row)),) for row in rows]
    network = solved("mlp-6", TrainingConfig(tuning="linear", dimensions=dimensions), items, "features")
    predictor = exported(network, tmp_path / "model")
    assert (predictor.logits(items, lambda *_: None).argmax(1).numpy() == SHARES.argmax(1)).mean() > 0.9
    exec(TASKS["features"].linear.usage.code.replace("path/to/this/folder", (tmp_path / "model").as_posix()), {})
    stock = json.loads(capsys.readouterr().out)
    assert stock == pytest.approx(logits_of(network, [("1 1 1 1 1 1",)]).softmax(-1)[0].tolist(), abs=1e-4)


def test_a_stock_pipeline_reads_the_question_beside_a_bare_text(tiny_model, tmp_path):
    from transformers import AutoTokenizer, pipeline

    network = Network(Base(TASK, tiny_model, "", LABELS), TrainingConfig(tuning="head", question=QUESTION))
    own = logits_of(network, TEXTS[:1]).softmax(-1)[0].tolist()
    exported(network, tmp_path / "model")
    classify = pipeline("text-classification", model=str(tmp_path / "model"), top_k=None)
    scores = {each["label"]: each["score"] for each in classify(list(TEXTS[0]))[0]}
    assert [scores[label] for label in LABELS] == pytest.approx(own, abs=1e-5)
    long, plain = "the trip " * 100, AutoTokenizer.from_pretrained(tiny_model)
    paired = plain(long, QUESTION, truncation="only_first", max_length=20)["input_ids"]
    assert classify.tokenizer(long, truncation=True, max_length=20)["input_ids"] == paired


def test_rounds_train_on_from_the_mean_of_each_annotators_linear_fit(tiny_model, flead, tmp_path):
    rows = [(text, label, label) for text, label in labelled(200)]
    with (pooled := tmp_path / "pooled.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label_1", "label_2"), *rows])
    settings = (f"model={tiny_model}", "start=linear", "dimensions=8", "rounds=3", "holdout=0.25")
    printed = flead("simulate", pooled, "--out", tmp_path / "model", *(f"--set={each}" for each in settings))
    untrained, first, _, last = map(float, re.findall(r"cross-entropy of ([\d.]+)", printed))
    assert last < first < 0.8 * untrained
    assert right_share(flead, tmp_path / "model", tmp_path) > 0.8


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"task": "images", "tuning": "linear"}, "tuning: linear is for text_classification, multi_label, features"),
        ({"task": "token_tagging", "start": "linear"}, "start: linear is for"),
        ({"task": "features", "question": "Is it?"}, "question: it is for text_classification"),
    ],
)
def test_a_task_that_cannot_use_a_setting_is_refused_at_once(values, message):
    with pytest.raises(UserError, match=message):
        settings_from({"labels": LABELS, **values})


def test_a_question_that_leaves_no_room_for_a_text_is_refused(tiny_model):
    with pytest.raises(UserError, match="question: it leaves no room"):
        Network(Base(TASK, tiny_model, "", LABELS), TrainingConfig(question="great " * 70))


def test_a_study_with_texts_projects_on_the_directions_in_which_they_differ(tiny_model, tmp_path, monkeypatch):
    # In this process, where torch is loaded already.
    monkeypatch.setattr("flead_server.rounds.startup.ChildProcess", lambda job: SimpleNamespace(wait=job))
    settings = {"start": "linear", "tuning": "head", "dimensions": 2, "model": str(tiny_model)}
    Study.create(tmp_path / "study", labels=LABELS, texts=[text for (text,) in TEXTS], **settings)
    folder = StudyFolder(tmp_path / "study")
    start = commit_round_zero(folder, folder.settings(), settle_terms(folder, folder.settings())).weights
    with closing(Runtime()) as lab:
        network = lab.load(folder.settings()).network
        vectors = vectors_of(network, sorted(set(TEXTS))).numpy()
        own, blind = (
            lab.start(replace(folder.settings(), has_texts=has, open_sample=0), TEXTS) for has in (True, False)
        )

    def variance_kept(weights):
        directions = np.linalg.qr(weights["head.projection.weight"].T).Q
        return (vectors @ directions).var(0).sum()

    most = np.linalg.eigvalsh(np.cov(vectors.T, bias=True))[-2:].sum()
    assert variance_kept(start) == pytest.approx(most, rel=0.02) == variance_kept(own)
    assert variance_kept(blind) < 0.9 * most
