"""Which texts the next sign-up gets."""

from collections.abc import Sequence

import numpy as np


class TextPool:
    """Counts, for each text, the sign-ups who were dealt it and the votes that have been sent.

    Only a vote that was sent fills a text. So the texts of someone who never sends are dealt again, with no timeout,
    as soon as every other text has been dealt as often.
    """

    def __init__(self, overlap: int) -> None:
        self._overlap, self._rng = overlap, np.random.default_rng()
        self._dealt, self._votes = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._is_offered = np.zeros(0, bool)

    def resize(self, items: int, kept_back: Sequence[int]) -> None:
        """Follow the study to so many `items`, of which sign-ups never get those that are `kept_back`."""
        more = (0, items - len(self._votes))
        self._dealt, self._votes = np.pad(self._dealt, more), np.pad(self._votes, more)
        self._is_offered = np.ones(items, bool)
        self._is_offered[list(kept_back)] = False

    @property
    def missing(self) -> int:
        """How many more votes the texts need."""
        return int((self._overlap - self._votes).clip(0)[self._is_offered].sum())

    def draw(self, count: int) -> list[int]:
        """The texts that lack votes and were dealt least often, with ties and their order drawn at random.

        Full texts make up the `count` if too few lack votes, so that everyone has as much to do.
        """
        offered = np.flatnonzero(self._is_offered)
        is_full = self._votes[offered] >= self._overlap
        rank = is_full * (self._dealt.max() + 1) + self._dealt[offered] + self._rng.random(len(offered))
        chosen = offered[np.argpartition(rank, count)[:count]] if count < len(offered) else offered
        return list(map(int, self._rng.permutation(chosen)))

    def note_dealt(self, items: Sequence[int]) -> None:
        self._dealt[list(items)] += 1

    def note_votes(self, items: Sequence[int], before: int, now: int) -> None:
        """A sign-up's count of usable answers has changed. They are taken to be for the first of their `items`."""
        self._votes[list(items[:before])] -= 1
        self._votes[list(items[:now])] += 1
