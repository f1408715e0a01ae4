"""The report as one page, which loads nothing and runs no script. Its words and markup are in `templates`."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from flead_common.scoring.sums import defined, ratio
from flead_common.tables.phrases import counted
from flead_lab.evaluation.agreement import FEW_SHARED, Pairs, kappa_caveats
from flead_lab.evaluation.inference import ALPHA, LEVEL
from flead_lab.evaluation.metrics import METRICS, Reference
from flead_lab.evaluation.results import VOTE, Corpus, Ints, Results
from flead_lab.evaluation.summary import Summary, main_runs, scored
from flead_lab.evaluation.wording import HEADLINE, figure, p_figure, subject_of, title
from flead_lab.report import charts
from flead_lab.report.tables import best, heading, metrics_of, protocol

_TABLE, _BANDS = 12, 40
Cell = tuple[float | None, int]
"""Two annotators' kappa, and how many items they share."""


class Matrix(NamedTuple):
    """Who agrees with whom: a table for a few annotators, and a map for a crowd."""

    caveats: list[str]
    fewest_shared: int = 0
    table: dict[str, list[Cell]] | None = None
    bands: Sequence[tuple[int, int]] = ()
    """The map groups annotators into bands by how much they labelled. These are each band's first and last rank."""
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
    """The agreement between the annotators of `corpus`."""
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


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # A number that no filter has formatted is a place in a picture, or seconds.
    finalize=lambda value: f"{value:.1f}" if isinstance(value, float) else value,
)
_TEMPLATES.filters.update(
    counted=counted,
    figure=figure,
    grouped="{:,}".format,
    heading=heading,
    json=json.dumps,
    less_vote=lambda metric: f"{METRICS[metric].title}, less the vote's",
    named=title,
    p_figure=p_figure,
)
_TEMPLATES.globals.update(ALPHA=ALPHA, LEVEL=LEVEL, HEADLINE=list(HEADLINE), METRICS=METRICS, FEW_SHARED=FEW_SHARED)
_TEMPLATES.globals.update(WIDTH=charts.WIDTH, TOP=charts.TOP, BOTTOM=charts.BOTTOM, FEWEST_IN_BIN=charts.FEWEST_IN_BIN)
_TEMPLATES.globals.update(best=best, metrics_of=metrics_of, protocol=protocol)
_TEMPLATES.globals.update(differences=charts.differences, gain_panels=charts.gain_panels)


def page(results: Results, found: Summary) -> str:
    """The report's HTML, from `results` and their summary, `found`."""
    runs, reference = main_runs(results), Reference.of(results.corpus, results.seed, results.soft_target)
    methods = scored(runs, reference)
    main = [method for method in (subject_of(methods), VOTE) if method and method in methods] or list(methods)[:2]
    return _TEMPLATES.get_template("report.html").render(
        found=found,
        readings=[report for report in (results.reading, results.test_reading) if report],
        swept={f"{title(method)}: {heading(metric)}": (method, metric) for metric in HEADLINE for method in main},
        loss=charts.curves(runs, "cross_entropy"),
        accuracy=charts.curves(runs, "accuracy"),
        soft_reliability=charts.reliability(methods, reference, is_soft=True),
        reliability=charts.reliability(methods, reference, is_soft=False),
        matrix=matrix_of(results.corpus),
        gains=charts.gains(found),
        by_dispute={method: charts.by_dispute(own, reference) for method, own in methods.items()},
    )
