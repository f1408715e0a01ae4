"""One annotator's votes on the open sample, as a vector that a masked sum can add.

It has a row for each item, in the order of their keys, and a column for each label and one for "unsure". The row of
an item that was left blank is random numbers, which drown everyone's votes on it. So a total that can be read has an
answer from each of the three or more in the sum.
"""

import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flead_common.seeds import digest
from flead_common.study.label_types import members
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.study.tasks import TASKS
from flead_common.texts.assignment import Votes

BALLOT_ID = "ballot"
"""The record in which an upload names the ballot that its votes are for."""
_DROWNING = range(2**15, 2**20)
"""Above any count, and within what a masked sum can hold."""


def labels_in(vote: str, task: str) -> tuple[str, ...]:
    """The labels that `vote` stands for in a study of `task`."""
    return members(vote) if TASKS[task].has_label_sets else (vote,)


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
            else:
                vote = votes[key]
                row[[-1] if vote is None else list(map(self.labels.index, labels_in(vote, self.task)))] += 1
        return rows.ravel()

    def counted(self, total: ArrayLike, voters: int) -> dict[str, list[int]]:
        """The votes in a sum of so many filled ballots, by the key of each item that all have answered.

        A row that no votes could give is left out like a blank one, so that a faulty ballot gives no wrong figure.
        """
        rows = np.asarray(np.rint(total) - voters, np.int64).reshape(self.shape)
        # Each voter is either unsure, or gives one label or, under multi_label, any of them.
        if TASKS[self.task].has_label_sets:
            adds_up = rows[:, :-1].max(axis=1) + rows[:, -1] <= voters
        else:
            adds_up = rows.sum(axis=1) == voters
        is_kept = adds_up & (rows.min(axis=1) >= 0)
        return dict(zip(compress(self.keys, is_kept), rows[is_kept].tolist(), strict=True))


def most_blanks(items: int, annotators: int) -> int:
    """A blank costs everyone's votes on one item, and a ballot that is held back costs one person's on all of them.

    Three annotators cannot spare a ballot. Among more, blanks may cost about half of the items.
    """
    if annotators <= FEWEST_IN_A_SUM:
        return max(0, items - 1)
    return max(items // (2 * annotators), int(annotators <= 2 * FEWEST_IN_A_SUM))
