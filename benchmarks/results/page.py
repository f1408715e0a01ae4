"""docs/results.md. Every figure and every verdict in it is worked out from the stored comparisons."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from string import Template

from benchmarks.results import papers
from benchmarks.results.experiments import EXPERIMENTS
from flead_lab.verdict import title

TEXT_SETS = {name: EXPERIMENTS[f"{name}-head"].title for name in (*papers.SETS, "brexit")}
TASKS = ("paraphrase", "csc", "spans", "tags", "humour", "labelme", "cifar")
_MARKS = {"better": " ▲", "worse": " ▼", "noise": ""}
_WORDS = {"better": "better", "worse": "**worse**", "noise": "noise"}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _mean(found: dict, method: str, metric: str) -> float:
    return found["methods"][method][metric]["mean"]


def _marked(found: dict, method: str, metric: str) -> str:
    outcome = found["against_vote"].get(method, {}).get(metric, {}).get("outcome", "noise")
    return f"{_mean(found, method, metric):.3f}{_MARKS[outcome]}"


def _with_interval(score: dict) -> str:
    return f"{score['mean']:.3f} [{score['low']:.3f}, {score['high']:.3f}]"


def _federated(found: dict) -> str:
    return "flead" if "flead" in found["methods"] else "fl-random"


def _met(is_met: bool) -> str:
    return "Yes" if is_met else "**No**"


def _targets(figures: dict) -> Iterator[list[str]]:
    if english := figures.get("english-flead"):
        score = english["methods"]["flead"]["macro_f1"]
        yield ["SentiMP English, macro-F1 over five folds", _with_interval(score), "0.83", _met(score["mean"] >= 0.83)]
    if brexit := figures.get("brexit-lora"):
        score = brexit["methods"]["flead"]["cross_entropy"]
        yield ["HS-Brexit, test cross-entropy", _with_interval(score), "0.29", _met(score["mean"] <= 0.29)]


def _gap(found: dict, rival: str, against: str, allowed: float) -> list[str]:
    ratio = _mean(found, "flead", "cross_entropy") / _mean(found, rival, "cross_entropy")
    return [f"{ratio - 1:+.1%}, {_WORDS[found[against]['flead']['cross_entropy']['outcome']]}", _met(ratio < allowed)]


def _gaps(figures: dict) -> Iterator[list[str]]:
    for tuning in ("lora", "head"):
        for name, shown in TEXT_SETS.items():
            if found := figures.get(f"{name}-{tuning}"):
                gaps = (*_gap(found, "majority", "against_vote", 1), *_gap(found, "soft", "against_soft", 1.03))
                yield [shown, f"`{tuning}`", *gaps]


def _paper(name: str, method: str) -> str:
    return dict(zip(papers.SETS, papers.MACRO_F1.get(method, ()), strict=False)).get(name, "")


def _lora(figures: dict) -> Iterator[list[str]]:
    for name, shown in TEXT_SETS.items():
        for place, method in enumerate((found := figures.get(f"{name}-lora", {})).get("methods", ())):
            scores = (_marked(found, method, metric) for metric in ("accuracy", "macro_f1", "cross_entropy", "dist_ce"))
            yield [
                "" if place else f"{shown}, {found['test_items']} items",
                title(method),
                *scores,
                _paper(name, method),
            ]


def _head(figures: dict, metric: str, *, with_paper: bool) -> str:
    sets = {name: figures[f"{name}-head"] for name in TEXT_SETS if f"{name}-head" in figures}

    def cell(name: str, method: str) -> str:
        theirs = _paper(name, method).partition(" ")[0] if with_paper else ""
        return _marked(sets[name], method, metric) + (f" ({theirs})" if theirs else "")

    methods = dict.fromkeys(method for found in sets.values() for method in found["methods"])
    rows = ([title(method), *(cell(name, method) for name in sets)] for method in methods)
    return _table(["Method", *map(TEXT_SETS.get, sets)], rows)


def _mistakes(figures: dict) -> Iterator[list[str]]:
    for name, shown in TEXT_SETS.items():
        if found := figures.get(f"{name}-lora"):
            shared = found["shared_mistakes"]["flead"]
            own = (f"{_mean(found, method, 'any_annotator'):.0%}" for method in ("majority", "flead"))
            yield [shown, *own, str(shared["mistakes"]), f"{shared['vote']:.0%}", f"{shared['method']:.0%}"]


def _crowd(found: dict | None) -> str:
    if not found:
        return "This has not been run."
    rows = (
        [title(method), *(_with_interval(of[m]) for m in ("macro_f1", "cross_entropy"))]
        for method, of in found["methods"].items()
    )
    gap, is_met = _gap(found, "soft", "against_soft", 1.05)
    table = _table(["Method", "Macro-F1", "Cross-entropy"], rows)
    return f"{table}\n\nFLEAD's cross-entropy against soft loss's: {gap}. Within the target of 5%: {is_met}."


def _tasks(figures: dict) -> Iterator[list[str]]:
    for name in filter(figures.__contains__, TASKS):
        for place, method in enumerate((found := figures[name])["methods"]):
            scores = [_marked(found, method, metric) for metric in ("weighted_f1", "cross_entropy")]
            scores.append(_marked(found, method, "wasserstein") if found["data"]["ordered"] else "")
            is_below = _mean(found, _federated(found), "cross_entropy") < _mean(found, "majority", "cross_entropy")
            first = [
                f"{EXPERIMENTS[name].title}, {found['test_items']:,} items",
                _met(is_below),
                papers.BEST.get(name, ""),
            ]
            shown, *rest = ["", "", ""] if place else first
            yield [shown, title(method), *scores, *rest]


def page(figures: dict) -> str:
    english = figures.get("english-flead")
    scores = ["Accuracy", "Macro-F1", "Cross-entropy", "DistCE"]
    return Template(Path(__file__).with_name("page.md").read_text(encoding="utf-8")).substitute(
        machine="; ".join(sorted({found["machine"] for found in figures.values()})),
        targets=_table(["FLEAD, with default settings", "Measured", "Target", "Met"], _targets(figures)),
        gaps=_table(
            ["Set", "Tuning", "Against the vote", "Below it", "Against soft loss", "Within 3%"], _gaps(figures)
        ),
        first_fold=_with_interval(english["first_fold"]["macro_f1"]) if english else "not known",
        lora=_table(["Set", "Method", *scores, "The paper's macro-F1"], _lora(figures)),
        mistakes=_table(
            ["Set", "The vote's", "FLEAD's", "Shared mistakes", "The vote's", "FLEAD's"], _mistakes(figures)
        ),
        head_f1=_head(figures, "macro_f1", with_paper=True),
        head_loss=_head(figures, "cross_entropy", with_paper=False),
        crowd=_crowd(figures.get("crowd")),
        tasks=_table(
            ["Set", "Method", "Weighted F1", "Cross-entropy", "Wasserstein", "Below the vote's", "The paper's best"],
            _tasks(figures),
        ),
    )
