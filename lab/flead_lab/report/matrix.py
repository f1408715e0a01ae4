"""Who agrees with whom: a table for a few annotators, and a map for a crowd."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from flead_lab.evaluation.agreement import Pairs
from flead_lab.evaluation.metrics import defined, ratio
from flead_lab.evaluation.results import Corpus, Ints
from flead_lab.evaluation.stats import kappa_caveats

_TABLE, _BANDS = 12, 40
Cell = tuple[float | None, int]
"""Two annotators' kappa, and how many items they share."""


class Matrix(NamedTuple):
    caveats: list[str]
    fewest_shared: int = 0
    table: dict[str, list[Cell]] | None = None
    bands: Sequence[tuple[int, int]] = ()
    """Each one's first and last rank, by how much the annotators labelled."""
    squares: Sequence[tuple[int, int, float]] = ()
    """Two bands, and the kappa of all the pairs between them, weighted by the items that they share."""


def _table(names: Sequence[str], people: Sequence[int], pairs: Pairs) -> dict[str, list[Cell]]:
    cells: dict[tuple[int, int], Cell] = {}
    for at in np.flatnonzero(np.isin(pairs.first, people) & np.isin(pairs.second, people)):
        first, second = int(pairs.first[at]), int(pairs.second[at])
        cells[first, second] = cells[second, first] = defined(pairs.kappa[at]), int(pairs.shared[at])
    return {names[one]: [cells.get((one, other), (None, 0)) for other in people] for one in people}


def _squares(band: Ints, bands: int, pairs: Pairs) -> list[tuple[int, int, float]]:
    known = ~np.isnan(pairs.kappa)
    cells = band[pairs.first[known]] * bands + band[pairs.second[known]]
    weighted, shared = (
        np.bincount(cells, weights[known], bands**2).reshape(bands, bands)
        for weights in (pairs.kappa * pairs.shared, pairs.shared)
    )
    kappa = ratio(weighted + weighted.T, shared + shared.T)
    return [(row, column, kappa[row, column]) for row, column in np.argwhere(~np.isnan(kappa)).tolist()]


def matrix_of(corpus: Corpus) -> Matrix:
    pairs, count = Pairs.of(corpus), len(corpus.annotators)
    if not len(pairs.shared):
        return Matrix(kappa_caveats(corpus, pairs))
    matrix = Matrix(kappa_caveats(corpus, pairs), int(pairs.shared.min()))
    if count <= _TABLE:
        return matrix._replace(table=_table(corpus.annotators, range(count), pairs))
    busiest, bands = np.argsort(-np.bincount(corpus.votes[:, 1], minlength=count), kind="stable"), min(count, _BANDS)
    return matrix._replace(
        table=_table(corpus.annotators, busiest[:_TABLE].tolist(), pairs),
        bands=[(before + 1, last) for before, last in pairwise(-(-at * count // bands) for at in range(bands + 1))],
        squares=_squares(np.argsort(busiest) * bands // count, bands, pairs),
    )
