"""`ColumnMapping`, and how its item columns are found: the texts, the id, the annotator and the gold label."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from pkgutil import resolve_name

from flead_common.errors import UserError, did_you_mean
from flead_common.items.annotations import Texts
from flead_common.study.labels import label_key
from flead_common.study.tasks import TASKS
from flead_common.tables.ambiguity import ambiguous, may_hold_labels, text_questions
from flead_common.tables.mapping import names
from flead_common.tables.mapping.names import name_key
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.table import ReadContext, Table

_TOOL_AFFIX = re.compile(r"(?i)^((input|answer|data|fields|text)\.|(input|output):)|\.(responses|label)$")
_TOOL_ROLES: dict[str, Callable[[str], object]] = {
    "annotator": names.is_annotator_name,
    "id": re.compile("hit_?id").fullmatch,
    "gold": re.compile("hard_label|golden_.*").fullmatch,
}

FindTexts = Callable[[Table, list[int], ReadContext], list[int]]


@dataclass(frozen=True)
class LabelSource:
    """Where one label of a row comes from: a column, or a group of one-hot columns. `cell` reads it from a row."""

    name: str
    columns: tuple[int, ...]
    cell: Callable[[list[str]], str]
    asked: Callable[[list[str]], Hashable] | None = None
    """Which label a row says yes or no to, where each row is about one."""


@dataclass(frozen=True)
class ColumnMapping:
    """The role of each column that is read, by its position."""

    texts: tuple[int, ...]
    id: int | None
    annotator: int | None
    gold: int | None
    labels: tuple[LabelSource, ...] = ()
    """One for each annotator in a wide file, and otherwise one at most."""
    votes: tuple[int, ...] = ()
    """In place of `labels`, columns that count how many people chose each label."""
    parts: frozenset[int] = frozenset()
    """Columns that the texts were made from, where the file has them in another shape."""

    @property
    def label_columns(self) -> list[int]:
        return [column for source in self.labels for column in source.columns]

    @property
    def used(self) -> set[int]:
        single = (column for column in (self.id, self.annotator, self.gold) if column is not None)
        return {*self.texts, *self.parts, *self.votes, *single, *self.label_columns}

    def unread(self, table: Table) -> list[int]:
        """The table's columns that have no role. A flat export has each twice, as a field and as a question."""
        used = self.used
        twins = set(table.names(used)) if table.export else set()
        return [at for at in table.columns if at not in used and table.header[at] not in twins]


def flagged(table: Table, option: str, wanted: str, preferred: Iterable[int] = ()) -> int:
    """The position of the column that a flag means.

    Args:
        table: The table to look in.
        option: The flag's name, for errors.
        wanted: The flag's value: a name, or a position counted from 1.
        preferred: The columns to try first.
    """
    everything = range(len(table.header))
    # An export's columns lose the prefixes that the file gives them.
    spellings = (wanted, _TOOL_AFFIX.sub("", wanted)) if table.export else (wanted,)
    forms: tuple[Callable[[str], str], ...] = (str.strip, lambda name: name.strip().casefold(), name_key)
    for columns in (list(preferred), everything):
        for form, name in ((form, form(name)) for name in spellings for form in forms):
            found = [at for at in columns if name and name in (form(table.header[at]), form(table.name(at)))]
            if len(found) == 1:
                return found[0]
            if found:
                places = " or ".join(str(column + 1) for column in found)
                raise UserError(f"{len(found)} columns are called {quoted(wanted)}. Give {option} as {places}.")
    if re.fullmatch(r"[0-9]{1,6}", wanted) and int(wanted) - 1 in everything:
        return int(wanted) - 1
    known = list(dict.fromkeys(table.names(table.columns)))
    raise UserError(
        f"{option}: there is no column {quoted(wanted)}.{did_you_mean(wanted, known)} "
        f"The columns are {listed(known, 30)}."
    )


def flagged_labels(table: Table, wanted: Iterable[str]) -> list[int]:
    """The columns that --label-column names. FIRST-LAST is a run of positions."""
    columns: list[int] = []
    for name in wanted:
        run = None if name in table.header else re.fullmatch(r"([1-9][0-9]{0,4})-([1-9][0-9]{0,4})", name)
        if run and int(run[1]) <= int(run[2]) <= len(table.header):
            columns += range(int(run[1]) - 1, int(run[2]))
        else:
            columns.append(flagged(table, "--label-column", name, table.export.questions if table.export else ()))
    return list(dict.fromkeys(columns))


def with_name(table: Table, columns: Iterable[int], fits: Callable[[str], object]) -> list[int]:
    """Those of the `columns` whose `name_key` passes the test `fits`."""
    return [column for column in columns if fits(table.keys[column])]


def first_named(table: Table, columns: Iterable[int], known: Iterable[str]) -> int | None:
    """The one of the `columns` that has the earliest of the `known` names, if any does."""
    keys = {table.keys[column]: column for column in reversed(list(columns))}
    return next((keys[name] for name in known if name in keys), None)


def text_columns(table: Table, free: list[int], context: ReadContext) -> list[int]:
    """The one or two of the `free` columns that hold the text, by their names. An empty column is not the text."""
    named = [at for at in with_name(table, free, names.is_text_name) if not (table.sample and table.is_empty(at))]
    has_text = with_name(table, named, names.TEXT.__contains__)
    has_labels = "label" in names.named_roles(table.names(at for at in table.columns if at not in named))
    for first, second in names.PAIRS:
        pair = [*with_name(table, named, first.__eq__), *with_name(table, named, second.__eq__)]
        if [table.keys[at] for at in pair] == [first, second] and (first == "text" or not has_text):
            # Beside a prompt, 'response' may be what the annotator answered.
            is_answer = second == "response" and not has_labels and not context.options.label_columns
            if not (is_answer and context.needs_labels and may_hold_labels(table, pair[1], context)):
                return pair
    found = next(filter(None, (with_name(table, named, fits) for fits in names.TEXT_TIERS)), [])
    if table.export and not found and len(free) == 1:
        return free
    if len(found) == 1 or not table.sample:
        return found[:1]
    raise ambiguous(table, *text_questions(table, free, found, context))


def item_columns(table: Table, context: ReadContext, find: FindTexts = text_columns) -> ColumnMapping:
    """A mapping without labels. Where no flag names the texts, `find` does, among the columns that are still free."""
    options, export = context.options, table.export
    texts = [flagged(table, "--text-column", name, table.fields if export else ()) for name in options.text_columns]
    given = {"id": options.id_column, "annotator": options.annotator_column, "gold": options.gold_column}
    chosen = {role: _flagged_role(table, role, name) for role, name in given.items() if name is not None}
    taken = {*texts, *chosen.values()}
    labels = {name_key(name) for name in options.label_columns if not export}
    free = [at for at in table.fields if at not in taken and labels.isdisjoint((table.keys[at], str(at + 1)))]
    if export:
        known = {"id": export.id, "annotator": export.annotator, "gold": export.gold}
    else:
        gold = next(iter(with_name(table, free, names.GOLD.fullmatch)), None)
        known = {"id": _id(table, free), "annotator": _annotator(table, free), "gold": gold}
    roles = known | chosen | ({"annotator": None} if options.no_annotator_column else {})
    texts = texts or find(table, [at for at in free if at not in roles.values()], context)
    context.report.columns["text"] = table.names(texts)
    return ColumnMapping(tuple(texts), roles["id"], roles["annotator"], roles["gold"])


def _flagged_role(table: Table, role: str, name: str) -> int:
    """The column of --ROLE-column. In a reshaped export, a name such as WorkerId means the role's own column."""
    is_of_the_tool = table.export and (key := name_key(name)) not in table.keys and _TOOL_ROLES[role](key)
    own: int | None = getattr(table.export, role) if is_of_the_tool else None
    return flagged(table, f"--{role}-column", name, table.fields if table.export else ()) if own is None else own


def _id(table: Table, free: list[int]) -> int | None:
    """The column with an id's name, if there is one."""
    # Any other name counts only in the first place, since author_id or batch_id further on is about something else.
    first = with_name(
        table, free[:1], lambda key: names.POSSIBLE_ID.fullmatch(key) and not names.is_annotator_name(key)
    )
    found = with_name(table, free, "id".__eq__) or with_name(table, free, names.ID.__contains__)
    return next(iter(found or [at for at in first if not table.is_prose(at)]), None)


def _annotator(table: Table, free: list[int]) -> int | None:
    """The column with an annotator's name, preferring one that is not empty."""
    # In a wide file the annotators are the columns, and 'user' is whoever wrote the text.
    is_wide = len(with_name(table, free, names.NUMBERED_LABEL.fullmatch)) > 1
    tiers = [names.ANNOTATOR] if is_wide else [names.ANNOTATOR, names.QUALIFIED_ANNOTATOR, names.POSSIBLE_ANNOTATOR]
    named = [column for tier in tiers for column in with_name(table, free, tier.fullmatch)]
    return next((column for column in named if not table.is_empty(column)), next(iter(named), None))


@dataclass(frozen=True)
class ItemLayout:
    """Where a table's items stand, and how a row becomes one."""

    table: Table
    """With one item a row, which the file itself need not have."""
    columns: ColumnMapping
    build: Callable[[list[str]], Texts] | None = None
    """From a row whose text cells are not all blank. None where the item is simply those cells."""

    def item(self, cells: list[str], unit: str, number: int) -> Texts:
        """Build the item of a row's `cells`. An error names the row by its `unit` and `number`."""
        assert self.build
        try:
            return self.build(cells)
        except UserError as error:
            raise UserError(f"{unit} {number}: {error}") from None


def of_texts(table: Table, context: ReadContext) -> ItemLayout:
    """The layout of the tasks whose item is a text or a pair."""
    return ItemLayout(table, item_columns(table, context))


def layout_of(table: Table, context: ReadContext) -> ItemLayout:
    """Find the items in the rows that --where keeps, by the layout function that `TASKS` names for the task."""
    where = [(flagged(table, "--where", name, table.fields), value) for name, value in context.options.where]
    for column in dict(where):
        table = _filtered(table, column, [value for at, value in where if at == column], context)
    layout: ItemLayout = resolve_name(TASKS[context.options.task].layout)(table, context)
    return layout


def _filtered(table: Table, column: int, values: list[str], context: ReadContext) -> Table:
    """The rows that have one of the `values` in the `column`. The report counts the others as left out."""
    keys, name = set(map(label_key, values)), quoted(table.name(column))
    reason, held = f"{name} is not {' or '.join(map(quoted, values))}", dict[str, str]()
    for number, cells in table.rows():
        held.setdefault(key := label_key(cells[column]), cells[column].strip())
        if key not in keys:
            context.report.skip(reason, number)
            context.report.rows += 1
    if held and (missing := [value for value in values if label_key(value) not in held]):
        hint = did_you_mean(missing[0], others := list(held.values())[:100])
        raise UserError(f"--where: no row has {quoted(missing[0])} in {name}.{hint} It holds {listed(others)}.")
    context.report.columns.setdefault("where", []).append(table.name(column))
    return replace(table, rows=lambda: (row for row in table.rows() if label_key(row[1][column]) in keys))


def require_text_or_pair(layout: ItemLayout) -> None:
    """Refuse items of three texts or more, which no model reads."""
    if not layout.build and len(layout.columns.texts) > 2:
        raise UserError("an item is one text or a pair. Give --text-column once or twice.")


def record_columns(table: Table, mapping: ColumnMapping, context: ReadContext) -> None:
    """Report each column's role, and those that are ignored. `item_columns` has already reported the texts."""
    report = context.report
    roles = {"id": mapping.id, "annotator": mapping.annotator, "gold": mapping.gold}
    report.columns |= {role: [table.name(column)] for role, column in roles.items() if column is not None}
    if labels := dict.fromkeys([*mapping.votes, *mapping.label_columns]):
        report.columns["label"] = table.names(labels)
    unread = table.names(at for at in mapping.unread(table) if table.header[at] or table.values(at))
    report.ignored += [name for name in dict.fromkeys(unread) if name not in report.columns.get("where", ())]
