"""A server that knows the held-out items and each round's logits, and solves the totals of scores for the votes."""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from flead_common.learning.objectives import objective_of
from flead_common.scoring.noised import loss_bounds, score_noise
from flead_common.study.tasks import DEFAULT_TASK

ROUNDS = 6


class Study(NamedTuple):
    task: str
    labels: tuple[str, ...]
    counted_classes: int

    @classmethod
    def of(cls, classes, task=DEFAULT_TASK):
        return cls(task, tuple(map(str, range(classes))), classes)


BINARY = Study.of(2)


def sigmas(study):
    lengths, each = zip(*score_noise(study), strict=True)
    return np.repeat(each, lengths)


def with_noise(total, study, holders, rng):
    """A continuous Gaussian stands in for the holders' discrete one."""
    return total + rng.normal(size=total.shape) * sigmas(study) * holders**0.5


@dataclass(frozen=True)
class Equations:
    """`totals` = `votes` @ `coefficients`, for votes of 0 or 1, to within `errors`."""

    coefficients: np.ndarray
    totals: np.ndarray
    errors: np.ndarray
    log_odds: np.ndarray
    """Of each vote, by the last round's model."""

    def with_noise(self, holders, rng):
        errors = np.hypot(self.errors, np.tile(sigmas(BINARY), ROUNDS) * holders**0.5)
        noised = with_noise(self.totals.reshape(ROUNDS, -1), BINARY, holders, rng)
        return replace(self, totals=noised.ravel(), errors=errors)

    def solved_votes(self):
        """The closest lattice point: LLL reduction, then Babai's nearest plane."""
        count = len(self.log_odds)
        basis = _reduced(np.hstack([2 * np.eye(count), self.coefficients / self.errors]))
        rest = target = np.concatenate([np.ones(count), self.totals / self.errors])
        q, r = np.linalg.qr(basis.T)
        for at in reversed(range(count)):
            rest = rest - round(rest @ q[:, at] / r[at, at]) * basis[at]
        return (target - rest)[:count] > 1

    def likeliest_votes(self):
        """Each vote's posterior by expectation propagation, which suits noised totals better than a solve does."""
        scaled = self.coefficients / self.errors
        gram, evidence = scaled @ scaled.T, scaled @ (self.totals / self.errors)
        chance = expit(self.log_odds)
        precision = 1 / (chance * (1 - chance))
        pull = precision * chance
        for _ in range(50):
            covariance = np.linalg.inv(gram + np.diag(precision))
            others_precision = 1 / covariance.diagonal() - precision
            others_pull = covariance @ (evidence + pull) / covariance.diagonal() - pull
            chance = expit(self.log_odds + others_pull - others_precision / 2).clip(1e-4, 1 - 1e-4)
            wanted = (1 / (chance * (1 - chance)) - others_precision).clip(0.1)
            pull += 0.3 * (chance * (wanted + others_precision) - others_pull - pull)
            precision += 0.3 * (wanted - precision)
        return chance > 0.5


def _reduced(basis):
    """LLL on all even neighbours at once and then on all odd ones, which numpy does far faster than one by one."""
    parities = cycle((0, 1))
    while True:
        r = np.linalg.qr(basis.T, mode="r")
        for at in reversed(range(len(basis) - 1)):
            times = (r[at, at + 1 :] / r[at, at]).round()
            r[:, at + 1 :] -= np.outer(r[:, at], times)
            basis[at + 1 :] -= np.outer(times, basis[at])
        (wrong,) = np.nonzero(np.hypot(r.diagonal(1), r.diagonal()[1:]) < 0.99 * abs(r.diagonal()[:-1]))
        if not len(wrong):
            return basis
        at = wrong[wrong % 2 == next(parities)]
        basis[at], basis[at + 1] = basis[at + 1], basis[at]


@dataclass(frozen=True)
class Case:
    votes: np.ndarray
    logits: torch.Tensor

    @property
    def guess(self):
        return self.logits[-1].argmax(-1).numpy()

    @property
    def exact(self):
        return self._equations(())

    @property
    def clipped(self):
        return self._equations(loss_bounds(BINARY))

    def _equations(self, bounds):
        objective = objective_of(BINARY.task, BINARY.labels)

        def scores(items, votes):
            sums = (objective.sums(each[items], torch.tensor(votes), bounds=bounds) for each in self.logits)
            return np.concatenate([each.to_vector(BINARY.counted_classes) for each in sums])

        items = list(range(len(self.votes)))
        no, yes = (np.array([scores([item], [vote]) for item in items]) for vote in (0, 1))
        totals = scores(items, self.votes) - no.sum(axis=0)
        return Equations(yes - no, totals, np.full(len(totals), 1e-5), self.logits[-1].diff()[:, 0].double().numpy())


def invented_votes(items, seed):
    """One vote an item, drawn from the last round's model. Each round moves an item's log-odds by about 0.5."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(0, 1.2, items) + rng.normal(0, 0.5, (ROUNDS, items)).cumsum(axis=0)
    logits = torch.tensor(np.stack([np.zeros_like(log_odds), log_odds], axis=-1), dtype=torch.float32)
    return Case((rng.random(items) < expit(log_odds[-1])).astype(int), logits)
