import json

import numpy as np
import pytest

import flead as api
from flead.cli import main
from flead_lab.auditing.attacks import Targets, reconstruct_votes
from flead_lab.auditing.findings import Recovered, TwoSums
from tests.support.pools import LINEAR, QUICK, flags, write_pool

MEMORISING = {"tuning": "full", "learning_rate": 0.005, "local_epochs": 15, "rounds": 2, "holdout": 0}


@pytest.mark.slow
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


@pytest.mark.slow
def test_attacking_changes_nothing_in_the_study(flead, tiny_model, tmp_path):
    pool, settings = write_pool(tmp_path / "pool.csv"), {**QUICK, "model": str(tiny_model)}
    hardware, pooled = api.Hardware(threads=1), api.read(pool)
    plain, secure = api.audit(pooled, settings, epsilons=[], hardware=hardware).findings
    results = api.compare(pooled, api.Plan(methods=["flead"], settings=settings, only_folds=[0]), hardware=hardware)
    expected = api.summary(results)["methods"]["flead"]["cross_entropy"]["mean"]
    assert abs(plain.cross_entropy - expected) < 1e-9
    assert (secure.privacy, secure.repeated_round) == ("secure", False)
    assert "Server recovers" in flead("audit", pool, "--epsilons=none", *flags(tiny_model, rounds=1))


def test_an_attack_that_only_contradicts_the_consensus_does_not_count():
    labels = np.array([0, 0, 0, 1, 1])
    targets, final = Targets(labels, labels != 0, {"a": slice(5)}), np.eye(2)[[0, 0, 0, 0, 0]]
    assert targets.strongest(final, np.eye(2)[[[1, 1, 1, 1, 1]]]) == (Recovered(0.6, 0.0), Recovered(0.6, 0.0))
    assert targets.strongest(final, np.eye(2)[[[0, 0, 0, 1, 0], [1, 1, 0, 1, 1]]])[0] == Recovered(0.8, 1.0)


@pytest.mark.parametrize(("items", "least", "most"), [(20, 1.0, 1.0), (250, 0.3, 0.6)])
def test_a_sum_is_solved_for_its_votes_only_if_it_has_few_items(items, least, most):
    draw = np.random.default_rng(0)
    vectors, votes = draw.normal(size=(items, 25)), draw.integers(3, size=items)
    found = reconstruct_votes(vectors, vectors.T @ np.eye(3)[votes], np.zeros((items, 3)), np.eye(3))
    assert least <= (found.argmax(axis=1) == votes).mean() <= most


def gain(found):
    return found.recovered.above(found.final_model)


@pytest.mark.slow
@pytest.mark.parametrize("has_texts", [True, False], ids=["the server's texts", "own texts"])
def test_each_attack_on_one_visit_works_on_exact_uploads_and_fails_on_the_noised_sum(tiny_model, tmp_path, has_texts):
    pool = write_pool(tmp_path / "pool.csv", 300, list("abcdef"), dissent=0.5)
    settings = {**LINEAR, "model": str(tiny_model), "has_texts": has_texts, "dimensions": 16}
    done = api.audit(pool, settings, epsilons=[], overlap=1)
    (plain, secure), (withdrawal, batch), (unsure, rare, counts) = done.findings, done.differences, done.searches
    assert (done.labels, batch.labels) == (240, 60)
    assert gain(plain) > 0.5 and gain(secure) < 0.2 and batch.recovered.labels < 0.75
    # The bound allows a few points. With no noise on the upload, they are about 50.
    assert withdrawal.recovered.above(withdrawal.control) < 0.1
    assert [each.sought for each in done.searches] == ["unsure", "rare label", "label counts"]
    assert unsure.plain == counts.plain == 1 and rare.plain > 0.9
    assert max(each.secure - each.final_model for each in done.searches) < 0.2


def test_a_small_batch_is_solved_if_its_sum_has_little_noise(tiny_model, tmp_path):
    pool = write_pool(tmp_path / "pool.csv", 150, dissent=0.5)
    settings = {**LINEAR, "model": str(tiny_model), "has_texts": False, "dimensions": 16, "epsilon": 100}
    (batch,) = api.audit(pool, settings, epsilons=[], overlap=1).differences
    assert gain(batch) > 0.5 and batch.is_telling


@pytest.mark.slow
def test_a_withdrawal_with_too_little_noise_gains_on_its_control(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("flead_lab.simulation.one_visit.WITHDRAWAL_FACTOR", 0)
    pool = write_pool(tmp_path / "pool.csv", 300, list("abcdef"), dissent=0.5)
    withdrawal, _ = api.audit(pool, {**LINEAR, "model": str(tiny_model)}, epsilons=[], overlap=1).differences
    assert withdrawal.recovered.above(withdrawal.control) > 0.3


@pytest.mark.slow
def test_an_audit_of_one_visit_is_of_the_study_that_compare_runs(flead, tiny_model, tmp_path):
    pool, settings = write_pool(tmp_path / "pool.csv", names=list("abcd")), {**LINEAR, "model": str(tiny_model)}
    found = api.audit(pool, settings, epsilons=[]).findings
    assert [each.privacy for each in found] == ["plain", "secure"]
    for each in found:
        plan = api.Plan(methods=["flead"], settings=settings | {"privacy": each.privacy}, only_folds=[0])
        expected = api.summary(api.compare(pool, plan))["methods"]["flead"]["cross_entropy"]["mean"]
        assert each.cross_entropy == pytest.approx(expected, abs=1e-4)
    said = flead("audit", pool, "--epsilons=none", *flags(tiny_model, **LINEAR))
    assert 'Items answered "unsure"' in said and "The same attack on pure noise" in said
    assert "Recommended: secure." in said


@pytest.mark.parametrize(
    ("labels", "dissenting", "tells"), [(0.75, 0.29, False), (0.7, 0.31, True), (0.81, None, True)]
)
def test_a_difference_tells_if_it_gains_ten_points_on_the_final_model(labels, dissenting, tells):
    assert TwoSums("new batch", None, 100, 20, Recovered(labels, dissenting), Recovered(0.7, 0.2)).is_telling == tells
