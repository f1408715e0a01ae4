"""From all of a study's opened sums to the weights of its linear head. The server and the lab both call it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from flead_common.one_visit.features import FeatureMap, Vectors, stand_ins
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.likelihoods import Evidence
from flead_common.one_visit.sums import BOUND, LOG_RANGE, Integers, Reals, SumLayout, as_queries
from flead_common.scoring.calibration import LABELS_AN_ITEM
from flead_common.scoring.sums import Sums
from flead_common.weights import Float32s

_LIMIT = 6.0
"""No text moves a logit by more than this, so that one unlike the study's is not judged with certainty."""
_FEWEST_LABELLED = 0.05


@dataclass(frozen=True)
class NoisedSum:
    """A sum of uploads as the key holders opened it, in the units of an upload."""

    total: Reals
    variance: float
    """The variance of the noise on each value."""
    answers: int
    """How many it holds, "unsure" included."""
    items: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    """In a study with texts, the numbers of those that its uploads covered. The next two have a value for each."""
    covered: Reals = field(default_factory=lambda: np.zeros(0))
    """How many uploads covered it."""
    answered: Reals = field(default_factory=lambda: np.zeros(0))
    """How many of those are expected to have an answer to it."""
    leanings: Reals = field(default_factory=lambda: np.zeros((0, 0)))
    """Further noise, which withdrawals have brought: a standard normal multiple of each row."""

    def covariance(self, layout: SumLayout) -> Reals:
        """The covariance of the noise on a column of ZᵀY, for query vectors of length 1."""
        size, columns = layout.shape
        moves = self.leanings.reshape(-1, layout.length)[:, : size * columns].reshape(-1, size, columns)
        along = np.einsum("mik,mjk->ij", moves, moves) / max(1, columns - 2)
        return np.asarray((self.variance * np.eye(size) + along) / layout.unit**2)


@dataclass(frozen=True)
class Head:
    """logits = bias + limit * tanh((vector @ weight + offset) / limit), as `learning.linear.head` computes it."""

    weight: Reals
    offset: Reals
    bias: Reals

    def logits(self, vectors: Vectors) -> Reals:
        return np.asarray(self.bias + _LIMIT * np.tanh((vectors @ self.weight + self.offset) / _LIMIT))

    def tensors(self, *, with_projection: bool) -> dict[str, Float32s]:
        """`with_projection`, it reads the encoder's vectors. Without, it reads those of the model's own projection."""
        evidence, classes = (self.weight.T / _LIMIT, self.offset / _LIMIT), len(self.bias)
        layers = {"evidence": evidence, "output": (np.eye(classes) * _LIMIT, self.bias)}
        if with_projection:
            layers |= {"projection": evidence, "evidence": (np.eye(classes), np.zeros(classes))}
        return {
            f"head.{layer}.{name}": values.astype(np.float32)
            for layer, pair in layers.items()
            for name, values in zip(("weight", "bias"), pair, strict=True)
        }


def head_logits(weights: Mapping[str, Float32s], vectors: Vectors) -> Reals:
    """What a checkpoint's linear head makes of the encoder's vectors."""

    def dense(layer: str, values: Vectors) -> Reals:
        return np.asarray(values @ weights[f"head.{layer}.weight"].T + weights[f"head.{layer}.bias"], np.float64)

    return dense("output", np.tanh(dense("evidence", dense("projection", vectors))))


@dataclass(frozen=True)
class Solver:
    """Fits a study's head. `vectors` and `queries` are its items', or None where annotators bring their own."""

    model: LabelModel
    layout: SumLayout
    vectors: Vectors | None = None
    queries: NDArray[np.int16] | None = None

    def solve(self, sums: Sequence[NoisedSum]) -> tuple[Head, Sums]:
        """Fit the head to all opened `sums`. Also returns its expected scores, if its probabilities are right."""
        features, evidence = self._evidence(sums)
        weights = self.model.fit(evidence)
        # Own vectors were scaled to one length, and the head reads them as they are.
        scale = 1.0 if self.vectors is not None else as_queries(np.ones((1, 1)))[0, 0] / BOUND / self._length(sums)
        slopes = features.basis @ weights[:-1]
        head = Head(slopes * scale, -features.centre @ slopes, weights[-1])
        return head, self._expected(evidence, weights)

    def leanings(self, sums: Sequence[NoisedSum], own: NoisedSum) -> Integers:
        """Directions for the noise on a leaver's upload. Of `own`, only the items and counts are read."""
        features, evidence = self._evidence(sums)
        if self.vectors is None:
            share = own.answers / evidence[0].votes.sum()
            leaver = replace(evidence[0], votes=evidence[0].votes * share)
        else:
            assert self.queries is not None
            queries = self.queries[own.items] / BOUND
            leaver = replace(
                evidence[0], features=features(self.vectors[own.items]), queries=queries, votes=own.answered
            )
        moves = np.pad(self.model.leanings(leaver, self.model.fit(evidence)), ((0, 0), (0, 0), (0, 1)))
        flat = moves.reshape(len(moves), -1) * self.layout.unit
        return np.rint(np.pad(flat, ((0, 0), (0, self.layout.length - flat.shape[1])))).astype(np.int64)

    def _evidence(self, sums: Sequence[NoisedSum]) -> tuple[FeatureMap, list[Evidence]]:
        if self.vectors is None or self.queries is None:
            return self._own_evidence(sums)
        features, evidence = FeatureMap.of(self.vectors), []
        for each in sums:
            rows, queries = features(self.vectors[each.items]), self.queries[each.items] / BOUND
            evidence.append(self._of(each, rows, queries, each.covered, each.answered, each.answered))
        return features, evidence

    def _own_evidence(self, sums: Sequence[NoisedSum]) -> tuple[FeatureMap, list[Evidence]]:
        """All sums have the same public queries, so they add up to one."""
        leanings = np.concatenate([each.leanings.reshape(-1, self.layout.length) for each in sums])
        whole = NoisedSum(
            np.sum([each.total for each in sums], axis=0),
            sum(each.variance for each in sums),
            sum(each.answers for each in sums),
            leanings=leanings,
        )
        (cross, rest), size = self.layout.split(whole.total), self.layout.shape[0]
        gram = np.zeros((size, size))
        gram[np.triu_indices(size)] = rest[:-1]
        gram += np.triu(gram, 1).T
        constant = as_queries(np.ones((1, 1)))[0, -1] / BOUND
        column_sums = cross.sum(axis=1) if self.layout.is_one_hot else gram[-1] / constant
        column_sums[-1] = constant * whole.answers
        queries = stand_ins(gram, column_sums, whole.answers, math.sqrt(whole.variance) / self.layout.unit)
        features = FeatureMap.of(queries[:, :-1], standardise=False)
        each = np.full(len(queries), whole.answers / len(queries))
        voters = np.full(len(queries), float(LABELS_AN_ITEM))
        return features, [self._of(whole, features(queries[:, :-1]), queries, each, each, voters)]

    def _of(
        self, noised: NoisedSum, rows: Reals, queries: Reals, covered: Reals, answered: Reals, voters: Reals
    ) -> Evidence:
        """The evidence in one sum. Its column of "unsure" gives the share of the answers that are labels."""
        cross, unit = self.layout.split(noised.total)[0], self.layout.unit
        variance, expected = noised.variance / unit**2, queries.T @ answered
        prior = 100 * variance + 1e-9
        share = ((queries.T @ covered - cross[:, -1]) @ expected + prior) / (expected @ expected + prior)
        votes = answered * np.clip(share, _FEWEST_LABELLED, 1)
        return Evidence(rows, queries, votes, cross[:, :-1], noised.covariance(self.layout), voters)

    def _length(self, sums: Sequence[NoisedSum]) -> float:
        """The geometric mean of the lengths of annotators' own vectors."""
        logarithms = sum(each.total[-1] for each in sums) / self.layout.unit / sum(each.answers for each in sums)
        return math.exp(LOG_RANGE * float(np.clip(logarithms, -1, 1)))

    def _expected(self, evidence: Sequence[Evidence], weights: Reals) -> Sums:
        """If votes follow the model's probabilities, its cross-entropy is their entropy."""
        votes = np.concatenate([each.votes for each in evidence])
        p = self.model.probabilities(np.concatenate([each.features for each in evidence]) @ weights[:-1] + weights[-1])
        p = p.clip(1e-9, 1 - 1e-9)
        losses, right = self.model.likelihood.expected_scores(p)
        labels = max(1, round(votes.sum()))
        shares = votes * labels / max(votes.sum(), 1e-9)
        return Sums(labels, round(float(shares @ right)), float(shares @ losses), given=tuple(map(round, shares @ p)))


def exact_head(
    model: LabelModel, vectors: Reals, shares: Reals, counts: Reals | None = None, *, standardise: bool = False
) -> Head:
    """Fit the head as `Solver` does, but to known labels with no noise.

    Args:
        model: The study's labels and task.
        vectors: A row for each item.
        shares: Each label's share of each item's votes.
        counts: How many votes each item has. By default, one.
        standardise: As in `FeatureMap.of`.
    """
    features = FeatureMap.of(vectors, standardise=standardise)
    votes = np.ones(len(vectors)) if counts is None else counts
    rows = features(vectors)
    queries = np.column_stack([rows, np.ones(len(rows))])
    total, no_noise = queries.T @ (shares * votes[:, None]), np.zeros((queries.shape[1],) * 2)
    weights = model.fit([Evidence(rows, queries, votes, total, no_noise, votes)])
    return Head(features.basis @ weights[:-1], -features.centre @ features.basis @ weights[:-1], weights[-1])
