import csv
import json
import random
import time
from dataclasses import replace

import numpy as np
import pytest

import flead as api
from flead.cli import main
from flead_common.items.annotations import Word, group_key
from flead_common.learning.network import Network
from flead_common.study.presets import PRESETS, settings_from
from flead_lab.compare.jobs import SOFTMAX_NOTE
from flead_lab.evaluation import splits
from flead_lab.evaluation.label_types import NO_GOLD
from flead_lab.evaluation.results import Corpus
from flead_lab.methods import METHODS, pooled_training
from tests.support.pools import LINEAR, QUICK, flags, write_pool
from tests.support.tiny import LABELS, labelled


def compared(pool, model, test=None, runs=None, **plan):
    settings = {**QUICK, "model": str(model), **plan.pop("settings", {})}
    plan = api.Plan(**{"folds": 3, "only_folds": [0], "settings": settings, **plan})
    return api.compare(api.read(pool), plan, test=test and api.read(test), runs=runs, hardware=api.Hardware(threads=1))


@pytest.mark.slow
def test_the_command_prints_only_json_writes_a_report_and_resumes(tiny_model, tmp_path, capsys):
    pool, out = write_pool(tmp_path / "pool.csv"), tmp_path / "out"
    command = ["compare", str(pool), "--folds=2", "--seeds=2", f"--out={out}", "--json", *flags(tiny_model)]
    assert main(command) == 0
    first = json.loads(capsys.readouterr().out)
    assert list(first["methods"]) == ["flead", "majority", "soft"]
    assert all(0.5 < scores["accuracy"]["mean"] <= 1 for scores in first["methods"].values())
    assert first["verdict"] in (out / "report.html").read_text(encoding="utf-8")

    kept = sorted((out / "runs").iterdir())
    kept[0].unlink()
    kept[-1].write_bytes(kept[-1].read_bytes()[:200])
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "10 of the 12 runs were done before" in printed.err
    assert json.loads(printed.out)["methods"] == first["methods"]


@pytest.mark.slow
def test_every_method_learns_and_no_two_are_the_same(tiny_model, tmp_path):
    results = compared(write_pool(tmp_path / "pool.csv", 150, dissent=0.35), tiny_model, methods=["all"])
    accuracy = {name: scores["accuracy"]["mean"] for name, scores in api.summary(results)["methods"].items()}
    assert set(accuracy) == set(METHODS) - {"gppl"}
    floor = accuracy.pop("majority-class")
    assert min(accuracy.values()) > floor + 0.1
    assert all(run.probabilities.sum(axis=1) == pytest.approx(1) for run in results.runs)
    assert len({run.probabilities.tobytes() for run in results.runs}) == len(results.runs)


@pytest.mark.slow
def test_one_visit_with_no_noise_is_level_with_pooled_labels(tiny_model, tmp_path):
    """There are enough texts for a query direction in each of the tiny model's dimensions. With fewer it is behind."""
    settings = {**LINEAR, "privacy": "plain"}
    results = compared(write_pool(tmp_path / "pool.csv", 780), tiny_model, methods=["all"], settings=settings)
    losses = {name: scores["cross_entropy"]["mean"] for name, scores in api.summary(results)["methods"].items()}
    assert {"ensemble", "dawid-skene"} <= set(losses) and not {"multi-task", "best-annotator"} & set(losses)
    assert losses["flead"] == pytest.approx(losses["soft"], rel=0.03)
    assert losses["flead"] < losses["majority-class"] - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("start", ["linear", "frequencies"])
def test_pooled_methods_start_where_the_federation_does(tiny_model, tmp_path, start):
    """Their rate is too low for any step to count, and most labels are 'good'."""
    header, *rows = write_pool(tmp_path / "all.csv", 360, dissent=0).read_text().splitlines()
    rare = {row.split(",")[0] for row in rows if not row.endswith("good") and len(row.split(",")[0]) % 3}
    (pool := tmp_path / "pool.csv").write_text("\n".join([header, *(r for r in rows if r.split(",")[0] not in rare)]))
    settings = {"start": start, "dimensions": 6, "rounds": 1, "learning_rate": 1e-9}
    ours, *pooled = compared(pool, tiny_model, methods=["flead", "soft", "multi-task"], settings=settings).runs
    assert ours.probabilities.mean(axis=0).max() > 0.5
    assert [np.abs(run.probabilities - ours.probabilities).mean() for run in pooled] == pytest.approx([0, 0], abs=0.07)


def test_labels_are_chosen_as_the_decision_says_also_in_a_kept_run(tiny_model, tmp_path):
    pool, settings = write_pool(tmp_path / "pool.csv", 60), {"decision": "macro_f1"}
    first, kept = (
        compared(pool, tiny_model, runs=tmp_path, methods=["majority-class"], settings=settings) for _ in "ab"
    )
    assert max(first.runs[0].preferences) > 1 and list(first.runs[0].preferences) == list(kept.runs[0].preferences)
    for at, label in enumerate(first.corpus.labels):
        found = api.summary(
            replace(first, runs=[replace(first.runs[0], preferences=[1 + 99 * (at == k) for k in range(3)])])
        )
        share = (first.corpus.truth(0)[first.runs[0].items] == at).mean()
        assert found["methods"]["majority-class"]["accuracy"]["mean"] == pytest.approx(share), label


@pytest.mark.slow
def test_nothing_is_learnt_from_test_labels_gold_labels_or_the_order_of_rows(tiny_model, tmp_path):
    pool = write_pool(tmp_path / "pool.csv", rows=slice(70))
    test = write_pool(tmp_path / "test.csv", rows=slice(60, None))
    methods = ["flead", "majority", "multi-task", "dawid-skene"]
    first = compared(pool, tiny_model, test, methods=methods)
    assert any("10 items that the test file has too" in note for note in first.notes)

    _, *rows = csv.reader(write_pool(pool, rows=slice(60)).read_text().splitlines())
    random.Random(0).shuffle(rows)
    with pool.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "annotator", "label", "gold"), *((*row, "bad") for row in rows)])
    second = compared(pool, tiny_model, write_pool(test, dissent=1.0, rows=slice(60, None)), methods=methods)
    for ours, theirs in zip(first.runs, second.runs, strict=True):
        np.testing.assert_array_equal(ours.probabilities, theirs.probabilities)


@pytest.mark.slow
def test_every_method_gets_the_same_passes_and_its_best_held_out_round(tiny_model, tmp_path):
    pool = write_pool(tmp_path / "pool.csv", 120, ["a", "b", "c", "d"], dissent=0.6)
    runs = compared(pool, tiny_model, settings={"rounds": 8, "learning_rate": 0.05}).runs
    assert [len(run.curve) for run in runs] == [8, 8, 8]
    for run in runs:
        losses = [point.cross_entropy for point in run.curve]
        assert losses[run.chosen_round - 1] < min([min(losses) + 0.07, *losses[run.chosen_round :]])
    assert any(run.chosen_round < 8 for run in runs)
    sampled = compared(pool, tiny_model, methods=["flead", "soft"], settings={"rounds": 6, "sample": 2}).runs
    assert [len(run.curve) for run in sampled] == [6, 3]


def test_the_first_method_is_not_charged_for_filling_the_cache(tiny_model, tmp_path, monkeypatch):
    """On a clock that ticks once for each item that the frozen layers read, and once for each training."""
    ticks, fill, fit = [], Network.fill_cache, pooled_training.fit
    monkeypatch.setattr(time, "process_time", lambda: len(ticks))
    monkeypatch.setattr(Network, "fill_cache", lambda own, inputs, _: fill(own, inputs, lambda *_: ticks.append(1)))
    monkeypatch.setattr(pooled_training, "fit", lambda *given, **more: ticks.append(1) or fit(*given, **more))
    monkeypatch.setenv("FLEAD_CACHE_DIR", str(tmp_path))
    runs = compared(write_pool(tmp_path / "pool.csv", 30), tiny_model, methods=["soft", "majority"]).runs
    assert ([run.seconds for run in runs], len(ticks)) == ([3, 3], 36)


@pytest.mark.slow
def test_sweeps_subsets_and_a_methods_own_settings(tiny_model, tmp_path):
    pool, settings = write_pool(tmp_path / "pool.csv", 60), {"rounds": 1, "majority.rounds": 2}
    plan = {"methods": ["flead", "majority"], "sweep": {"tuning": ["head", "lora"]}, "subsets": [2]}
    results = compared(pool, tiny_model, settings=settings, **plan)
    found = api.summary(results)
    assert list(found["variants"]) == ["tuning=head", "tuning=lora"]
    assert {run.annotators for run in results.runs} == {(), ("ana", "bo"), ("ana", "cy"), ("bo", "cy")}
    assert {(run.method, len(run.curve)) for run in results.runs} == {("flead", 1), ("majority", 2)}
    assert len({run.probabilities.tobytes() for run in results.runs if run.method == "flead"}) == 8


def test_the_softmax_target_gets_a_temperature_of_its_own(tiny_model, tmp_path):
    pool = write_pool(tmp_path / "pool.csv", 150, ["ana", "bo"], dissent=0)
    exported, softened = (
        compared(pool, tiny_model, methods=["flead"], soft_target=kind) for kind in ("votes", "softmax")
    )
    before, after = (
        api.summary(replace(each, soft_target="softmax"))["methods"]["flead"] for each in (exported, softened)
    )
    assert after["cross_entropy"]["mean"] < before["cross_entropy"]["mean"]
    assert after["accuracy"] == before["accuracy"]
    assert softened.notes[-1] == SOFTMAX_NOTE


def test_anonymous_votes_are_dealt_out_and_called_fl_random(flead, tiny_model, tmp_path):
    with (pool := tmp_path / "pool.csv").open("w", newline="") as file:
        rows = [(text, *(3 if each == label else 1 for each in LABELS)) for text, label in labelled(60)]
        csv.writer(file).writerows([("text", *(f"votes_{label}" for label in LABELS)), *rows])
    results = compared(pool, tiny_model)
    assert [run.method for run in results.runs] == ["fl-random", "majority", "soft"]
    assert "FL-random" in api.summary(results)["verdict"]
    assert "who cast each vote" in flead("compare", pool, "--methods=ensemble", *flags(tiny_model), status=2)


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_each_item_once_and_never_part_a_group(seed):
    draw = random.Random(seed)
    sentences = [f"sentence {draw.randrange(30)} ends" for _ in range(60)]
    texts = [Word(sentence, str(position)) for sentence in sentences for position in (1, 2, 3)]
    votes = np.array([(item, 0, 0) for item in range(len(texts))])
    folds = splits.folds(Corpus(("a", "b"), ("x",), texts, votes, np.full(len(texts), NO_GOLD)), 2 + seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(texts)))
    for training, test in folds:
        assert len(training) + len(test) == len(texts)
        assert not {group_key(texts[item]) for item in training} & {group_key(texts[item]) for item in test}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--methods=flead,sofft"], "Did you mean 'soft'"),
        (["--methods=crowd-layer", "--set=tuning=linear"], "gradient steps"),
        (["--methods=gppl"], "does not suit the task"),
        (["--set=vote.rounds=2"], "no method 'vote'"),
        (["--sweep=rounds=1,many"], "rounds: 'many'"),
        (["--sweep=seed=1,2"], "--seeds"),
        (["--set=majority.seed=7"], "the same for every method"),
        (["--methods=all,typo"], "no method 'typo'"),
        (["--set=aliases={pos: [a]}"], "aliases"),
        (["--subsets=3"], "below the file's 3 annotators"),
        (["--only-fold=5"], "from 0 to 4"),
        (["--folds=99"], "fewer folds"),
        (["--ordered"], "--set labels="),
    ],
)
def test_a_plan_that_cannot_run_is_refused_before_any_training(flead, tiny_model, tmp_path, arguments, words):
    pool, out = write_pool(tmp_path / "pool.csv", 30), tmp_path / "out"
    assert words in flead("compare", pool, "--out", out, *flags(tiny_model), *arguments, status=2)
    assert not out.exists()


def test_the_papers_presets_have_its_epochs_and_yield_to_what_is_set():
    epochs = {name: settings_from({"labels": "a,b", "preset": name}) for name in PRESETS if name.startswith("paper")}
    assert {each.epochs * each.rounds for each in epochs.values()} == {250, 300, 200}
    chosen = settings_from({"labels": "a,b", "preset": "paper-sentimp", "rounds": 2})
    assert (chosen.tuning, chosen.rate, chosen.batch_size, chosen.rounds) == ("full", 5e-5, 16, 2)


def test_the_api_has_all_that_it_names():
    assert all(getattr(api, name).__name__ == name for name in api.__all__)
