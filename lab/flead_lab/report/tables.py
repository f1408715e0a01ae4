"""A comparison's scores for a terminal, a spreadsheet and a paper."""

from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from flead_common.tables.phrases import counted
from flead_lab.evaluation.inference import LEVEL
from flead_lab.evaluation.metrics import METRICS
from flead_lab.evaluation.summary import Comparison, Summary
from flead_lab.evaluation.wording import HEADLINE, aligned, figure, title

CSV_HEADER = (
    *("variant", "annotators", "method", "metric", "mean", "low", "high"),
    *("less_vote", "less_vote_low", "less_vote_high", "p", "outcome"),
)
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "\n": " ", "\r": " "}
)
_MARKS = {"better": "+", "worse": "-", "noise": ""}
_IN_TERMINAL = ("accuracy", "macro_f1", "micro_f1", "cross_entropy", "dist_ce", "wasserstein")


def metrics_of(part: Comparison) -> list[str]:
    """The metrics that any method in `part` has, in the order of METRICS."""
    return [metric for metric in METRICS if any(metric in own for own in part["methods"].values())]


def heading(metric: str) -> str:
    """The title of `metric`, with an arrow in the better direction."""
    return f"{METRICS[metric].title}\N{NO-BREAK SPACE}{'↑' if METRICS[metric].higher_is_better else '↓'}"


def best(part: Comparison, metric: str) -> list[str]:
    """The methods whose printed mean of `metric` is the best. Empty if all are equal."""
    means = {
        method: round(mean, 3) for method, own in part["methods"].items() if (mean := own[metric]["mean"]) is not None
    }
    top = (max if METRICS[metric].higher_is_better else min)(means.values(), default=None)
    return [method for method, mean in means.items() if mean == top and len(set(means.values())) > 1]


def protocol(part: Comparison) -> str:
    """A sentence on the numbers of test items, folds and seeds."""
    split = f"over {part['folds']} folds" if part["folds"] > 1 else "in one split"
    return f"{counted(part['test_items'], 'test item')} {split}, with {counted(part['seeds'], 'seed')}."


def _mark(part: Comparison, method: str, metric: str) -> str:
    return _MARKS[part["against_vote"][method][metric]["outcome"]] if method in part["against_vote"] else ""


def _variants(found: Summary) -> dict[str, Comparison]:
    return found["variants"] or {found["variant"]: found}


def csv_rows(found: Summary) -> Iterator[list[object]]:
    """The rows under CSV_HEADER."""
    parts = [(variant, "", part) for variant, part in _variants(found).items()]
    parts += [(subset["variant"], "; ".join(subset["annotators"]), subset) for subset in found["subsets"]]
    for variant, annotators, part in parts:
        for method, own in part["methods"].items():
            for metric, score in own.items():
                gap = part["against_vote"].get(method, {}).get(metric)
                test = [gap["mean"], gap["low"], gap["high"], gap["p"], gap["outcome"]] if gap else [None] * 5
                yield [variant, annotators, method, metric, score["mean"], score["low"], score["high"], *test]


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters.update(figure=figure, named=title, tex=lambda text: text.translate(_LATEX))


def latex(found: Summary) -> str:
    """A `booktabs` table for each variant of the settings."""
    return _TEMPLATES.get_template("results.tex").render(
        name=found["name"],
        variants=_variants(found),
        LEVEL=LEVEL,
        METRICS=METRICS,
        best=best,
        mark=_mark,
        metrics_of=metrics_of,
        protocol=protocol,
    )


def _terminal_table(part: Comparison) -> list[str]:
    metrics = [metric for metric in metrics_of(part) if metric in _IN_TERMINAL]

    def cell(method: str, metric: str) -> str:
        score = part["methods"][method][metric]
        if metric not in HEADLINE:
            return figure(score["mean"])
        return (
            f"{_mark(part, method, metric)} {figure(score['mean'])} [{figure(score['low'])}, {figure(score['high'])}]"
        )

    rows = [[method, *(cell(method, metric) for metric in metrics)] for method in part["methods"]]
    return aligned([["Method", *(METRICS[metric].title for metric in metrics)], *rows])


def terminal_lines(found: Summary) -> list[str]:
    """What `flead compare` prints. The verdict comes last, where it stays in view."""
    lines = [f"{found['name']}: {protocol(found)}"]
    for variant, part in _variants(found).items():
        lines += ["", *[f"With {variant}:"] * bool(variant), *_terminal_table(part)]
    lines += ["", f"Brackets hold {LEVEL:.0%} intervals."]
    if found["against_vote"]:
        lines[-1] += " + is better than the vote and - is worse, beyond noise."
    lines += [f"Note: {note}" for note in found["notes"]]
    lines += ["", *filter(None, [found["soft_verdict"]])]
    if found["variants"]:
        return lines + [f"With {name or 'no change'}: {part['verdict']}" for name, part in found["variants"].items()]
    return [*lines, found["verdict"]]
