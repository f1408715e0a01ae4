"""Which texts the next sign-up gets."""

import heapq
import random
from collections.abc import Sequence

import numpy as np


class TextPool:
    """Counts, for each text, the sign-ups who were dealt it and the votes that have been sent.

    Only a vote that was sent fills a text. So the texts of someone who never sends are dealt again, with no timeout,
    as soon as every other text has been dealt as often. What a sign-up costs does not grow with the number of texts.
    """

    def __init__(self, overlap: int) -> None:
        self._overlap, self._rng = overlap, random.Random()
        self._dealt, self._votes = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._is_offered = np.zeros(0, bool)
        self.missing = 0
        """How many more votes the texts need."""
        self._heap: list[tuple[int, float, int]] = []
        """A rank, a random tie-break and an item. An entry whose item's rank has changed since is passed over.
        A draw that finds it empty ranks every item."""
        self._unranked: set[int] = set()
        """The items whose counts have changed since the last draw."""

    def resize(self, items: int, kept_back: Sequence[int]) -> None:
        """Follow the study to so many `items`, of which sign-ups never get those that are `kept_back`."""
        more = (0, items - len(self._votes))
        self._dealt, self._votes = np.pad(self._dealt, more), np.pad(self._votes, more)
        self._is_offered = np.ones(items, bool)
        self._is_offered[list(kept_back)] = False
        self.missing, self._heap, self._unranked = self._missing_of(slice(None)), [], set()

    def _missing_of(self, items: Sequence[int] | slice) -> int:
        return int((self._overlap - self._votes[items]).clip(0)[self._is_offered[items]].sum())

    def _rank(self, item: int) -> int:
        return int(self._dealt[item]) + (2**32 if self._votes[item] >= self._overlap else 0)

    def draw(self, count: int) -> list[int]:
        """The texts that lack votes and were dealt least often, with ties and their order drawn at random.

        Full texts make up the `count` if too few lack votes, so that everyone has as much to do.
        """
        for item in self._unranked if self._heap else range(len(self._votes)):
            if self._is_offered[item]:
                heapq.heappush(self._heap, (self._rank(item), self._rng.random(), item))
        chosen: set[int] = set()
        while self._heap and len(chosen) < count:
            rank, _, item = heapq.heappop(self._heap)
            if rank == self._rank(item):
                chosen.add(item)
        # They have left the heap, and go back at the next draw.
        self._unranked = chosen
        return self._rng.sample(list(chosen), len(chosen))

    def note_dealt(self, items: Sequence[int]) -> None:
        self._dealt[list(items)] += 1
        self._unranked.update(items)

    def note_votes(self, items: Sequence[int], before: int, now: int) -> None:
        """Someone's count of usable answers has changed. They are taken to be for the first of their `items`."""
        if changed := list(items[min(before, now) : max(before, now)]):
            self.missing -= self._missing_of(changed)
            self._votes[changed] += 1 if now > before else -1
            self.missing += self._missing_of(changed)
            self._unranked.update(changed)
