"""Items of the features task: vectors, in one cell or a column a number. Each becomes one canonical text."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.tables.ambiguity import Question, ambiguous, offer_each
from flead_common.tables.cells import clean_text
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ItemLayout, first_named, item_columns
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.table import ReadContext, Table

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([,. '][0-9]{3})+([.,][0-9]+)?")
"""1,234.5 is no vector of two numbers, and its column is one of numbers, though it is refused as written."""
_ROWS_EXAMINED = 50
_LARGEST = 3e38


def _parts(cell: str) -> list[str]:
    """The numbers in a cell. Commas separate them, unless spaces or semicolons do and none has a decimal point."""
    text = clean_text(cell).strip("[]() \n").replace('"', "").replace("'", "").replace("−", "-")
    if "," in text and ("." in text or re.search(r",\s", text) or not re.search(r"[\s;]", text)):
        return [part.strip() for part in text.split(",")]
    return [part.strip() for part in text.replace(",", ".").split(";" if ";" in text else None)]


def _written_out(parts: Sequence[str], places: Sequence[str] = ()) -> str:
    """The vector's canonical text. `places` are the names of its columns, for the error about a bad number."""
    import numpy as np

    with suppress(ValueError):
        values = np.array(list(map(float, parts)))
        if (abs(values) < _LARGEST).all():
            # The model reads 32 bits, and the rest of a number depends on the program that saved it.
            return " ".join(map(str, values.astype(np.float32) + np.float32(0)))
    at = next(at for at, part in enumerate(parts) if not _is_finite(part))
    place = f"column {quoted(places[at])}" if places else f"number {at + 1} of the vector"
    found = f"is {quoted(parts[at])}" if parts[at] else "is blank"
    raise UserError(f"{place} {found}. Write a finite number there, such as 1234.5.")


def _is_finite(part: str) -> bool:
    try:
        return abs(float(part)) < _LARGEST
    except ValueError:
        return False


def _top(table: Table, column: int) -> list[str]:
    return [cell for cells in table.sample[:_ROWS_EXAMINED] if (cell := clean_text(cells[column]).replace("−", "-"))]


def _is_one_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def _holds_numbers(table: Table, column: int) -> bool:
    values = _top(table, column)
    return 2 * sum(map(_is_one_number, values)) > len(values)


def _holds_vectors(table: Table, column: int) -> bool:
    values = [value for value in _top(table, column)[:5] if not _is_one_number(value)]
    return any(len(parts) > 1 and all(map(_is_finite, parts)) for parts in map(_parts, values))


def _find(table: Table, free: list[int], context: ReadContext) -> list[int]:
    """The column with a vector's name, or else the one that holds vectors, or else those that hold numbers."""
    named, keys = first_named(table, free, names.VECTOR), table.keys
    if named is not None and (not _holds_numbers(table, named) or len(free) <= 2):
        return [named]
    # pandas writes its row numbers under no name.
    free = [at for at in free if at or not (keys[at] in ("", "unnamed_0") and any(table.header))]
    labels = [at for at in free if names.is_label_name(keys[at]) or names.is_likely_label_name(keys[at], "features")]
    free = [at for at in free if at not in labels and not names.VOTES.fullmatch(table.header[at])]
    cells = [column for column in free if _holds_vectors(table, column)]
    families = Counter(names.family(keys[at]) for at in free)
    numbered = [at for at in free if families[names.family(keys[at])] > 1]
    numbers = [at for at in free if at in numbered or _holds_numbers(table, at)]
    if context.needs_labels and numbered and not labels and not context.options.label_columns:
        # The labels are among the other columns, and the next step asks which.
        numbers = numbered
    if len(cells) > 1 or (not cells and not numbers and table.sample):
        offers = offer_each(table, cells, "holds it", "--text-column")
        problem = "no column is called 'vector'. Call one so, or give each of a vector's numbers a column of its own."
        raise ambiguous(table, Question(problem, offers))
    # By name, so that annotators whose columns stand in another order still give the model the same vector.
    return cells or sorted(numbers, key=lambda at: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(9), keys[at]))


def layout(table: Table, context: ReadContext) -> ItemLayout:
    """Find the columns of the vector in a `table`."""
    columns = item_columns(table, context, _find)
    used, places = columns.texts, table.names(columns.texts)
    if any("." in part and _is_finite(part) for name in places[:20] for part in _parts(name)):
        raise UserError("its first row holds a vector, and not the columns' names. Add a header, or pass --no-header.")
    is_spread = len(used) > 1 or (context.options.vector_size == 1 and bool(used))
    top = [cell for column in used for cell in _top(table, column)] if is_spread else []
    # 1,234 alone could be either kind of number, and is refused.
    has_decimal_commas = any("," in cell and _NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in top)
    sizes = [context.options.vector_size] if context.options.vector_size else []
    expected = "the model takes" if sizes else "the first row has"

    # A long file has an item's vector once for each annotator.
    @lru_cache(maxsize=64)
    def vector(given: tuple[str, ...]) -> Texts:
        parts = [clean_text(cell).replace("−", "-") for cell in given] if is_spread else _parts(given[0])
        if has_decimal_commas:
            parts = [part.replace(",", ".") for part in parts]
        text = _written_out(parts, places if is_spread else ())
        if not sizes:
            sizes.append(len(parts))
        if len(parts) != sizes[0] or not parts:
            remedy = f"The numbers are read from {listed(places, 8)}." if is_spread else "Correct the vector."
            raise UserError(f"its vector has {counted(len(parts), 'number')}, but {expected} {sizes[0]:,}. {remedy}")
        return (text,)

    return ItemLayout(table, columns, lambda cells: vector(tuple([cells[column] for column in used])))
