"""Who agrees with whom: a table for a few annotators, and a map for a crowd."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from flead_lab.agreement import Pairs
from flead_lab.metrics import defined, ratio
from flead_lab.report.charts import WIDTH, framed
from flead_lab.report.markup import Html, figures, section, table, tag
from flead_lab.results import Corpus, Ints
from flead_lab.stats import FEW_SHARED, kappa_caveats
from flead_lab.verdict import figure

_TABLE, _BANDS, _MARGIN = 12, 40, 40


def _shade(kappa: float) -> str:
    return f"rgb({'42 120 214' if kappa >= 0 else '214 72 42'} / {0.08 + 0.62 * abs(kappa):.2f})"


def _cell(kappa: float, shared: int) -> Html:
    if defined(kappa) is None:
        return tag("span", "n/a", title=f"the same label on all {shared:,} shared items")
    style = f"background:{_shade(kappa)}" if shared >= FEW_SHARED else "color:var(--muted)"
    return tag("span", f"{kappa:z.2f}", style=style, title=f"{shared:,} shared items")


def _table(names: Sequence[str], people: Sequence[int], pairs: Pairs) -> Html:
    cells: dict[tuple[int, int], Html] = {}
    for at in np.flatnonzero(np.isin(pairs.first, people) & np.isin(pairs.second, people)):
        first, second = int(pairs.first[at]), int(pairs.second[at])
        cells[first, second] = cells[second, first] = _cell(pairs.kappa[at], pairs.shared[at])
    rows = (
        [f"{number}. {names[one]}", *(cells.get((one, other), "") for other in people)]
        for number, one in enumerate(people, 1)
    )
    return table(["Annotator", *map(str, range(1, len(people) + 1))], rows, "matrix")


def _map(busiest: Ints, pairs: Pairs) -> Html:
    """A square stands for all the pairs between two bands of annotators, weighted by the items that they share."""
    count, known = len(busiest), ~np.isnan(pairs.kappa)
    bands = min(count, _BANDS)
    band = np.argsort(busiest) * bands // count
    starts = [-(-at * count // bands) for at in range(bands + 1)]
    ranks = [f"{a + 1}" if a + 1 == b else f"{a + 1} to {b}" for a, b in pairwise(starts)]
    cells = band[pairs.first[known]] * bands + band[pairs.second[known]]
    sums = [
        np.bincount(cells, weights, bands**2).reshape(bands, bands)
        for weights in ((pairs.kappa * pairs.shared)[known], pairs.shared[known])
    ]
    kappa, side = ratio(sums[0] + sums[0].T, sums[1] + sums[1].T), (WIDTH - _MARGIN - 4) / bands
    shapes = [tag("rect", x=_MARGIN, y=20, width=side * bands, height=side * bands, class_="grid", fill="none")]
    for row, column in np.argwhere(~np.isnan(kappa)).tolist():
        tip = tag("title", f"{ranks[row]} with {ranks[column]}: {kappa[row, column]:z.2f}")
        place = {"x": _MARGIN + column * side, "y": 20 + row * side, "width": side - 0.5, "height": side - 0.5}
        shapes.append(tag("rect", tip, fill=_shade(kappa[row, column]), **place))
    for at in range(0, bands, -(-bands // 5)):
        shapes.append(tag("text", f"{starts[at] + 1}", x=_MARGIN + at * side, y=14))
        shapes.append(tag("text", f"{starts[at] + 1}", x=_MARGIN - 5, y=30 + at * side, text_anchor="end"))
    keys = (tag("span", f"{value:g}", style=f"background:{_shade(value)}") for value in (-1, -0.5, 0, 0.5, 1))
    legend = tag("p", "Kappa ", *keys, " Blank: no shared item", class_="key")
    return framed(f"All {count:,} annotators, those who labelled most first", 24 + side * bands, shapes, legend)


def agreement_section(corpus: Corpus, alpha: float | None) -> Html:
    pairs, count = Pairs.of(corpus), len(corpus.annotators)
    if not len(pairs.shared):
        return section("Agreement", f"{kappa_caveats(corpus, pairs)[0]} Krippendorff's alpha is {figure(alpha)}.")
    lead = (
        f"Cohen's kappa for each two annotators, on the items that they share. The mean is {figure(pairs.mean_kappa)}, "
        f"and Krippendorff's alpha is {figure(alpha)}. {' '.join(kappa_caveats(corpus, pairs))}"
    )
    if pairs.shared.min() < FEW_SHARED:
        lead += f" In the table, a kappa that rests on fewer than {FEW_SHARED} items has no colour."
    if count <= _TABLE:
        return section("Agreement", lead, _table(corpus.annotators, range(count), pairs))
    busiest = np.argsort(-np.bincount(corpus.votes[:, 1], minlength=count), kind="stable")
    few = _table(corpus.annotators, busiest[:_TABLE].tolist(), pairs)
    return section(
        "Agreement", lead, figures([_map(busiest, pairs)]), tag("h3", f"The {_TABLE} who labelled most"), few
    )
