import json
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from flead_common.scoring.votes import krippendorff_alpha
from flead_lab.evaluation.agreement import Agreement, Pairs
from flead_lab.evaluation.results import Corpus
from flead_lab.evaluation.stats import mtld, words
from tests.support import made_up

WIDE = "text,label_1,label_2,label_3\none two,a,a,a\nthree,a,b,\nfour five six,b,b,a\nseven,,,b\neight,,,\n"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
def test_each_pairs_kappa_is_scikit_learns(seed):
    corpus, _ = made_up.corpus(items=25, people=7, per_item=2 + seed, seed=seed)
    given = [{item: label for item, who, label in corpus.votes if who == person} for person in range(7)]
    expected = {
        (first, second): cohen_kappa_score(*([given[who][item] for item in both] for who in (first, second)))
        for first, second in combinations(range(7), 2)
        if (both := given[first].keys() & given[second].keys())
    }
    pairs = Pairs.of(corpus)
    found = dict(zip(zip(pairs.first, pairs.second, strict=True), pairs.kappa, strict=True))
    assert found == pytest.approx(expected, nan_ok=True)
    assert pairs.mean_kappa == pytest.approx(np.nanmean(list(expected.values())))


def test_fleiss_kappa_worked_out_by_hand():
    observed, chance = (1 + 1 / 3 + 1) / 3, (5 / 9) ** 2 + (4 / 9) ** 2
    given = [(0, 0, 0), (0, 0, 1), (1, 1, 1), (0,)]
    votes = np.array([(item, *vote) for item, own in enumerate(given) for vote in enumerate(own)])
    corpus = Corpus(("a", "b"), tuple("xyz"), [(text,) for text in "pqrs"], votes, np.full(4, -1))
    assert Agreement.of(corpus, Pairs.of(corpus)).fleiss_kappa == pytest.approx((observed - chance) / (1 - chance))


@pytest.mark.parametrize("level", ["nominal", "ordinal", "interval"])
def test_alpha_follows_its_definition_pair_by_pair(level):
    corpus, _ = made_up.corpus(items=15, people=4, labels="abcd")
    counts, scale = corpus.counts() * (np.random.default_rng(0).random((15, 4)) < 0.8), np.array([0.0, 1, 2, 7])
    units = [np.repeat(np.arange(4), row) for row in counts if row.sum() > 1]
    values = np.concatenate(units)
    used = np.bincount(values, minlength=4)

    def distance(low, high):
        between = used[low : high + 1].sum() - (used[low] + used[high]) / 2
        return {"nominal": low != high, "ordinal": between**2, "interval": (scale[low] - scale[high]) ** 2}[level]

    def spread(some):
        return sum(distance(*sorted(pair)) for pair in combinations(some, 2)) / (len(some) - 1)

    assert krippendorff_alpha(counts, level, scale) == pytest.approx(1 - sum(map(spread, units)) / spread(values))


def test_mtld_worked_out_by_hand():
    # Forwards, 'a b a' is a factor and 'c d' adds nothing. Backwards, 4 of 5 words are new: 0.2 / 0.28 of a factor.
    assert mtld(list("abacd")) == pytest.approx((5 / 1 + 5 / (0.2 / 0.28)) / 2)
    assert mtld(list("abc")) is None
    assert words("Don’t stop, #Año 2021! हिन्दी") == ["don't", "stop", "año", "2021", "हिन्दी"]


def test_the_counts_of_a_small_file(flead, tmp_path):
    (path := tmp_path / "wide.csv").write_text(WIDE)
    found = json.JSONDecoder().raw_decode(flead("stats", path, "--json"))[0]
    expected = {"items": 5, "annotators": 3, "labelled": 9, "unlabelled": 1, "unanimous": 1, "ties": 1}
    assert {key: found[key] for key in expected} == expected
    assert found["by_annotator"]["label_3"] == {"labelled": 3, "counts": {"a": 2, "b": 1}, "cohen_kappa": 0}
    assert (found["agreement"], found["cohen_kappa"]) == pytest.approx((4 / 9, 0.4 / 3))
    assert "0.133 (the mean of 3 pairs)" in flead("stats", path)


@pytest.mark.parametrize("content", ["text,label\nup,a\ndown,b\n", "text,label_1,label_2\nup,a,a\ndown,a,a\n"])
def test_agreement_that_is_not_defined_is_null(flead, tmp_path, content):
    (path := tmp_path / "labels.csv").write_text(content)
    found = json.JSONDecoder().raw_decode(flead("stats", path, "--json"))[0]
    assert [found[key] for key in ("cohen_kappa", "fleiss_kappa", "krippendorff_alpha")] == [None] * 3
    assert "n/a" in flead("stats", path)


def test_counted_votes_have_an_alpha_but_no_annotators(flead, tmp_path):
    (path := tmp_path / "counts.csv").write_text("text,votes_a,votes_b\nup,3,0\nacross,2,1\ndown,0,3\n")
    found = json.JSONDecoder().raw_decode(flead("stats", path, "--json"))[0]
    assert (found["annotators"], found["by_annotator"], found["cohen_kappa"]) == (0, {}, None)
    assert found["krippendorff_alpha"] == pytest.approx(1 - 8 * 1 / (5 * 4))


def test_a_scale_of_words_needs_its_order(flead, tmp_path):
    (path := tmp_path / "wide.csv").write_text(WIDE)
    assert "--labels" in flead("stats", path, "--ordered", status=2)
    assert "ordinal" in flead("stats", path, "--ordered", "--labels=b,a")


def test_stats_score_and_data_need_only_numpy(tmp_path):
    (path := tmp_path / "wide.csv").write_text(WIDE)
    (said := tmp_path / "said.csv").write_text("text,label\nthree,a\n")
    commands = [["stats", str(path)], ["score", str(said), str(path)], ["data", "list"]]
    code = (
        f"import sys; from flead.cli import main; statuses = list(map(main, {commands!r}));"
        "print(statuses, sorted(sys.modules.keys() & {'torch', 'flwr', 'scipy', 'pandas', 'sklearn'}))"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stdout.splitlines()[-1] == "[0, 0, 0] []"


@pytest.mark.parametrize(("language", "kappa", "ties"), [("uk", 0.6491, 9), ("sp", 0.6043, 14)])
def test_sentimp_has_its_known_kappa_and_the_papers_ties(flead, shared_datasets, language, kappa, ties):
    path = shared_datasets / "sentimp" / f"{language}_extended_without_discarded.csv"
    found = json.loads(flead("stats", path, "--alias=--1=-1", "--json"))
    assert (round(found["cohen_kappa"], 4), found["ties"]) == (kappa, ties)
