"""What the raters made of each method's mistakes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flead_common.errors import UserError
from flead_common.scoring.alpha import krippendorff_alpha
from flead_common.tables.phrases import counted
from flead_lab.evaluation.inference import ALPHA
from flead_lab.evaluation.results import Ints
from flead_lab.evaluation.verdict import p_figure, title
from flead_lab.review.mistakes import Mistake
from flead_lab.review.sheet import RATINGS, read_ratings

_BLANK = -1
Shares = dict[str, dict[str, float]]
"""For each method, the share of its labels that got each rating."""


@dataclass(frozen=True, kw_only=True)
class Review:
    verdict: str
    items: int
    """Those on which some rater rated both methods' labels."""
    methods: Shares
    """The mean over raters."""
    raters: dict[str, Shares]
    preferred: dict[str, int]
    """On how many items each method's label was rated higher than the other's."""
    p: float
    rater_alpha: float | None
    """Krippendorff's ordinal alpha between the raters."""
    warnings: tuple[str, ...]


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p."""
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))


def _shares(methods: Sequence[str], ratings: Sequence[Ints]) -> Shares:
    """Each of `ratings` is one rater's, with a row for each item and a column for each method."""
    return {
        method: {
            name: float(np.mean([(own[:, side] == rating).mean() for own in ratings]))
            for rating, name in enumerate(RATINGS)
        }
        for side, method in enumerate(methods)
    }


def _verdict(subject: str, wins: int, losses: int, p: float, differ: bool) -> str:
    if not differ:
        return f"{subject} and the vote gave the same label to every rated item, so the ratings cannot tell them apart."
    counts = f"{subject}'s was rated higher on {counted(wins, 'item')} and the vote's on {losses:,}, {p_figure(p)}"
    if p >= ALPHA:
        return f"The difference between the two methods' labels is within noise ({counts})."
    return f"The raters agree more with {subject if wins > losses else 'the vote'}'s labels ({counts})."


def score_review(mistakes: Sequence[Mistake], sheets: Sequence[Path]) -> Review:
    """An item counts for a rater once both its labels are rated, so that both methods are judged on the same items."""
    if len({sheet.resolve() for sheet in sheets}) < len(sheets):
        raise UserError("A sheet is named twice, and would count as two raters. Name each one once.")
    methods = list(mistakes[0].predicted)
    ids = [[mistake.row_id(label) for label in mistake.predicted.values()] for mistake in mistakes]
    known = {row: at for at, row in enumerate(dict.fromkeys(row for pair in ids for row in pair))}
    rows = np.array([[known[row] for row in pair] for pair in ids])
    votes, lead = np.zeros((len(known), len(RATINGS)), np.int64), np.zeros(len(rows), np.int64)
    raters, warnings, rated = {}, [], np.zeros(len(rows), bool)
    for sheet in sheets:
        given, by_row = read_ratings(sheet, known), np.full(len(known), _BLANK)
        for row, rating in given.items():
            if rating is not None:
                by_row[known[row]] = rating
                votes[known[row], rating] += 1
        whole = (by_row[rows] != _BLANK).all(axis=1)
        if not whole.any():
            raise UserError(f"{sheet}: no item is rated yet. Fill in its 'rating' column, and save it.")
        if blank := sum(rating is None for rating in given.values()):
            warnings.append(f"{sheet} leaves {counted(blank, 'row')} unrated. Their items are left out for that rater.")
        own = raters[str(sheet)] = by_row[rows[whole]]
        lead[whole] += own[:, 1] - own[:, 0]
        rated |= whole
    wins, losses = int((lead > 0).sum()), int((lead < 0).sum())
    p = sign_test(wins, losses)
    return Review(
        verdict=_verdict(title(methods[0]), wins, losses, p, bool((rows[rated, 0] != rows[rated, 1]).any())),
        items=int(rated.sum()),
        methods=_shares(methods, list(raters.values())),
        raters={name: _shares(methods, [own]) for name, own in raters.items()},
        preferred=dict(zip(methods, (wins, losses), strict=True)),
        p=p,
        rater_alpha=krippendorff_alpha(votes, "ordinal"),
        warnings=tuple(warnings),
    )
