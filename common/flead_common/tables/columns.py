"""What each column is for: by the flags, then by its name, then by what it holds."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from flead_common.errors import UserError, did_you_mean
from flead_common.tables import names
from flead_common.tables.names import name_key
from flead_common.tables.phrases import flag, listed, quoted
from flead_common.tables.table import Request, Table

_WORD = re.compile(r"[^\W\d_]")


def flagged(table: Table, option: str, wanted: str, preferred: Iterable[int] = ()) -> int:
    """The column that a flag names, or numbers from 1."""
    everything = range(len(table.header))
    # An export's columns lose the prefixes that the file gives them.
    bare = (
        re.sub(r"(?i)^((input|answer|data|fields|text)\.|(input|output):)|\.(responses|label)$", "", wanted)
        if table.export
        else wanted
    )
    forms: tuple[Callable[[str], str], ...] = (str.strip, lambda name: name.strip().casefold(), name_key)
    for columns in (list(preferred), everything):
        for name in (wanted, bare):
            for form in forms:
                found = [column for column in columns if form(name) and form(table.name(column)) == form(name)]
                if len(found) == 1:
                    return found[0]
                if found:
                    places = " or ".join(str(column + 1) for column in found)
                    raise UserError(f"{len(found)} columns are called {quoted(wanted)}. Give {option} as {places}.")
    if re.fullmatch(r"[0-9]{1,6}", wanted) and int(wanted) - 1 in everything:
        return int(wanted) - 1
    known = list(dict.fromkeys(filter(None, table.header))) or table.names(everything)
    raise UserError(
        f"{option}: there is no column {quoted(wanted)}.{did_you_mean(wanted, known)} "
        f"The columns are {listed(known, 30)}."
    )


def with_name(table: Table, columns: Iterable[int], fits: Callable[[str], object]) -> list[int]:
    return [column for column in columns if fits(name_key(table.header[column]))]


def first_named(table: Table, columns: Iterable[int], known: Iterable[str]) -> int | None:
    """The column that has the earliest of the `known` names."""
    keys = {name_key(table.header[column]): column for column in reversed(list(columns))}
    return next((keys[name] for name in known if name in keys), None)


@dataclass(frozen=True)
class ItemColumns:
    """The columns that are not labels."""

    texts: list[int]
    id: int | None
    annotator: int | None
    gold: int | None
    beside: frozenset[int] = frozenset()
    """Those that the texts were made from, where the file has them in another shape."""

    @property
    def used(self) -> set[int]:
        single = (column for column in (self.id, self.annotator, self.gold) if column is not None)
        return {*self.texts, *self.beside, *single}


def item_columns(
    table: Table, request: Request, find: Callable[[Table, list[int], Request], list[int]] | None = None
) -> ItemColumns:
    """Where no flag names the texts' columns, `find` chooses them among those that are still free."""
    options, export = request.options, table.export
    texts = [flagged(table, "--text-column", name, export.fields if export else ()) for name in options.text_columns]
    given = {"id": options.id_column, "annotator": options.annotator_column, "gold": options.gold_column}
    single: dict[str, int | None] = {}
    for role, name in given.items():
        if name is not None:
            single[role] = _flagged_role(table, role, name)
    labels = {name_key(name) for name in options.label_columns}
    free = [
        column
        for column in table.fields
        if column not in texts
        and column not in single.values()
        and (export or name_key(table.name(column)) not in labels)
    ]
    if export:
        single = {"id": export.id, "annotator": export.annotator, "gold": export.gold} | single
    else:
        single = {"id": _id(table, free), "annotator": None, "gold": _gold(table, free)} | single
        if options.annotator_column is None and not options.no_annotator_column:
            single["annotator"] = _annotator(table, free, request)
    if options.no_annotator_column:
        single["annotator"] = None
    texts = texts or (find or text_columns)(table, [at for at in free if at not in single.values()], request)
    request.account.columns["text"] = table.names(texts)
    request.account.columns |= {role: [table.name(column)] for role, column in single.items() if column is not None}
    return ItemColumns(texts, single["id"], single["annotator"], single["gold"])


def _flagged_role(table: Table, role: str, name: str) -> int | None:
    """A flag may name an export's own column, which the table holds under the name of its role."""
    key, export = name_key(name), table.export
    if export and key not in map(name_key, table.header):
        if role == "annotator" and names.is_annotator_name(key):
            return export.annotator
        if role == "id" and key in ("hitid", "hit_id"):
            return export.id
        if role == "gold" and (key == "hard_label" or key.startswith("golden_")) and export.gold is not None:
            return export.gold
    return flagged(table, f"--{role}-column", name)


def _id(table: Table, free: list[int]) -> int | None:
    if found := with_name(table, free, "id".__eq__) or with_name(table, free, names.ID.__contains__):
        return found[0]
    # Only in the first place, since author_id or batch_id further on is about something else.
    first = with_name(table, free[:1], names.POSSIBLE_ID.fullmatch)
    people = with_name(table, first, names.is_annotator_name)
    return first[0] if first and not people and not is_prose(table, first[0]) else None


def _annotator(table: Table, free: list[int], request: Request) -> int | None:
    patterns = [names.ANNOTATOR]
    # In a wide file the annotators are the columns, and 'user' is whoever wrote the text.
    if len(with_name(table, free, names.NUMBERED_LABEL.fullmatch)) < 2:
        patterns += [names.QUALIFIED_ANNOTATOR, names.POSSIBLE_ANNOTATOR]
    for pattern in patterns:
        named = with_name(table, free, pattern.fullmatch)
        if found := [at for at in named if _recurs(table, at, pattern is not names.POSSIBLE_ANNOTATOR, request)]:
            return max(found, key=lambda column: len(set(table.values(column))))
    return None


def _recurs(table: Table, column: int, is_sure: bool, request: Request) -> bool:
    """An annotator labels many rows. A column with a new value on nearly every row is a serial number, or an author."""

    def is_mostly_new(values: list[str]) -> bool:
        return len(values) >= (20 if is_sure else 4) and len(set(values)) > (0.9 if is_sure else 0.6) * len(values)

    wanted = request.options.annotator
    if not is_mostly_new(table.values(column)):
        return True
    values = [cell for _, cells in table.rows() if (cell := cells[column].strip())]
    if not is_mostly_new(values) or (wanted is not None and wanted in values):
        return True
    if is_sure and request.needs_labels:
        request.account.warn(new_on_every_row(table.name(column)))
    return False


def new_on_every_row(name: str) -> str:
    return (
        f"{quoted(name)} has a new value on nearly every row, so it is not read as the annotator. If it is, pass "
        f"{flag('--annotator-column', name)}."
    )


def _gold(table: Table, free: list[int]) -> int | None:
    return next(iter(with_name(table, free, names.GOLD.fullmatch)), None)


def is_prose(table: Table, column: int) -> bool:
    values = table.values(column)
    return 2 * sum(" " in value and len(value) > 12 for value in values) > len(values)


def text_columns(table: Table, free: list[int], request: Request) -> list[int]:
    named = with_name(table, free, names.is_text_name)
    if not (empty := [column for column in named if table.sample and table.is_empty(column)]):
        return _text_columns(table, free, request)
    rest = [column for column in free if column not in empty]
    try:
        return _text_columns(table, rest, request)
    except UserError as error:
        raise UserError(f"{listed(table.names(empty))} is empty, and {error}") from None


def _text_columns(table: Table, free: list[int], request: Request) -> list[int]:
    for first, second in names.PAIRS:
        pair = [*with_name(table, free, first.__eq__), *with_name(table, free, second.__eq__)]
        if len({name_key(table.header[column]) for column in pair}) == len(pair) == 2:
            is_answer = all(map(request.vocabulary.knows, table.values(pair[1]) or [""]))
            if not is_answer and (first == "text" or not with_name(table, free, names.TEXT.__contains__)):
                return pair
    for known in (names.TEXT, names.LIKELY_TEXT):
        if found := with_name(table, free, known.__contains__):
            filled = found if table.sample else found[:1]
            if len(filled) > 1:
                raise _unclear(table, filled)
            return filled
    return [_text_by_content(table, free, request)] if table.sample or free else []


def _text_by_content(table: Table, free: list[int], request: Request) -> int:
    def holds_texts(column: int) -> bool:
        values = table.values(column)
        wordy = [value for value in values if _WORD.search(value) and not request.vocabulary.knows(value)]
        return 2 * len(wordy) > len(table.sample) or (not table.sample and names.is_text_name(keys[column]))

    keys = {column: name_key(table.header[column]) for column in free}
    found = [column for column in free if not names.is_label_name(keys[column]) and holds_texts(column)]
    if len(found) > 1:
        found = [column for column in found if is_prose(table, column)] or found
    if len(found) != 1:
        raise _unclear(table, found)
    name = table.name(found[0])
    if not table.export and not names.purposes(table.header, request.options.task) and len(name.split()) > 2:
        raise UserError(
            f"its first row starts like an item, not like a header: {quoted(name)}. Add a header, or pass "
            "--no-header. If that is the column's name, give it with --text-column."
        )
    if not table.export and not names.is_text_name(keys[found[0]]):
        request.account.warn(f"No column is called 'text', so {quoted(name)} is read. --text-column names another.")
    return found[0]


def _unclear(table: Table, found: list[int]) -> UserError:
    if found:
        problem = f"the text could be in {listed(table.names(found))}"
    else:
        problem = f"no column holds the text; the columns are {listed(table.names(table.fields), 30)}"
    return UserError(f"{problem}. Name it with --text-column, or give that flag twice for a pair of texts.")
