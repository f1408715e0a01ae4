"""How far annotators agree, beyond chance. docs/methods.md has the formulas and their sources."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flead_common.scoring.sums import ratio
from flead_lab.evaluation.results import Corpus, Floats, Ints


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


def _pairable(counts: Ints) -> Floats:
    return np.asarray(counts[counts.sum(axis=1) > 1], np.float64)


def observed_agreement(counts: Ints) -> float | None:
    """The chance that two of an item's annotators agree, averaged over the items that have two."""
    votes = _pairable(counts)
    raters = votes.sum(axis=1)
    return float(((votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1))).mean()) if len(votes) else None


def fleiss_kappa(counts: Ints, answers: Ints | None = None) -> float | None:
    """Fleiss's kappa (1971). Items weigh the same, however many votes they have.

    Args:
        counts: Votes, with a row for each item.
        answers: Which answer each count is for, as `Corpus.sparse_counts` gives it. By default, its column.
    """
    if (observed := observed_agreement(counts)) is None:
        return None
    votes, answers = _pairable(counts), np.indices(counts.shape)[1] if answers is None else answers
    shares = votes / votes.sum(axis=1, keepdims=True) / len(votes)
    chance = float((np.bincount(answers[counts.sum(axis=1) > 1].ravel(), shares.ravel()) ** 2).sum())
    return (observed - chance) / (1 - chance) if chance < 1 - 1e-12 else None
