"""A comparison in words: the methods' titles, figures and tables for a terminal, and the verdict."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from flead_lab.evaluation.inference import ALPHA, Difference, Estimate
from flead_lab.evaluation.results import FLEAD, VOTE


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """`rows` as lines of a table. The first `left` columns are aligned to the left, and the rest to the right."""
    # A whole column goes in one cell, which rich lays out four times as fast as a cell for each row.
    columns = ("\n".join(" ".join(cell.split()) for cell in column) for column in zip(*rows, strict=True))
    grid = Table.grid(padding=(0, 2, 0, 0))
    grid.add_row(*(Text(text, justify="left" if at < left else "right") for at, text in enumerate(columns)))
    return ["".join(part.text for part in line).rstrip() for line in Console(width=2**31).render_lines(grid, pad=False)]


SOFT, RANDOM = "soft", "fl-random"
_TITLES = {
    FLEAD: "FLEAD",
    VOTE: "Majority vote",
    RANDOM: "FL-random",
    SOFT: "Soft loss",
    "soft-softmax": "Soft loss (softmax)",
    "soft-mace": "Soft loss (MACE)",
    "majority-class": "Majority class",
    "best-annotator": "Best annotator",
    "crowd-layer": "Crowd layer",
    "crowd-layer-joint": "Crowd layer (joint)",
    "dawid-skene": "Dawid-Skene",
    "mace": "MACE",
    "gppl": "GPPL",
}
HEADLINE = {"macro_f1": "macro-F1", "cross_entropy": "cross-entropy"}
"""The verdict's metrics. They are fixed, so that it cannot pick those that look best."""

Methods = Mapping[str, Mapping[str, Estimate]]


def title(method: str) -> str:
    """The name of `method` in a report."""
    return _TITLES.get(method, method.capitalize())


def subject_of(methods: Mapping[str, object]) -> str | None:
    """The federated method that the verdict is about."""
    return next((method for method in (FLEAD, RANDOM) if method in methods), None)


def _places(one: float, other: float = 0.0) -> int | None:
    """The fewest decimal places, from three to six, at which the two read differently."""
    return next((places for places in range(3, 7) if round(one, places) != round(other, places)), None)


def figure(value: float | None, signed: bool = False) -> str:
    """`value` to three places. A `signed` one is a difference, and gets up to six so as not to read as zero."""
    if value is None:
        return "n/a"
    return f"{value:+.{places}f}" if signed and (places := _places(value)) else f"{value:z.3f}"


def p_figure(p: float | None) -> str:
    """`p` as text. A significant one is never rounded up to the threshold."""
    if p is None:
        return "no test"
    return "p < 0.001" if p < 0.001 else f"p < {ALPHA}" if p < ALPHA <= round(p, 3) else f"p = {p:.3f}"


def _against(one: Estimate, other: Estimate, is_noise: bool) -> str:
    """Two means as text. Unless their gap `is_noise`, they get enough places to read differently."""
    ours, theirs = one["mean"], other["mean"]
    if is_noise or ours is None or theirs is None or not (places := _places(ours, theirs)):
        return f"{figure(ours)} against {figure(theirs)}"
    return f"{ours:.{places}f} against {theirs:.{places}f}"


def contrast(methods: Methods, subject: str, rival: str, gaps: Mapping[str, Difference]) -> str:
    """A sentence on how `subject` does against `rival`, from their `gaps`: losses first, then wins, then ties."""
    other = {VOTE: "the majority vote", SOFT: "soft loss on pooled labels"}[rival]
    verbs = {"worse": "loses to {}", "better": "beats {}", "noise": "is within noise of {}"}
    clauses: list[str] = []
    for outcome, verb in verbs.items():
        found = [
            f"{words} ({_against(methods[subject][metric], methods[rival][metric], outcome == 'noise')}, "
            f"{p_figure(gaps[metric]['p'])})"
            for metric, words in HEADLINE.items()
            if gaps[metric]["outcome"] == outcome
        ]
        if found:
            clauses.append(f"{verb.format('it' if clauses else other)} in {' and in '.join(found)}")
    return f"{title(subject)} {', and '.join(clauses)}."


def verdict(methods: Methods, against_vote: Mapping[str, Mapping[str, Difference]]) -> str:
    """The sentence that sets FLEAD against the majority vote, or says why there is none."""
    subject = subject_of(methods)
    if subject is None or subject not in against_vote:
        return "There is no verdict on FLEAD, which needs runs of both 'flead' and 'majority' on the same test items."
    sentence = contrast(methods, subject, VOTE, against_vote[subject])
    if subject == RANDOM:
        return f"{sentence[:-1]}; FL-random deals the votes out to clients at random, so this is no verdict on FLEAD."
    return sentence
