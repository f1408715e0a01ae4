"""The lab under `task: multi_label`."""

import csv
import math
import random
from dataclasses import asdict

import numpy as np
import pytest
from sklearn import metrics

import flead as api
from flead_common.scoring.votes import krippendorff_alpha
from flead_lab.evaluation.agreement import Agreement, Pairs
from flead_lab.evaluation.label_types import NO_GOLD, MultiLabel
from flead_lab.evaluation.metrics import Reference, scores
from flead_lab.evaluation.results import Corpus
from tests.support.pools import LINEAR, QUICK
from tests.support.tiny import CUES, FILLER, LABELS

SETS = {"task": "multi_label"}
VOTES = {"one": ("a;b", "b;a", "a"), "two": ("none", "none", "b"), "three": ("b", "b", "b")}


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.fixture
def votes(tmp_path):
    rows = [(text, name, value) for text, values in VOTES.items() for name, value in zip("xyz", values, strict=True)]
    return write(tmp_path / "votes.csv", [("text", "annotator", "label"), *rows])


def pool_of_sets(path, count, slips=0.1):
    draw, rows = random.Random(0), {}
    while len(rows) < count:
        has = [label for label in LABELS if draw.random() < 0.35]
        rows[" ".join([*draw.choices(FILLER, k=3), *(word for label in has for word in CUES[label])])] = has
    said = (
        (text, name, ";".join(label for label in LABELS if (label in has) != (draw.random() < slips)) or "none")
        for text, has in rows.items()
        for name in "xyz"
    )
    return write(path, [("text", "annotator", "label"), *said])


def random_corpus(seed):
    draw, sets = np.random.default_rng(seed), ("a", "a;b", "a;b;c", "b;c", "c", "none")
    votes = [(item, who, draw.integers(6)) for item in range(40) for who in range(1 + 2 * (item % 3))]
    texts = [(str(item),) for item in range(40)]
    return Corpus(
        tuple("abc"), tuple("vwxyz"), texts, np.array(votes), np.full(40, NO_GOLD), label_type=MultiLabel(sets)
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_metrics_are_scikit_learns(seed):
    reference, yes = Reference.of(random_corpus(seed)), np.random.default_rng(seed).random((40, 3))
    found, truth, shares = scores(np.stack([1 - yes, yes], -1), reference), reference.truth, reference.targets[..., 1]
    assert (truth == (shares > 0.5)).all()
    for average in ("micro", "macro", "weighted"):
        assert found[f"{average}_f1"] == pytest.approx(metrics.f1_score(truth, yes > 0.5, average=average))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truth, yes > 0.5))
    assert found["cross_entropy"] == pytest.approx(-(shares * np.log(yes) + (1 - shares) * np.log(1 - yes)).mean())


@pytest.mark.parametrize("seed", range(3))
def test_equal_sets_agree_as_classes_do(seed):
    corpus = random_corpus(seed)
    classes = Corpus(corpus.answers, corpus.annotators, corpus.texts, corpus.votes, corpus.gold)
    found = Agreement.of(corpus, Pairs.of(corpus))
    assert found.krippendorff_alpha == pytest.approx(krippendorff_alpha(classes.counts()))
    assert found == Agreement.of(classes, Pairs.of(classes))


def test_masi_gives_more_credit_to_a_subset_than_to_an_overlap():
    distances = MultiLabel(("a;b", "a", "b;c", "none")).overlap_distances(tuple("abc"))
    assert distances[0] == pytest.approx([0, 1 - 1 / 2 * 2 / 3, 1 - 1 / 3 * 1 / 3, 1])
    assert distances[3].tolist() == [1, 1, 1, 0]


def test_stats_gives_agreement_for_each_label_and_for_the_sets(flead, votes):
    found = asdict(api.stats(api.read(votes, api.ReadOptions(**SETS))))
    assert (found["counts"], found["unanimous"], found["by_label"]["b"]["items"]) == ({"a": 3, "b": 6}, 1, 2)
    assert found["agreement"] == pytest.approx(5 / 9)
    assert [own["agreement"] for own in found["label_agreement"].values()] == pytest.approx([1, 5 / 9])
    assert found["label_agreement"]["b"]["krippendorff_alpha"] == pytest.approx(1 - 8 * 2 / 18)
    # Of the 36 pairs of votes, 2 are a;b with a and 8 are a;b with b, at 2/3 each. Another 18 differ wholly.
    assert found["masi_alpha"] == pytest.approx(1 - 8 * (2 / 3 + 1) / (10 * 2 / 3 + 18))
    assert "(MASI)" in flead("stats", votes, "--task=multi_label")
    assert "multi_label" in flead("stats", votes, "--task=multi_label", "--ordered", status=2)


def test_score_takes_sets_or_their_probabilities(flead, votes, tmp_path):
    rows = [("one", 0.9, 0.4, "a"), ("two", 0.2, 0.1, "none"), ("three", 0.6, 0.8, "b; a")]
    whole = write(tmp_path / "whole.csv", [("text", "p_a", "p_b", "label"), *rows])
    only_sets = write(tmp_path / "sets.csv", [("text", "label"), *(row[::3] for row in rows)])
    only_chances = write(tmp_path / "chances.csv", [("text", "p_a", "p_b"), *(row[:3] for row in rows)])
    for said in (only_sets, only_chances, whole):
        found = api.score(said, votes, task="multi_label")
        assert (found.accuracy, found.micro_f1, found.any_annotator) == pytest.approx((1 / 3, 2 / 3, 1 / 2))
    assert found.by_label["a"].cross_entropy == pytest.approx(-math.log(0.9 * 0.8 * 0.4) / 3)
    assert "Micro-F1" in flead("score", whole, votes, "--task=multi_label")
    logits = write(tmp_path / "logits.csv", [("text", "p_a", "p_b"), ("one", 2, -1)])
    assert "not logits" in flead("score", logits, votes, "--task=multi_label", status=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "methods"),
    [
        (QUICK, ["flead", "majority", "soft", "multi-task", "majority-class"]),
        (LINEAR, ["flead", "majority", "soft", "ensemble", "dawid-skene", "majority-class"]),
    ],
    ids=["head", "linear"],
)
def test_every_kind_of_method_learns_sets_and_the_report_is_written(tiny_model, tmp_path, settings, methods):
    settings = {**settings, **SETS, "model": str(tiny_model)}
    plan = api.Plan(methods=methods, settings=settings, folds=4, only_folds=[0])
    results = api.compare(pool_of_sets(tmp_path / "pool.csv", 160), plan, hardware=api.Hardware(threads=1))
    found = api.summary(results)
    *losses, without_model = (own["cross_entropy"]["mean"] for own in found["methods"].values())
    assert max(losses) < without_model - 0.03
    assert "Micro-F1" in api.write_report(results, tmp_path / "report", found).read_text(encoding="utf-8")


def test_the_audit_solves_exact_uploads_of_sets_and_not_their_noised_sum(tiny_model, tmp_path):
    settings = {**LINEAR, **SETS, "model": str(tiny_model), "has_texts": False, "dimensions": 16}
    done = api.audit(pool_of_sets(tmp_path / "pool.csv", 200, 0.25), settings, epsilons=[], overlap=1)
    plain, secure = (each.recovered.labels - each.final_model.labels for each in done.findings)
    assert done.labels == 3 * 160 and plain > 0.1 > secure
    assert all(each.plain > each.secure for each in done.searches)
