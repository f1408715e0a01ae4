"""Which texts the next sign-up gets."""

import heapq
import random
from collections.abc import Collection, Hashable, Sequence

_LARGE = 2**32
"""More than any count of sign-ups."""


class TextPool:
    """Counts, for each text, the sign-ups who were dealt it and the votes that it lacks.

    Only a vote that was sent fills a text. So the texts of someone who never sends are dealt again, with no timeout,
    as soon as every other text has been dealt as often. What a sign-up costs does not grow with the number of texts.

    Args:
        items: How many items the study has.
        overlap: How many votes each needs.
        kept_back: The items that sign-ups never get.
    """

    def __init__(self, items: int, overlap: int, kept_back: Collection[int] = frozenset()) -> None:
        self._kept_back, self._rng = kept_back, random.Random()
        self._dealt, self._lacking = [0] * items, [overlap] * items
        for item in kept_back:
            self._lacking[item] = 0
        self.missing = sum(self._lacking)
        """How many more votes the texts need."""
        self._votes: dict[Hashable, Sequence[int]] = {}
        self._heap: list[tuple[int, float, int]] = []
        """A rank, a random tie-break and an item. An entry whose item's rank has changed since is passed over.
        A draw that finds it empty ranks every item."""
        self._unranked: set[int] = set()
        """The items whose counts have changed since the last draw."""

    def _rank(self, item: int) -> int:
        return self._dealt[item] + _LARGE * (self._lacking[item] <= 0)

    def draw(self, count: int) -> list[int]:
        """The texts that lack votes and were dealt least often, with ties and their order drawn at random.

        Full texts make up the `count` if too few lack votes, so that everyone has as much to do.
        """
        for item in self._unranked if self._heap else range(len(self._lacking)):
            if item not in self._kept_back:
                heapq.heappush(self._heap, (self._rank(item), self._rng.random(), item))
        chosen: set[int] = set()
        while self._heap and len(chosen) < count:
            rank, _, item = heapq.heappop(self._heap)
            if rank == self._rank(item):
                chosen.add(item)
        # They have left the heap, and go back at the next draw.
        self._unranked = chosen
        return self._rng.sample(list(chosen), len(chosen))

    def count(self, voter: Hashable, dealt: Sequence[int], voted: Sequence[int]) -> None:
        """Count the items that `voter` was `dealt`, once, and those that they have `voted` on in place of before."""
        before, lacking, missing = self._votes.get(voter), self._lacking, self.missing
        if before == voted:
            return
        for item in dealt if before is None else ():
            self._dealt[item] += 1
        for item in before or ():
            lacking[item] += 1
            missing += lacking[item] > 0
        for item in voted:
            missing -= lacking[item] > 0
            lacking[item] -= 1
        self._votes[voter], self.missing = voted, missing
        if self._heap:
            self._unranked.update(dealt, before or (), voted)
