"""One annotator's votes on the open sample, as a vector that a masked sum can add.

It has a row for each item, in the order of their keys, and a column for each label and one for "unsure". Only someone
who has answered every item has such a vector. So a sum over three or more has three or more votes on each item.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flead_common.seeds import digest
from flead_common.study.label_sets import members
from flead_common.study.tasks import MULTI_LABEL
from flead_common.texts.share import Votes


def labels_in(vote: str, task: str) -> tuple[str, ...]:
    return members(vote) if task == MULTI_LABEL else (vote,)


@dataclass(frozen=True)
class Ballot:
    keys: tuple[str, ...]
    labels: tuple[str, ...]
    task: str

    @classmethod
    def of(cls, keys: Iterable[str], labels: Sequence[str], task: str) -> "Ballot":
        return cls(tuple(sorted(keys)), tuple(labels), task)

    @property
    def id(self) -> str:
        return digest("open sample", self.keys, self.labels)[:16]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.keys), len(self.labels) + 1

    def filled(self, votes: Votes) -> NDArray[np.int64] | None:
        """Zeros stand for no ballot, and "none of these" throughout would be zeros. So 1 is added to every count."""
        if not all(key in votes for key in self.keys):
            return None
        rows = np.ones(self.shape, np.int64)
        for row, key in zip(rows, self.keys, strict=True):
            vote = votes[key]
            row[[-1] if vote is None else list(map(self.labels.index, labels_in(vote, self.task)))] += 1
        return rows.ravel()

    def counted(self, total: ArrayLike, voters: int) -> NDArray[np.int64]:
        """The votes in a sum of so many filled ballots."""
        return np.asarray(np.rint(total) - voters, np.int64).reshape(self.shape)
