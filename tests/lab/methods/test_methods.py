"""The methods' losses and targets, against values worked out by hand."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from flead_common.items.annotations import Example
from flead_common.study.settings import Settings
from flead_lab.evaluation.label_types import NO_GOLD
from flead_lab.evaluation.results import Corpus
from flead_lab.evaluation.splits import Split
from flead_lab.methods import METHODS
from flead_lab.methods.aggregation import aggregated, crowd_kit
from flead_lab.methods.pooled_training import Model, at_best_of
from flead_lab.methods.trial import Trial
from flead_lab.simulation.federation import deal_votes

LN = math.log


def trial_of(votes, seed=0, **more):
    """`votes` has a row for each item, with each annotator's label or None."""
    rows = [(item, who, label) for item, row in enumerate(votes) for who, label in enumerate(row) if label is not None]
    names, texts = tuple("uvwxyz"[: len(votes[0])]), [(f"item {item}",) for item in range(len(votes))]
    corpus = Corpus(("a", "b"), names, texts, np.array(rows), np.full(len(votes), NO_GOLD))
    split, settings = (
        Split(np.arange(len(votes)), np.array([0])),
        Settings(labels=("a", "b"), holdout=0, seed=seed, **more),
    )
    return Trial.of(corpus, split, settings, None, None, print)


def loss_of(method, votes, logits, monkeypatch, **settings):
    monkeypatch.setattr(Model, "network", SimpleNamespace(model=SimpleNamespace(device="cpu")))
    monkeypatch.setattr(Model, "fitted", lambda _, loss, *extra, **targets: loss)
    return METHODS[method].run(trial_of([votes], **settings))(torch.tensor([logits]), torch.tensor([0])).item()


THREE_TO_ONE = [LN(3), 0.0]
SOFTMAX = 1 / (1 + math.exp(-1))
THROUGH_IDENTITY = 1 / (1 + math.exp(0.25 - 0.75))
SOFT = -(2 * LN(0.75) + LN(0.25)) / 3
CROWD = -(2 * LN(THROUGH_IDENTITY) + LN(1 - THROUGH_IDENTITY)) / 3


@pytest.mark.parametrize(
    ("method", "logits", "expected"),
    [
        ("majority", THREE_TO_ONE, -LN(0.75)),
        ("soft", THREE_TO_ONE, SOFT),
        ("soft-softmax", THREE_TO_ONE, -(SOFTMAX * LN(0.75) + (1 - SOFTMAX) * LN(0.25))),
        ("crowd-layer", THREE_TO_ONE, CROWD),
        ("crowd-layer-joint", THREE_TO_ONE, CROWD + SOFT),
        ("multi-task", [*THREE_TO_ONE, 0.0, 0.0, *THREE_TO_ONE], -(LN(0.75) + LN(0.5) + LN(0.25)) / 3),
        ("multi-label", [*THREE_TO_ONE, 0.0, 0.0, *THREE_TO_ONE], -(LN(0.75) + LN(0.25) + 4 * LN(0.5)) / 3),
    ],
)
def test_the_loss_of_two_votes_to_one(method, logits, expected, monkeypatch):
    assert loss_of(method, [0, 0, None, 1], logits, monkeypatch) == pytest.approx(expected)


@pytest.mark.parametrize(("averaged_rounds", "expected"), [(1, 0.6), (3, 0.5)])
def test_baselines_average_their_last_rounds_as_an_export_does(averaged_rounds, expected, monkeypatch):
    trial = trial_of([[0, 1]])
    trial = replace(trial, settings=replace(trial.settings, rounds=6, averaged_rounds=averaged_rounds))

    def said(share, items):
        return np.tile([share, 1 - share], (len(items), 1))

    held = {}
    monkeypatch.setattr(Model, "network", SimpleNamespace(weights=held.copy, load=held.update))
    monkeypatch.setattr(Model, "restart", lambda *_: None)
    monkeypatch.setattr(Model, "probabilities", lambda _, items: said(held["share"].item(), items))
    by_weights = Model(trial).at_best_round(lambda number: held.update(share=np.float32([number / 10])))
    held_out, test = (np.array([said(n / 10, items) for n in range(1, 7)]) for items in ([], trial.test))
    for fitted in (by_weights, at_best_of(trial, held_out, test)):
        assert (fitted.round, fitted.probabilities[0, 0]) == (6, pytest.approx(expected))


def test_baselines_on_a_scale_pay_for_distance_as_the_clients_do(monkeypatch):
    plain = loss_of("soft", [0, 0, None, 1], THREE_TO_ONE, monkeypatch)
    ordered = loss_of("soft", [0, 0, None, 1], THREE_TO_ONE, monkeypatch, ordered=True, order_weight=6)
    assert ordered - plain == pytest.approx(6 * (3 / 4 - 2 / 3) ** 2, rel=1e-4)


def test_the_seed_breaks_ties_in_training():
    first, again, other = (trial_of([[0, 1]] * 100, seed) for seed in (0, 0, 1))
    leaders = [list(trial.top_labels(trial.training.counts())) for trial in (first, again, other)]
    assert leaders[0] == leaders[1] != leaders[2]
    assert 30 < sum(leaders[0]) < 70


@pytest.mark.parametrize(("name", "options"), [("DawidSkene", {}), ("MACE", {"n_restarts": 1})])
def test_an_aggregator_sees_through_annotators_who_guess(name, options):
    draw = np.random.default_rng(0)
    trial = trial_of([[item % 2] * 3 + list(draw.integers(2, size=3)) for item in range(60)])
    careful = [int(text.split()[1]) % 2 for (text,) in trial.training.texts]
    assert (trial.top_labels(trial.training.counts()) != careful).any()
    assert (trial.top_labels(aggregated(trial.training, getattr(crowd_kit(), name)(**options))) == careful).all()


def test_dealing_keeps_every_vote_and_follows_the_seed():
    votes = [Example((f"item {item}",), label) for item in range(20) for label in "aab"]
    clients = deal_votes(votes, 7, 0)
    assert sorted((vote for own in clients.values() for vote in own), key=repr) == sorted(votes, key=repr)
    assert {len(own) for own in clients.values()} == {8, 9}
    assert clients == deal_votes(votes[::-1], 7, 0) != deal_votes(votes, 7, 1)
