"""The report as one page, which loads nothing and runs no script. Its words and markup are in `templates`."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from flead_common.tables.phrases import counted
from flead_lab.evaluation.inference import ALPHA, LEVEL
from flead_lab.evaluation.metrics import METRICS, Reference
from flead_lab.evaluation.results import VOTE, Results
from flead_lab.evaluation.stats import FEW_SHARED
from flead_lab.evaluation.summary import Summary, main_runs, scored
from flead_lab.evaluation.verdict import HEADLINE, figure, p_figure, subject_of, title
from flead_lab.report import charts, trends
from flead_lab.report.matrix import matrix_of
from flead_lab.report.tables import best, heading, metrics_of, protocol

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
_TEMPLATES.globals.update(WIDTH=charts.WIDTH, TOP=charts.TOP, BOTTOM=charts.BOTTOM, FEWEST_IN_BIN=trends.FEWEST_IN_BIN)
_TEMPLATES.globals.update(best=best, metrics_of=metrics_of, protocol=protocol)
_TEMPLATES.globals.update(differences=charts.differences, gain_panels=trends.gain_panels)


def page(results: Results, found: Summary) -> str:
    runs, reference = main_runs(results), Reference.of(results.corpus, results.seed, results.soft_target)
    methods = scored(runs, reference)
    main = [method for method in (subject_of(methods), VOTE) if method and method in methods] or list(methods)[:2]
    return _TEMPLATES.get_template("report.html").render(
        found=found,
        readings=[account for account in (results.reading, results.test_reading) if account],
        swept={f"{title(method)}: {heading(metric)}": (method, metric) for metric in HEADLINE for method in main},
        loss=trends.curves(runs, "cross_entropy"),
        accuracy=trends.curves(runs, "accuracy"),
        soft_reliability=trends.reliability(methods, reference, is_soft=True),
        reliability=trends.reliability(methods, reference, is_soft=False),
        matrix=matrix_of(results.corpus),
        gains=trends.gains(found),
        by_dispute={method: trends.by_dispute(own, reference) for method, own in methods.items()},
    )
