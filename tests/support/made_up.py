"""Comparisons whose answer is known beforehand, with no training."""

import numpy as np

from flead_lab.evaluation.label_types import NO_GOLD
from flead_lab.evaluation.results import Corpus, Point, Results, Run


def corpus(items=200, people=5, labels=("bad", "fair", "good"), per_item=None, seed=0, names=None):
    """A corpus, and the distribution that each item's votes were drawn from."""
    random = np.random.default_rng(seed)
    chances = random.dirichlet(np.full(len(labels), 0.3), items)
    votes = [
        (item, person, random.choice(len(labels), p=chances[item]))
        for item in range(items)
        for person in random.permutation(people)[:per_item]
    ]
    names = tuple(names or (f"rater{person}" for person in range(people)))
    texts = [(f"text {item}",) for item in range(items)]
    return Corpus(tuple(labels), names, texts, np.array(votes), np.full(items, NO_GOLD)), chances


def runs(method, chances, noise, folds=2, seeds=1, **more):
    """A method that sees the true distribution through this much noise."""
    for seed in range(seeds):
        random = np.random.default_rng([seed, *method.encode()])
        weights = (chances + 0.02) * np.exp(noise * random.normal(size=chances.shape))
        for fold in range(folds):
            items = random.permutation(np.arange(fold, len(chances), folds))
            curve = tuple(Point(at, 0.5 + 0.6 / at + 0.03 * noise * at, 0.8 - 0.3 / at) for at in range(1, 7))
            probabilities = weights[items] / weights[items].sum(axis=1, keepdims=True)
            place = {"method": method, "fold": fold, "seed": seed, "items": items, "probabilities": probabilities}
            yield Run(**place, curve=curve, chosen_round=3, seconds=1.5, **more)


def results(noises, seeds=1, folds=2, **about):
    made, chances = corpus(**about)
    found = [run for method, noise in noises.items() for run in runs(method, chances, noise, folds, seeds)]
    return Results(name="made-up.csv", corpus=made, runs=found)
