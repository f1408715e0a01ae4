import json

import numpy as np
import pytest

import flead as api
from flead.cli import main
from flead_lab.auditing.attacks import Target, recovered, strongest
from flead_lab.auditing.findings import Recovered, TwoSums
from flead_lab.auditing.solving import solved
from tests.support.pools import LINEAR, QUICK, flags, write_pool

MEMORISING = {"tuning": "full", "learning_rate": 0.005, "local_epochs": 15, "rounds": 2, "holdout": 0}


def test_a_plain_update_gives_dissent_away_and_a_sum_or_noise_hides_it(tiny_model, tmp_path, capsys):
    pool = write_pool(tmp_path / "pool.csv", 60, list("abcde"), dissent=0.3)
    assert main(["audit", str(pool), "--epsilons=0.5", "--json", *flags(tiny_model, **MEMORISING)]) == 0
    found = json.loads(capsys.readouterr().out)
    rows = {(row["privacy"], row["label_epsilon"], row["repeated_round"]): row for row in found["findings"]}
    dissent = {setting: row["recovered"]["dissenting"] for setting, row in rows.items()}
    assert (found["annotators"], found["labels"], found["test_items"], len(rows)) == (5, 5 * 48, 12, 6)
    assert dissent["plain", None, False] > rows["plain", None, False]["final_model"]["dissenting"] + 0.3
    assert dissent["plain", None, False] > dissent["secure", None, False] + 0.3
    assert dissent["plain", None, False] >= dissent["secure", None, True] >= dissent["secure", None, False]
    assert rows["plain", 0.5, False]["recovered"]["labels"] < rows["plain", None, False]["recovered"]["labels"] - 0.2
    assert rows["plain", 0.5, False]["cross_entropy"] > rows["plain", None, False]["cross_entropy"]


def test_attacking_changes_nothing_in_the_study(flead, tiny_model, tmp_path):
    pool, settings = write_pool(tmp_path / "pool.csv"), {**QUICK, "model": str(tiny_model)}
    hardware, pooled = api.Hardware(threads=1), api.read(pool)
    plain, secure = api.audit(pooled, settings, epsilons=[], hardware=hardware).findings
    results = api.compare(pooled, api.Plan(methods=["flead"], settings=settings, only_folds=[0]), hardware=hardware)
    expected = api.summary(results)["methods"]["flead"]["cross_entropy"]["mean"]
    assert abs(plain.cross_entropy - expected) < 1e-9
    assert (secure.privacy, secure.repeated_round) == ("secure", False)
    assert "Server recovers" in flead("audit", pool, "--epsilons=none", *flags(tiny_model))


def test_an_attack_that_only_contradicts_the_consensus_does_not_count():
    targets = {"a": Target(np.array([0, 0, 0, 1, 1]), np.zeros(5, int))}

    def saying(*labels):
        return lambda _: np.eye(2)[list(labels)]

    guess = recovered(saying(0, 0, 0, 0, 0), targets)
    assert guess == Recovered(0.6, 0.0)
    assert strongest([saying(1, 1, 1, 1, 1)], guess, targets) == guess
    assert strongest([saying(0, 0, 0, 1, 0), saying(1, 1, 0, 1, 1)], guess, targets) == Recovered(0.8, 1.0)


@pytest.mark.parametrize(("items", "least", "most"), [(20, 1.0, 1.0), (250, 0.3, 0.6)])
def test_a_sum_is_solved_for_its_votes_only_if_it_has_few_items(items, least, most):
    draw = np.random.default_rng(0)
    vectors, votes = draw.normal(size=(items, 25)), draw.integers(3, size=items)
    found = solved(vectors, vectors.T @ np.eye(3)[votes], np.zeros((items, 3)), np.eye(3))
    assert least <= (found.argmax(axis=1) == votes).mean() <= most


def test_the_difference_of_two_exact_sums_gives_a_new_batch_away_and_noise_hides_it(tiny_model, tmp_path):
    pool = api.read(write_pool(tmp_path / "pool.csv", 700, list("abcd"), dissent=0.5))
    settings = {**LINEAR, "model": str(tiny_model), "dimensions": 12}
    exact, noisy, again = (
        api.audit(pool, settings | own, epsilons=[], overlap=1) for own in ({"sum_noise": 0}, {}, {})
    )
    assert noisy == again
    assert [each.event for each in noisy.differences] == ["withdrawal", "new batch"]
    assert (exact.labels, exact.differences[1].labels) == (560, 140)
    assert exact.differences[1].recovered.labels > 0.9
    bare, hidden = (each.recovered.above(each.final_model) for each in (exact.differences[1], noisy.differences[1]))
    # From seed to seed, these run from 0.5 to 0.85, and from 0 to 0.12.
    assert bare > 0.4 and hidden < 0.2


@pytest.mark.parametrize(
    ("labels", "dissenting", "tells"), [(0.75, 0.29, False), (0.7, 0.31, True), (0.81, None, True)]
)
def test_a_difference_tells_if_it_gains_ten_points_on_the_final_model(labels, dissenting, tells):
    assert TwoSums("new batch", None, 100, 20, Recovered(labels, dissenting), Recovered(0.7, 0.2)).is_telling == tells
