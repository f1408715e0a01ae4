"""The rater's sheet, written and read back. It shows neither the gold label nor whose a predicted label is."""

from collections.abc import Collection, Sequence
from pathlib import Path

from flead_common.errors import UserError
from flead_common.seeds import digest
from flead_common.study.labels import label_key
from flead_common.tables import ReadOptions
from flead_common.tables.mapping.names import name_key
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.sheets import text_header, write_csv, write_label_sheet
from flead_common.tables.sources import reading
from flead_lab.review.mistakes import Mistake

RATINGS = ("agree", "partly agree", "disagree")
_SPELLINGS = {
    spelling: rating
    for rating, others in enumerate(["a,strongly agree", "p,partly,partially agree", "d,strongly disagree"])
    for spelling in (RATINGS[rating], *others.split(","))
}
_ANSWER = "rating"


def write_sheet(mistakes: Sequence[Mistake], path: Path, *, most: int | None = None, seed: int = 0) -> int:
    """A row for each item and distinct predicted label, in an order that the seed draws. Returns the number of rows."""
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


def read_ratings(path: Path, known: Collection[str]) -> dict[str, int | None]:
    """For each row's id, its place in RATINGS, or None if it is blank. The rows may have been sorted."""
    ratings: dict[str, int | None] = {}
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
            rating = _SPELLINGS.get(label_key(cell))
            if cell and rating is None:
                raise UserError(f"row {number} is rated {quoted(cell)}. Use {listed(RATINGS)}, or leave it empty.")
            if ratings.setdefault(row, rating) != rating:
                raise UserError(f"row {number} repeats an earlier row, with another rating. Keep one of them.")
    return ratings
