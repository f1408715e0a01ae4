"""`flead review`: new raters judge the labels that FLEAD and the vote got wrong (the FLEAD paper, section 6.4.2).

A report stores the mistakes. From them comes a blind sheet, and from the filled sheets a sign test.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import item_key, shown
from flead_common.scoring.votes import krippendorff_alpha
from flead_common.seeds import digest
from flead_common.study.labels import label_key
from flead_common.tables import ReadOptions
from flead_common.tables.mapping.names import name_key
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.sheets import text_header, write_csv, write_label_sheet
from flead_common.tables.sources import reading
from flead_lab.evaluation.inference import ALPHA, paired
from flead_lab.evaluation.label_types import Floats
from flead_lab.evaluation.metrics import Reference
from flead_lab.evaluation.results import VOTE, Results
from flead_lab.evaluation.summary import scored
from flead_lab.evaluation.wording import p_figure, subject_of, title

FILE = "mistakes.json"
VERSION = 1


@dataclass(frozen=True)
class Mistake:
    """A test item that both methods got wrong."""

    key: str
    texts: list[str]
    gold: str
    predicted: dict[str, str]
    """Each of the two methods' label."""

    def row_id(self, label: str) -> str:
        """The id of the sheet's row for `label`. It hides the method, and its letter keeps it text in a spreadsheet."""
        return "r" + digest("review", self.key, label)[:10]


def stored_mistakes(results: Results) -> str:
    """The contents of mistakes.json. Only the first seed of `results` is used, so that each item is tested once."""
    corpus = results.corpus
    methods = scored(results.main_runs, Reference.of(corpus, results.seed))
    subject = subject_of(methods) or ""
    ours, theirs = paired(methods.get(subject, {}), methods.get(VOTE, {}))
    mistakes = []
    for key in sorted(key for key in ours if key[0] == min(ours)[0]):
        terms = (ours[key].terms["true"], ours[key].terms["predicted"], theirs[key].terms["predicted"])
        for item, *marks in zip(ours[key].items, *terms, strict=True):
            gold, one, other = (corpus.label_type.decode(row, corpus.labels) for row in marks)
            if gold not in (one, other):
                texts = corpus.texts[item]
                mistakes.append(Mistake(item_key(texts).hex(), list(shown(texts)), gold, {subject: one, VOTE: other}))
    stored = {"version": VERSION, "methods": [subject, VOTE] if ours else [], "mistakes": list(map(asdict, mistakes))}
    return json.dumps(stored, indent=1) + "\n"


def read_mistakes(report: Path) -> list[Mistake]:
    """The mistakes that `report` stores. It is the report's folder, or a file in it."""
    path = (report.parent if report.is_file() else report) / FILE
    if not path.is_file():
        raise UserError(f"{report} is not a report: it has no {FILE}. Give the folder that 'flead compare' wrote.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > VERSION:
            raise UserError(f"{path} was written by a newer FLEAD. Upgrade this one.")
        methods, mistakes = stored["methods"], [Mistake(**mistake) for mistake in stored["mistakes"]]
        if any(list(mistake.predicted) != methods or len(methods) != 2 for mistake in mistakes):
            raise ValueError
    except (ValueError, TypeError, KeyError):
        raise UserError(f"{path} is damaged. Run 'flead compare' again to write it anew.") from None
    if not methods:
        raise UserError(f"{report} does not set FLEAD against the vote. Compare with --methods flead,majority.")
    if not mistakes:
        raise UserError(f"In {report}, no test item is wrong under both methods, so there is nothing to review.")
    return mistakes


RATINGS = ("agree", "partly agree", "disagree")
_SPELLINGS = {
    spelling: rating
    for rating, others in enumerate(["a,strongly agree", "p,partly,partially agree", "d,strongly disagree"])
    for spelling in (RATINGS[rating], *others.split(","))
}
_ANSWER = "rating"
_BLANK = -1
"""In place of a rating's index, for a row that is not rated."""


def write_sheet(mistakes: Sequence[Mistake], path: Path, *, most: int | None = None, seed: int = 0) -> int:
    """Write a rater's sheet, with a row for each item and distinct predicted label. Returns the number of rows.

    Args:
        mistakes: From `read_mistakes`.
        path: A .csv or .xlsx file.
        most: Sample this many items. By default, all.
        seed: Draws the sample and its order.
    """
    chosen = sorted(mistakes, key=lambda mistake: digest("review", seed, mistake.key))[:most]
    width = max(len(mistake.texts) for mistake in chosen)
    rows = {
        mistake.row_id(label): [mistake.row_id(label), *(*mistake.texts, "")[:width], label]
        for mistake in chosen
        for label in sorted(mistake.predicted.values(), key=mistake.row_id)
    }
    header = ["id", *text_header(width), "proposed label"]
    if path.suffix.lower() == ".csv":
        write_csv(path, [*header, _ANSWER], ([*row, ""] for row in rows.values()))
    else:
        write_label_sheet(path, header, list(rows.values()), RATINGS, answer=_ANSWER)
    return len(rows)


def read_ratings(path: Path, known: Collection[str]) -> dict[str, int]:
    """Read a filled sheet: for each row's id, an index into RATINGS or _BLANK. Every id must be among `known`."""
    ratings: dict[str, int] = {}
    if path.is_dir():
        raise UserError(f"{path}: this is a folder. Give the path of a file.")
    with reading(path, None, ReadOptions(), needs_labels=False) as parts:
        table, _ = next(iter(parts))
        header = [name_key(name) for name in table.header]
        if not {"id", _ANSWER} <= set(header):
            raise UserError(f"it lacks the column 'id' or '{_ANSWER}'. Give a sheet that 'flead review sheet' wrote.")
        for number, cells in table.rows():
            row, cell = (cells[header.index(name)].strip() for name in ("id", _ANSWER))
            if not row and not cell:
                continue
            if row not in known:
                raise UserError(
                    f"row {number} has the id {quoted(row)}, which is none of this report's mistakes. Give the report "
                    "that the sheet was made from, and leave the ids as they were."
                )
            rating = _SPELLINGS.get(label_key(cell), _BLANK)
            if cell and rating == _BLANK:
                raise UserError(f"row {number} is rated {quoted(cell)}. Use {listed(RATINGS)}, or leave it empty.")
            if ratings.setdefault(row, rating) != rating:
                raise UserError(f"row {number} repeats an earlier row, with another rating. Keep one of them.")
    return ratings


Shares = dict[str, dict[str, float]]
"""For each method, the share of its labels that got each rating."""


@dataclass(frozen=True, kw_only=True)
class Review:
    """What `score_review` returns."""

    verdict: str
    items: int
    """How many items had both methods' labels rated by some rater."""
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
    """The exact two-sided p of so many `wins` and `losses`."""
    trials = wins + losses
    # Each binomial coefficient comes from the one before. From scratch, they take minutes for 50,000 trials.
    coefficients = accumulate(range(min(wins, losses)), lambda last, k: last * (trials - k) // (k + 1), initial=1)
    return min(1.0, 2 * sum(coefficients) / (1 << trials))


def _verdict(subject: str, wins: int, losses: int, p: float, differ: bool) -> str:
    if not differ:
        return f"{subject} and the vote gave the same label to every rated item, so the ratings cannot tell them apart."
    counts = f"{subject}'s was rated higher on {counted(wins, 'item')} and the vote's on {losses:,}, {p_figure(p)}"
    if p >= ALPHA:
        return f"The difference between the two methods' labels is within noise ({counts})."
    return f"The raters agree more with {subject if wins > losses else 'the vote'}'s labels ({counts})."


def score_review(mistakes: Sequence[Mistake], sheets: Sequence[Path]) -> Review:
    """Compare the two methods' `mistakes` by the ratings in `sheets`, one for each rater.

    An item counts for a rater once both its labels are rated, so that both methods are judged on the same items.
    """
    if len({sheet.resolve() for sheet in sheets}) < len(sheets):
        raise UserError("A sheet is named twice, and would count as two raters. Name each one once.")
    methods = list(mistakes[0].predicted)
    ids = [[mistake.row_id(label) for label in mistake.predicted.values()] for mistake in mistakes]
    known = {row: at for at, row in enumerate(dict.fromkeys(row for pair in ids for row in pair))}
    rows = np.array([[known[row] for row in pair] for pair in ids])
    given = [read_ratings(sheet, known) for sheet in sheets]
    by_row = np.array([[own.get(row, _BLANK) for row in known] for own in given])
    # The axes are rater, item and method.
    ratings = by_row[:, rows]
    is_rated = (ratings != _BLANK).all(axis=2)
    if not (has_rated := is_rated.any(axis=1)).all():
        raise UserError(
            f"{sheets[has_rated.argmin()]}: no item is rated yet. Fill in its 'rating' column, and save it."
        )
    shares = np.array(
        [np.eye(len(RATINGS))[own[kept]].mean(axis=0) for own, kept in zip(ratings, is_rated, strict=True)]
    )
    lead, rated = ((ratings[..., 1] - ratings[..., 0]) * is_rated).sum(axis=0), rows[is_rated.any(axis=0)]
    wins, losses = int((lead > 0).sum()), int((lead < 0).sum())
    p = sign_test(wins, losses)

    def named(table: Floats) -> Shares:
        return {
            method: dict(zip(RATINGS, own.tolist(), strict=True)) for method, own in zip(methods, table, strict=True)
        }

    return Review(
        verdict=_verdict(title(methods[0]), wins, losses, p, bool((rated[:, 0] != rated[:, 1]).any())),
        items=len(rated),
        methods=named(shares.mean(axis=0)),
        raters=dict(zip(map(str, sheets), map(named, shares), strict=True)),
        preferred=dict(zip(methods, (wins, losses), strict=True)),
        p=p,
        rater_alpha=krippendorff_alpha((by_row[..., None] == np.arange(len(RATINGS))).sum(axis=0), "ordinal"),
        warnings=tuple(
            f"{sheet} leaves {counted(blank, 'row')} unrated. Their items are left out for that rater."
            for sheet, own in zip(sheets, given, strict=True)
            if (blank := list(own.values()).count(_BLANK))
        ),
    )
