"""The report as one page, which loads nothing and runs no script."""

import json
from importlib.resources import files

from flead_common.reading.phrases import counted
from flead_lab.inference import ALPHA, LEVEL, RESAMPLES, Difference, Estimate
from flead_lab.metrics import CLIP, METRICS, Reference
from flead_lab.report.charts import intervals
from flead_lab.report.markup import Html, figures, joined, section, table, tag
from flead_lab.report.matrix import agreement_section
from flead_lab.report.tables import best, heading, metrics_of, protocol
from flead_lab.report.trends import calibration_section, curves_section, gain_section
from flead_lab.results import VOTE, Results
from flead_lab.summary import Comparison, Summary, main_runs, scored
from flead_lab.verdict import HEADLINE, figure, p_figure, subject_of, title

_UNCHANGED = "No change"
_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)


def _span(score: Estimate, signed: bool = False) -> Html:
    return tag(
        "small", "" if score["low"] is None else " to ".join(figure(x, signed) for x in (score["low"], score["high"]))
    )


def _score(score: Estimate, is_best: bool = False) -> Html:
    return joined([tag("strong" if is_best else "span", figure(score["mean"])), _span(score)])


def _gap(gap: Difference | None) -> Html:
    if gap is None:
        return Html()
    words = tag("span", f"{figure(gap['mean'], signed=True)} {gap['outcome']}", class_=gap["outcome"])
    return joined([words, _span(gap, signed=True), tag("small", p_figure(gap["p"]))])


def _scores(found: Summary) -> Html:
    metrics = [metric for metric in metrics_of(found) if metric != "any_annotator"]
    rows = (
        [title(method), *(_score(own[metric], method in best(found, metric)) for metric in metrics)]
        for method, own in found["methods"].items()
    )
    lead = (
        f"On the test items, with {LEVEL:.0%} intervals. Bold marks the best mean, which may be best by chance: the "
        "paired test below tells."
    )
    return section("Scores", lead, table(["Method", *map(heading, metrics)], rows))


def _against_vote(found: Summary) -> Html:
    if not (gaps := found["against_vote"]):
        return Html()
    sides = {True: "right is better", False: "left is better"}
    # The majority class is so far behind that its scale would hide the differences between the others.
    drawn = [method for method in gaps if method != "majority-class"] or list(gaps)
    charts = [
        intervals(
            f"{METRICS[metric].title}, less the vote's",
            f"Difference ({sides[METRICS[metric].higher_is_better]})",
            [(method, gaps[method][metric]) for method in drawn],
        )
        for metric in HEADLINE
    ]
    metrics = [name for name in metrics_of(found) if name in (*HEADLINE, "accuracy", "dist_ce", "wasserstein")]
    rows = (
        [title(method), *(_gap(own[metric]) for metric in metrics), _score(found["methods"][method]["relative_gain"])]
        for method, own in gaps.items()
    )
    lead = (
        "Each method less the majority vote, on the same items. A difference is noise unless the paired test gives "
        f"p < {ALPHA}. Where only a few items differ, the test is stricter than the interval. No p is corrected for "
        "the number of tests. Relative gain is macro-F1 over the vote's."
    )
    return section(
        "Against the vote", lead, figures(charts), table(["Method", *map(heading, metrics), "Relative gain"], rows)
    )


def _mistakes(found: Summary) -> Html:
    rows = []
    for method, own in found["methods"].items():
        both = found["shared_mistakes"].get(method)
        shared = [f"{both['mistakes']:,}", figure(both["method"]), figure(both["vote"])] if both else [""] * 3
        rows.append([title(method), _score(own["any_annotator"]), *shared])
    header = [
        "Method",
        "Backed, of all its mistakes",
        "Mistakes shared with the vote",
        "Its own backed",
        "The vote's backed",
    ]
    lead = (
        "A mistake is backed if at least one annotator gave the predicted label (any_annotator). Shared mistakes are "
        "the items that both get wrong, summed over seeds. To have a new rater judge them, use flead review."
    )
    return section("Mistakes", lead, table(header, rows))


def _variant(name: str, part: Comparison) -> Html:
    rows = (
        [
            title(method),
            *(_score(own[metric]) for metric in ("accuracy", *HEADLINE)),
            *(_gap(part["against_vote"].get(method, {}).get(metric)) for metric in HEADLINE),
        ]
        for method, own in part["methods"].items()
    )
    header = [*map(heading, ("accuracy", *HEADLINE)), *(f"{METRICS[name].title}, less the vote's" for name in HEADLINE)]
    return tag(
        "details", tag("summary", name or _UNCHANGED), tag("p", part["verdict"]), table(["Method", *header], rows)
    )


def _sweep(found: Summary) -> Html:
    if not found["variants"]:
        return Html()
    lead = "The rest of this page is about the first of these. To pick the best by its test score flatters that score."
    main = [method for method in (subject_of(found["methods"]), VOTE) if method and method in found["methods"]]
    columns = [(method, metric) for metric in HEADLINE for method in main or list(found["methods"])[:2]]
    rows = (
        [name or _UNCHANGED]
        + [_score(part["methods"][method][metric]) if method in part["methods"] else "" for method, metric in columns]
        for name, part in found["variants"].items()
    )
    overview = table(["Settings", *(f"{title(method)}: {heading(metric)}" for method, metric in columns)], rows)
    return section("Sweep", lead, overview, *(_variant(name, part) for name, part in found["variants"].items()))


def _about(found: Summary) -> Html:
    rows = []
    for method, own in found["training"].items():
        rounds = " to ".join(
            map(str, sorted({pick(own["chosen_rounds"]) for pick in (min, max) if own["chosen_rounds"]}))
        )
        rows.append(
            [title(method), found["descriptions"].get(method, ""), rounds, f"{own['seconds'] / own['runs']:.1f}"]
        )
    settings = (
        [key, value if isinstance(value, str) else json.dumps(value)] for key, value in found["settings"].items()
    )
    target = {"votes": "normalised votes", "softmax": "softmax of the votes"}[str(found["scoring"]["soft_target"])]
    points = [
        "Accuracy and F1 are against the gold label, or else the majority, with ties broken by the seed.",
        f"Cross-entropy is against the {target}, in natural logarithms, with probabilities clipped below at {CLIP:g}.",
        "DistCE is half the L1 distance. The FLEAD paper's Table 7 is not comparable with it.",
        "A score is the mean over folds and seeds. ECE and any_annotator take all of a seed's folds together.",
        f"Intervals come from {RESAMPLES:,} resamples of the test items and the seeds. The paired test swaps two "
        "methods' predictions at random. Neither shows how other training items would change the result.",
        *["There is one seed, so the luck of training is not measured."] * (found["seeds"] == 1),
    ]
    return section(
        "How this was made",
        "",
        table(["Method", "What it does", "Chosen round", "Seconds a run"], rows, "words"),
        *([tag("h3", "Settings"), table(["Setting", "Value"], settings, "words")] if found["settings"] else []),
        tag("h3", "Scoring"),
        tag("ul", *(tag("li", point) for point in points)),
    )


def page(results: Results, found: Summary) -> str:
    runs, data = main_runs(results), found["data"]
    reference = Reference.of(results.corpus, results.seed, results.soft_target)
    methods = scored(runs, reference)
    sizes = [
        counted(data["items"], "item"),
        counted(data["annotators"], "annotator") if data["annotators"] else "anonymous votes",
        counted(len(data["labels"]), "label"),
    ]
    top = tag(
        "header",
        tag("h1", found["name"]),
        tag("p", f"{', '.join(sizes)}. {protocol(found)}", class_="lead"),
        tag("p", f"With {found['variant']}:") if found["variant"] else "",
        tag("p", found["verdict"], id="verdict"),
        tag("p", found["soft_verdict"]) if found["soft_verdict"] else "",
        tag("ul", *(tag("li", note) for note in found["notes"])) if found["notes"] else "",
    )
    sections = [
        _scores(found),
        _against_vote(found),
        _sweep(found),
        curves_section(runs),
        calibration_section(methods, reference),
        _mistakes(found),
        agreement_section(results.corpus, data["krippendorff_alpha"]),
        gain_section(found, methods, reference),
        _about(found),
    ]
    style = Html(files(__package__).joinpath("style.css").read_text("utf-8"))
    head = tag("head", _HEAD, tag("title", f"FLEAD comparison: {found['name']}"), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, tag('body', tag('main', top, *sections)), lang='en')}\n"
