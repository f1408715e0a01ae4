"""The report as one page, which loads nothing and runs no script. Its words and markup are in `templates`."""

import json

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from flead_common.scoring.sums import defined
from flead_common.tables.phrases import counted
from flead_lab.evaluation.agreement import FEW_SHARED, Pairs, kappa_caveats
from flead_lab.evaluation.inference import ALPHA, LEVEL
from flead_lab.evaluation.metrics import METRICS, Reference
from flead_lab.evaluation.results import VOTE, Corpus, Results
from flead_lab.evaluation.summary import Summary, scored
from flead_lab.evaluation.wording import HEADLINE, figure, p_figure, subject_of, title
from flead_lab.report import charts
from flead_lab.report.tables import best, heading, metrics_of, protocol

_MOST_IN_MATRIX = 12


def agreement_matrix(corpus: Corpus, pairs: Pairs) -> dict[str, list[tuple[float | None, int]]]:
    """Each two annotators' kappa, and how many items they share. Of a crowd, it has those who labelled most."""
    people = np.arange(len(corpus.annotators))
    if len(people) > _MOST_IN_MATRIX:
        people = np.argsort(-np.bincount(corpus.votes[:, 1], minlength=len(people)), kind="stable")[:_MOST_IN_MATRIX]
    cells = {
        (pairs.first[at], pairs.second[at]): (defined(pairs.kappa[at]), int(pairs.shared[at]))
        for at in np.flatnonzero(np.isin(pairs.first, people) & np.isin(pairs.second, people))
    }
    return {corpus.annotators[a]: [cells.get((min(a, b), max(a, b)), (None, 0)) for b in people] for a in people}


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
_TEMPLATES.globals.update(
    ALPHA=ALPHA,
    FEW_SHARED=FEW_SHARED,
    HEADLINE=list(HEADLINE),
    LEVEL=LEVEL,
    METRICS=METRICS,
    best=best,
    charts=charts,
    metrics_of=metrics_of,
    protocol=protocol,
)


def page(results: Results, found: Summary) -> str:
    """The report's HTML, from `results` and their summary, `found`."""
    runs, reference = results.main_runs, Reference.of(results.corpus, results.seed, results.soft_target)
    methods, pairs = scored(runs, reference), Pairs.of(results.corpus)
    main = [method for method in (subject_of(methods), VOTE) if method and method in methods] or list(methods)[:2]
    return _TEMPLATES.get_template("report.html").render(
        found=found,
        readings=[report for report in (results.reading, results.test_reading) if report],
        swept={f"{title(method)}: {heading(metric)}": (method, metric) for metric in HEADLINE for method in main},
        loss=charts.curves(runs, "cross_entropy"),
        accuracy=charts.curves(runs, "accuracy"),
        soft_reliability=charts.reliability(methods, reference, is_soft=True),
        reliability=charts.reliability(methods, reference, is_soft=False),
        matrix=agreement_matrix(results.corpus, pairs) if len(pairs.shared) else None,
        caveats=kappa_caveats(results.corpus, pairs),
        by_dispute={method: charts.by_dispute(own, reference) for method, own in methods.items()},
    )
