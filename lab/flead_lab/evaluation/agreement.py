"""How far annotators agree, beyond chance. docs/methods.md has the formulas and their sources."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flead_common.scoring.sums import ratio
from flead_common.scoring.votes import alpha_from_disagreement
from flead_lab.evaluation.label_types import Floats, Ints
from flead_lab.evaluation.results import Corpus

FEW_SHARED = 10
"""A pair's kappa is unreliable on fewer shared items than this."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Agreement between annotators, with an entry for each pair that has an item in common."""

    first: Ints
    second: Ints
    shared: Ints
    observed: Floats
    """The share of their common items on which they agree."""
    kappa: Floats
    """Cohen's (1960): (observed - chance) / (1 - chance). NaN where both gave one and the same label throughout."""

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        """Compare all pairs in `corpus`. Anonymous votes give none.

        The work grows with the pairs of votes on each item, not the pairs of annotators, so a sparse crowd is quick.
        """
        votes = corpus.votes[:0] if corpus.anonymous else corpus.votes
        people, width = len(corpus.annotators), len(corpus.answers)
        item, person, label = votes[np.lexsort((votes[:, 1], votes[:, 0]))].T
        ends = np.searchsorted(item, item, side="right")
        found = [(np.zeros(0, np.int64),) * 5]
        for first, own in enumerate(np.split(np.argsort(person), np.bincount(person, minlength=people).cumsum())[:-1]):
            later = ends[own] - own - 1
            mine = np.repeat(own, later)
            theirs = mine + 1 + np.arange(len(mine)) - np.repeat(later.cumsum() - later, later)
            shared = np.bincount(person[theirs], minlength=people)
            second = np.flatnonzero(shared)
            pair = np.searchsorted(second, person[theirs])
            ours, others = (
                np.bincount(pair * width + label[side], minlength=len(second) * width).reshape(-1, width)
                for side in (mine, theirs)
            )
            same = np.bincount(pair[label[mine] == label[theirs]], minlength=len(second))
            found.append((np.full(len(second), first), second, shared[second], same, (ours * others).sum(axis=1)))
        firsts, seconds, shared, same, by_chance = map(np.concatenate, zip(*found, strict=True))
        kappa = ratio(same * shared - by_chance, shared * shared - by_chance)
        return cls(firsts, seconds, shared, same / shared, kappa)

    @property
    def mean_kappa(self) -> float | None:
        """The mean over the pairs whose kappa is defined."""
        known = self.kappa[~np.isnan(self.kappa)]
        return float(known.mean()) if len(known) else None

    def kappa_by_annotator(self, people: int) -> Floats:
        """The mean kappa of each of so many `people` with the others."""
        known = ~np.isnan(self.kappa)
        who, kappa = np.concatenate([self.first[known], self.second[known]]), np.tile(self.kappa[known], 2)
        return ratio(np.bincount(who, kappa, people), np.bincount(who, minlength=people))


def kappa_caveats(corpus: Corpus, pairs: Pairs) -> list[str]:
    """Warnings for a `corpus` whose `pairs` give no Cohen's kappa, or an unreliable one."""
    if corpus.anonymous:
        return ["The votes name no annotators, so there is no Cohen's kappa."]
    if not len(pairs.shared):
        return ["No item has labels from two annotators, so agreement cannot be measured."]
    if (typical := np.median(pairs.shared)) < FEW_SHARED:
        return [
            f"The median pair of annotators has only {typical:g} of the items in common, which is too few for Cohen's "
            "kappa. Rely on Krippendorff's alpha."
        ]
    return []


def shared_counts(corpus: Corpus) -> tuple[Ints, Ints]:
    """For each item with two votes or more, the counts of only the answers that it got, and those answers.

    Rows are padded with 0. A column for every answer might not fit in memory, since each distinct set is one.
    """
    cells, times = np.unique(corpus.votes[:, 0] * len(corpus.answers) + corpus.votes[:, 2], return_counts=True)
    item, answer = np.divmod(cells, len(corpus.answers))
    column = np.arange(len(item)) - np.searchsorted(item, item)
    counts, answers = np.zeros((2, len(corpus.texts), column.max(initial=0) + 1), np.int64)
    counts[item, column], answers[item, column] = times, answer
    return counts[corpus.voters > 1], answers[corpus.voters > 1]


def alpha(counts: Ints, answers: Ints, distances: Floats) -> float | None:
    """Krippendorff's alpha of `shared_counts`, with these `distances` between each two answers."""
    columns = zip((counts / (counts.sum(axis=1, keepdims=True) - 1)).T, answers.T, strict=True)
    observed = sum(weight @ (distances[one[:, None], answers] * counts).sum(axis=1) for weight, one in columns)
    totals = np.bincount(answers.ravel(), counts.ravel(), len(distances)).astype(np.float64)
    return alpha_from_disagreement(observed, totals, distances)


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """The nominal measures, in which two answers agree only if they are equal. None where one is not defined."""

    agreement: float | None = None
    """The chance that two of an item's annotators agree, averaged over the items that have two."""
    cohen_kappa: float | None = None
    fleiss_kappa: float | None = None
    """Fleiss 1971. Items weigh the same, however many votes they have."""
    krippendorff_alpha: float | None = None

    @staticmethod
    def of(corpus: Corpus, pairs: Pairs) -> "Agreement":
        """Measure `corpus`, whose annotators' `pairs` give Cohen's kappa."""
        counts, answers = shared_counts(corpus)
        if not len(counts):
            return Agreement()
        voters = counts.sum(axis=1, keepdims=True)
        observed = float((counts * (counts - 1) / (voters * (voters - 1))).sum(axis=1).mean())
        chance = float((np.bincount(answers.ravel(), (counts / voters).ravel() / len(counts)) ** 2).sum())
        return Agreement(
            agreement=observed,
            cohen_kappa=pairs.mean_kappa,
            fleiss_kappa=(observed - chance) / (1 - chance) if chance < 1 - 1e-12 else None,
            krippendorff_alpha=alpha(counts, answers, 1 - np.eye(len(corpus.answers))),
        )
