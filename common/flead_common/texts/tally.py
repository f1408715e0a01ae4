"""One annotator's votes on the open sample, as a vector that a masked sum can add.

It has a row for each item, in the order of their keys, and a column for each label and one for "unsure". The row of
an item that was left blank is random numbers, which drown everyone's votes on it. So a total that can be read has an
answer from each of the three or more in the sum.
"""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flead_common.seeds import digest
from flead_common.study.label_types import LabelType
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.texts.assignment import Votes

BALLOT_ID = "ballot"
"""The record in which an upload names the ballot that its votes are for."""
_DROWNING = range(2**15, 2**20)
"""Above any count, and within what a masked sum can hold."""


@dataclass(frozen=True)
class Ballot:
    keys: tuple[str, ...]
    label_type: LabelType

    @classmethod
    def of(cls, keys: Iterable[str], label_type: LabelType) -> "Ballot":
        return cls(tuple(sorted(keys)), label_type)

    @property
    def id(self) -> str:
        return digest("open sample", self.keys, self.label_type.labels)[:16]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.keys), len(self.label_type.labels) + 1

    def filled(self, votes: Votes, most_blanks: int = 0, removed: Collection[str] = ()) -> NDArray[np.int64] | None:
        """Zeros stand for no ballot, and "none of these" throughout would be zeros. So 1 is added to every count.

        None if more than `most_blanks` items have no vote. The row of a `removed` item is drowned, and is no blank.
        """
        if sum(key not in votes and key not in removed for key in self.keys) > most_blanks:
            return None
        rows = np.ones(self.shape, np.int64)
        for row, key in zip(rows, self.keys, strict=True):
            if key not in votes or key in removed:
                row[:] = [secrets.choice(_DROWNING) for _ in row]
            elif (vote := votes[key]) is None:
                row[-1] += 1
            else:
                row[:-1] += np.isin(self.label_type.labels, self.label_type.members(vote))
        return rows.ravel()

    def counted(self, total: ArrayLike, voters: int) -> dict[str, list[int]]:
        """The votes in a sum of so many filled ballots, by the key of each item that all have answered.

        A row that no votes could give is left out like a blank one, so that a faulty ballot gives no wrong figure.
        """
        rows = np.asarray(np.rint(total) - voters, np.int64).reshape(self.shape)
        sure = voters - rows[:, -1]
        votes = self.label_type.by_question(rows[:, :-1], sure)
        is_kept = (votes.sum(axis=2) == sure[:, None]).all(axis=1) & (votes.min(axis=(1, 2)) >= 0) & (sure <= voters)
        return dict(zip(compress(self.keys, is_kept), rows[is_kept].tolist(), strict=True))


def most_blanks(items: int, annotators: int) -> int:
    """A blank costs everyone's votes on one item, and a ballot that is held back costs one person's on all of them.

    Three annotators cannot spare a ballot. Among more, blanks may cost about half of the items.
    """
    if annotators <= FEWEST_IN_A_SUM:
        return max(0, items - 1)
    return max(items // (2 * annotators), int(annotators <= 2 * FEWEST_IN_A_SUM))
