"""The comparisons' tables and plots, from their stored figures."""

from collections.abc import Iterator

from benchmarks import page
from benchmarks.results import papers
from benchmarks.results.experiments import EXPERIMENTS
from flead_lab.evaluation.metrics import METRICS
from flead_lab.evaluation.wording import HEADLINE, title

TEXT_SETS = {name: EXPERIMENTS[f"{name}-head"].title for name in (*papers.SETS, "brexit")}
TASKS = ("crowd", "paraphrase", "csc", "spans", "tags", "humour", "labelme", "cifar")
_MARKS = {"better": " ▲", "worse": " ▼", "noise": ""}
_COLOURS = {"better": page.BLUE, "worse": page.ORANGE, "noise": page.GREY}


def _marked(found: dict, method: str, metric: str) -> str:
    outcome = found["against_vote"].get(method, {}).get(metric, {}).get("outcome", "noise")
    return f"{found['methods'][method][metric]['mean']:.3f}{_MARKS[outcome]}"


def _rounds(figures: dict) -> Iterator[list[str]]:
    for name in ("english-flead", *(f"{each}-lora" for each in TEXT_SETS)):
        found, stem = figures[name], name.partition("-")[0]
        for place, (method, own) in enumerate(found["methods"].items()):
            scores = (f"{_marked(found, method, m)} [{own[m]['low']:.2f}, {own[m]['high']:.2f}]" for m in HEADLINE)
            theirs = dict(zip(papers.SETS, papers.MACRO_F1.get(method, ()), strict=False)).get(stem, "")
            shown = "" if place else f"{TEXT_SETS[stem]}, {found['test_items']} test items"
            yield [shown, title(method), *scores, f"{own['any_annotator']['mean']:.0%}", theirs]


def _tasks(figures: dict) -> Iterator[list[str]]:
    for name in TASKS:
        for place, method in enumerate((found := figures[name])["methods"]):
            scores = [_marked(found, method, metric) for metric in ("weighted_f1", "cross_entropy")]
            scores.append(_marked(found, method, "wasserstein") if found["data"]["ordered"] else "")
            shown = f"{EXPERIMENTS[name].title}, {found['test_items']:,} test items"
            yield ["" if place else shown, title(method), *scores, "" if place else papers.BEST.get(name, "")]


def _against_the_vote(figures: dict) -> None:
    """A gap that is far off the scale is written at its edge."""
    with page.plot("methods", len(HEADLINE), len(TEXT_SETS), 7, sharex="row", sharey=True) as panels:
        for row, metric, limit in zip(panels, HEADLINE, (0.3, 0.2), strict=True):
            for panel, (name, shown) in zip(row, TEXT_SETS.items(), strict=True):
                found = figures[f"{name}-head"]
                gaps = {title(method): own[metric] for method, own in found["against_vote"].items()}
                for at, gap in enumerate(gaps.values()):
                    colour, mean = _COLOURS[gap["outcome"]], gap["mean"]
                    if abs(mean) < limit:
                        panel.plot([gap["low"], gap["high"]], [at, at], color=colour, linewidth=1.2)
                        panel.plot(
                            mean, at, "o", color=colour, markersize=4, mfc="w" if colour == page.GREY else colour
                        )
                    else:
                        edge, side = (limit, "right") if mean > 0 else (-limit, "left")
                        panel.text(edge, at, f" {mean:+.2f}", color=colour, ha=side, va="center", size=8)
                panel.axvline(0, color="black", linewidth=0.6)
                panel.set(xlim=(-limit, limit), ylim=(len(gaps) - 0.5, -0.5))
                panel.set_yticks(range(len(gaps)), gaps)
                panel.set_title(shown if row[0] is panels[0][0] else "")
                panel.set_xlabel(f"{METRICS[metric].title} less\nthe vote's {_marked(found, 'majority', metric)}")


def publish(figures: dict) -> None:
    header = ["Set", "Method", "Macro-F1", "Cross-entropy", "Mistakes that an annotator shares", "The paper's macro-F1"]
    page.fill("rounds", page.table(header, _rounds(figures)))
    header = ["Set", "Method", "Weighted F1", "Cross-entropy", "Wasserstein", "SemEval's best F1 / cross-entropy"]
    page.fill("tasks", page.table(header, _tasks(figures)))
    _against_the_vote(figures)
