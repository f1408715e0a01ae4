"""One visit in one process: the clients' uploads, the key holders' noise and the server's fit.

A mask cancels in a sum, so none is made. The noise follows the study's seed, since a simulation must repeat.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flead_common.one_visit.accounting import WITHDRAWAL_FACTOR
from flead_common.one_visit.features import Vectors, queries_of
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.solver import NoisedSum, Solver
from flead_common.one_visit.sums import QUERY_SIZE, Integers, SumLayout, as_queries
from flead_common.secure.noise import discrete_gaussian
from flead_common.seeds import derive_seed
from flead_common.study.settings import Settings


class Answers(NamedTuple):
    """One annotator's answers."""

    items: Integers
    """Indices into the study's vectors."""
    labels: Sequence[str | None]
    """None is "unsure"."""

    def within(self, items: Integers) -> "Answers":
        kept = np.flatnonzero(np.isin(self.items, items))
        return Answers(self.items[kept], [self.labels[at] for at in kept.tolist()])


@dataclass(frozen=True)
class SimulatedVisit:
    """Computes the sums that a one-visit study's server would get, with the key holders' noise."""

    settings: Settings
    vectors: Vectors
    """The encoder's, in a study with texts. Where annotators bring their own items, those of the public projection."""
    batches: Sequence[Integers] = ()
    """The items that are handed out together. Empty: all at once."""

    @property
    def layout(self) -> SumLayout:
        settings = self.settings
        return SumLayout(settings.labels, settings.task, None if settings.has_texts else self.vectors.shape[1])

    @property
    def holders(self) -> int:
        """How many key holders add noise: one helper, or the annotators that the settings name. 0 if plain."""
        return len(self.settings.holders) or 1 if self.settings.privacy == "secure" else 0

    @cached_property
    def queries(self) -> NDArray[np.int16]:
        """Each item's query vector, a row of Z."""
        if not self.settings.has_texts:
            return as_queries(self.vectors.astype(np.float64)).astype(np.int16)
        queries = np.zeros((len(self.vectors), QUERY_SIZE), np.int16)
        for batch in self.batches or [np.arange(len(self.vectors))]:
            queries[batch] = queries_of(self.vectors[batch])
        return queries

    @cached_property
    def solver(self) -> Solver:
        known = (self.vectors, self.queries) if self.settings.has_texts else (None, None)
        return Solver(LabelModel.of(self.settings), self.layout, *known)

    def _upload(self, own: Answers) -> Integers:
        if self.settings.has_texts:
            return self.layout.of_queries(self.queries[own.items].astype(np.int64), own.labels)
        return self.layout.of_vectors(self.vectors[own.items].astype(np.float64), own.labels)

    def exact(self, senders: Iterable[Answers]) -> NoisedSum:
        """The sum of the uploads of `senders`, with no noise."""
        senders = list(senders)
        items, counts = np.unique(np.concatenate([own.items for own in senders]), return_counts=True)
        total = np.sum([self._upload(own) for own in senders], axis=0).astype(np.float64)
        voters = counts.astype(np.float64)
        return NoisedSum(total, 0.0, int(counts.sum()), items, voters, voters)

    def _noised(self, exact: NoisedSum, factor: int, draw: random.Random) -> NoisedSum:
        variance = (factor * self.layout.sigma(self.settings.epsilon, self.settings.delta)) ** 2
        noise = [sum(discrete_gaussian(variance, draw) for _ in range(self.holders)) for _ in exact.total]
        return replace(exact, total=exact.total + noise, variance=self.holders * variance)

    def opened(self, senders: Mapping[str, Answers], number: int = 1) -> NoisedSum:
        """The noised sum of the uploads of `senders`. Each `number` of a sum has its own noise."""
        draw = random.Random(derive_seed("noise on a sum", self.settings.seed, number))
        return self._noised(self.exact(senders.values()), 1, draw)

    def opened_alone(self, sums: Sequence[NoisedSum], name: str, upload: NoisedSum) -> NoisedSum:
        """The exact `upload` of `name`, with a withdrawal's noise, which the model of the `sums` so far shapes."""
        draw = random.Random(derive_seed("noise on a withdrawal", self.settings.seed, name))
        alone = self._noised(upload, WITHDRAWAL_FACTOR, draw)
        leanings = np.tile(self.solver.leanings(sums, upload), (self.holders, 1)).astype(np.float64)
        along = np.array([draw.gauss() for _ in leanings]) @ leanings
        return replace(alone, total=alone.total + np.rint(along), leanings=leanings)

    def without(self, whole: NoisedSum, alone: NoisedSum, others: Iterable[Answers]) -> NoisedSum:
        """The sum `whole` minus the withdrawn upload `alone`, which leaves the `others`. It keeps both noises."""
        total, variance = whole.total - alone.total, whole.variance + alone.variance
        return replace(self.exact(others), total=total, variance=variance, leanings=alone.leanings)
