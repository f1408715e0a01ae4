import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from flead_common.errors import UserError
from flead_common.items.annotations import Word
from flead_lab.evaluation.inference import RESAMPLES, Resampler, ScoredRun
from flead_lab.evaluation.label_types import NO_GOLD
from flead_lab.evaluation.metrics import Reference, cross_entropy
from flead_lab.evaluation.results import Corpus, Results, Run
from flead_lab.evaluation.summary import summary
from tests.support import made_up


def unanimous(truth, texts=None):
    votes = np.array([(item, 0, label) for item, label in enumerate(truth)])
    texts = texts or [(f"text {item}",) for item in range(len(truth))]
    return Corpus(("a", "b"), ("ann",), texts, votes, np.full(len(truth), NO_GOLD))


def saying(method, labels, width=2, **more):
    probabilities = np.eye(width)[list(labels)] * 0.7 + 0.3 / width
    return Run(method=method, items=np.arange(len(labels)), probabilities=probabilities, **more)


def of(corpus, *runs):
    return summary(Results(name="x", corpus=corpus, runs=runs))


def test_a_score_is_the_mean_over_folds_and_seeds():
    results = made_up.results({"flead": 0.5, "majority": 2}, seeds=2, folds=3)
    found, truth = json.loads(json.dumps(summary(results), allow_nan=False)), results.corpus.truth(0)
    means = {
        method: np.mean(
            [
                f1_score(truth[run.items], run.probabilities.argmax(axis=1), average="macro")
                for run in results.runs
                if run.method == method
            ]
        )
        for method in ("flead", "majority")
    }
    assert found["methods"]["flead"]["macro_f1"]["mean"] == pytest.approx(means["flead"])
    assert found["methods"]["flead"]["relative_gain"]["mean"] == pytest.approx(means["flead"] / means["majority"])
    assert found["against_vote"]["flead"]["macro_f1"]["mean"] == pytest.approx(means["flead"] - means["majority"])
    assert all(score["low"] <= score["mean"] <= score["high"] for score in found["methods"]["flead"].values())


def test_the_interval_of_a_mean_is_near_students():
    results = made_up.results({"flead": 0.5}, folds=1, items=400)
    run = results.runs[0]
    losses = cross_entropy(run.probabilities, Reference.of(results.corpus).at(run.items).targets)
    found = summary(results)["methods"]["flead"]["cross_entropy"]
    expected = stats.ttest_1samp(losses, 0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=0.1 * (expected.high - expected.low))


@pytest.mark.parametrize(("wins", "losses"), [(3, 0), (9, 1), (12, 8)])
def test_the_paired_test_of_accuracy_is_mcnemars(wins, losses):
    ours, theirs = [0] * wins + [1] * losses + [0] * 30, [1] * wins + [0] * losses + [0] * 30
    gap = of(unanimous([0] * len(ours)), saying("flead", ours), saying("majority", theirs))["against_vote"]["flead"]
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert gap["accuracy"]["p"] == pytest.approx(expected, abs=4 * np.sqrt(expected / 2000))
    assert gap["accuracy"]["outcome"] == ("better" if expected < 0.05 else "noise")


def test_the_words_of_a_sentence_count_as_one_draw():
    runs = saying("flead", [0] * 40), saying("majority", [1] * 20 + [0] * 20)
    words = [Word(f"sentence {at // 10} " + "w " * 9, str(at % 10 + 1)) for at in range(40)]
    apart, together = (of(unanimous([0] * 40, texts), *runs)["against_vote"]["flead"] for texts in (None, words))
    assert (apart["accuracy"]["outcome"], together["accuracy"]["outcome"]) == ("better", "noise")
    assert together["accuracy"]["p"] == pytest.approx(0.5, abs=0.05)


def test_a_win_that_one_seed_of_two_reverses_is_noise():
    ours = saying("flead", [0] * 100), saying("flead", [1] * 45 + [0] * 55, seed=1)
    theirs = (saying("majority", [1] * 40 + [0] * 60, seed=seed) for seed in (0, 1))
    gap = of(unanimous([0] * 100), *ours, *theirs)["against_vote"]["flead"]["accuracy"]
    assert gap["mean"] == pytest.approx(0.175) and gap["low"] < 0 and gap["outcome"] == "noise"


@pytest.mark.parametrize(
    ("noises", "start"),
    [
        ({"flead": 0.2, "majority": 3}, "FLEAD beats the majority vote in macro-F1"),
        ({"flead": 3, "majority": 0.2}, "FLEAD loses to the majority vote in macro-F1"),
        ({"flead": 0, "majority": 0}, "FLEAD is within noise of the majority vote in macro-F1"),
        ({"fl-random": 0.2, "majority": 3}, "FL-random beats"),
        ({"flead": 1, "soft": 1}, "There is no verdict"),
    ],
)
def test_the_verdict_says_what_happened(noises, start):
    found = summary(made_up.results(noises))
    assert found["verdict"].startswith(start)
    assert ("no verdict on FLEAD" in found["verdict"]) == ({"flead", "majority"} != set(noises))
    assert (found["soft_verdict"] is not None) == ("soft" in noises)


def test_shared_mistakes_worked_out_by_hand():
    votes = [(item, person, label) for item in range(4) for person, label in enumerate([0, 0, 1])]
    corpus = Corpus(("a", "b", "c"), ("x", "y", "z"), [(text,) for text in "pqrs"], np.array(votes), np.full(4, -1))
    found = of(corpus, saying("flead", [1, 1, 2, 0], 3), saying("majority", [1, 2, 0, 2], 3))
    assert found["shared_mistakes"]["flead"] == {"mistakes": 2, "method": 1.0, "vote": 0.5}
    assert found["methods"]["flead"]["any_annotator"]["mean"] == pytest.approx(2 / 3)


def test_a_subset_is_scored_against_its_own_annotators_and_a_variant_apart():
    votes = np.array([(0, 0, 0), (0, 1, 1), (0, 2, 1), (1, 0, 0), (1, 1, 1), (1, 2, 1), (2, 1, 1)])
    corpus = Corpus(("a", "b"), ("x", "y", "z"), [("p",), ("q",), ("r",)], votes, np.full(3, NO_GOLD))
    run = saying("flead", [0, 0, 0], variant="one")
    found = of(corpus, replace(run, annotators=("x",)), run, saying("flead", [1, 1, 1], variant="two"))
    parts = found, found["variants"]["two"], found["subsets"][0]
    assert [(part["methods"]["flead"]["accuracy"]["mean"], part["test_items"]) for part in parts] == [
        (0, 3),
        (1, 3),
        (1, 2),
    ]


def test_intervals_take_about_a_byte_for_each_item_and_resample():
    items = np.arange(3000)
    run = ScoredRun.of(saying("flead", items % 2), Reference.of(unanimous(items % 2)))
    tracemalloc.start()
    try:
        Resampler(items, items, 0).draws({(0, 0): run})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * RESAMPLES * len(items)


def test_a_run_that_diverged_is_named():
    with pytest.raises(UserError, match="flead diverged"):
        of(unanimous([0]), replace(saying("flead", [0]), probabilities=np.full((1, 2), np.nan)))
