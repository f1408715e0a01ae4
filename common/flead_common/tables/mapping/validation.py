"""Checks a mapping against the cells, since a column may not be what its name says.

A failed check stops the reading with a question, or leaves the column unread.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from flead_common.study.labels import label_key
from flead_common.tables.ambiguity import (
    Offer,
    Question,
    ambiguous,
    column_flags,
    flag_value,
    label_question,
    may_hold_labels,
    offer_each,
)
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ColumnMapping
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.sheets import ITEMS_TAB
from flead_common.tables.table import ReadContext, Table
from flead_common.tables.vocabulary import is_number

_BY_DESIGN = 0.2
"""From this share of the rows on, repeats are how the file is laid out, and not chance."""
_CONFLICTS = 3
_ROWS_EXAMINED = 5000

_Group = list[list[str]]
Check = Callable[[Table, ColumnMapping, ReadContext], Question | None]


def without_false_roles(table: Table, mapping: ColumnMapping, context: ReadContext) -> ColumnMapping:
    """The `mapping` less an annotator column that names the texts' authors, or an id that only numbers the rows.

    In a long file, such an id would hide that people labelled the same items.
    """
    options, who = context.options, mapping.annotator
    if who is None or not mapping.texts:
        return mapping
    is_given = table.export or options.annotator_column or options.annotator
    if not is_given and names.POSSIBLE_ANNOTATOR.fullmatch(table.keys[who]) and _are_authors(table, mapping.texts, who):
        return replace(mapping, annotator=None)
    if mapping.id is None or options.id_column or _kinds(table.sample, mapping.id) < len(table.sample):
        return mapping
    is_unique = not _groups(table, [mapping.id])[1]
    numbers_rows = is_unique and any(_kinds(rows, who) > 1 for rows in _groups(table, mapping.texts)[0])
    return replace(mapping, id=None) if numbers_rows else mapping


def _are_authors(table: Table, texts: Sequence[int], column: int) -> bool:
    """Whether a `column` such as 'user' names who wrote the texts. Authors are many, and hardly ever share an item."""
    people = table.values(column)
    if len(set(people)) < 2:
        return False
    groups, repeats, rows = _groups(table, texts)
    share_items = any(_kinds(group, column) > 1 for group in groups)
    if len(people) >= 4 and len(set(people)) > 0.6 * len(people):
        return not share_items or repeats < _BY_DESIGN * rows
    if share_items:
        return False
    offers = [
        Offer("it says who labelled a row", column_flags(table, "--annotator-column", [column])),
        Offer("it says who wrote the text", ("--no-annotator-column",)),
    ]
    raise ambiguous(table, Question(f"no two values of {quoted(table.name(column))} share an item.", offers))


def _groups(table: Table, columns: Sequence[int]) -> tuple[list[_Group], int, int]:
    """A sample of the groups of rows that agree in `columns`, the count of repeated rows, and that of all rows."""

    def keyed() -> Iterator[tuple[int, list[str]]]:
        for _, cells in table.rows():
            if (key := tuple([cells[at].strip() for at in columns]))[0] and cells != table.header:
                yield hash(key), cells

    counts = Counter(key for key, _ in keyed())
    groups: dict[int, _Group] = {}
    room = _ROWS_EXAMINED
    for key, count in counts.items():
        if count > 1 and room > 0:
            groups[key], room = [], room - count
    wanted = min(_ROWS_EXAMINED - room, 2 * _ROWS_EXAMINED)
    for key, cells in islice((row for row in keyed() if row[0] in groups), wanted):
        groups[key].append(cells)
    return [rows for rows in groups.values() if len(rows) > 1], counts.total() - len(counts), counts.total()


def _kinds(rows: _Group, column: int) -> int:
    """How many different values the column has in these rows."""
    return len({cells[column].strip() for cells in rows})


def rival_labels_question(table: Table, mapping: ColumnMapping, context: ReadContext) -> Question | None:
    """The question to ask if unread columns could be the labels, since 'category' may be a genre and no answer.

    Where they only might be, they get a warning.
    """
    options, who, vocabulary = context.options, mapping.annotator, context.vocabulary
    # In a wide file, --annotator chooses a column as --label-column does.
    is_chosen = options.label_columns or (options.annotator and who is None) or table.export
    if is_chosen or len(mapping.label_columns) > 1 or not mapping.texts:
        return None
    [column] = mapping.label_columns
    others = [
        at for at in mapping.unread(table) if not names.METADATA_OR_GOLD.search(table.keys[at]) and table.values(at)
    ]
    others, name = [at for at in others if may_hold_labels(table, at, context)], quoted(table.name(column))
    if who is not None and (rivals := _disputed(table, mapping, who, others)):
        problem = f"the annotators never differ in {name}, but do in {listed(table.names(rivals))}."
        return label_question(table, sorted([column, *others]), context, problem, is_long=True)
    is_free = who is None and options.are_texts and context.report.sheet != ITEMS_TAB
    if is_free and (rivals := _scales(table, mapping, others)):
        problem = f"the labels could be in {name}, or in {listed(table.names(rivals))}."
        return label_question(table, sorted([column, *others]), context, problem)
    # Any column of counts looks like labels that are numbers.
    is_telling = vocabulary.is_fixed and not all(map(is_number, vocabulary.labels))
    if unread := table.names(at for at in others if is_telling or table.keys[at].endswith("_label")):
        context.report.warn(f"Labels also stand in {listed(unread)}, and are not read. --label-column chooses.")
    return None


def _disputed(table: Table, mapping: ColumnMapping, who: int, others: list[int]) -> list[int]:
    """The `others` in which annotators differ about an item, if they never do in the label."""
    sample = table.sample
    # What stays the same for a person, such as their age, is no answer.
    others = [at for at in others if len({(row[who], row[at]) for row in sample}) > _kinds(sample, who)]
    others = [at for at in others if 1 < _kinds(sample, at) <= len(sample) / 2]
    groups = [rows for rows in _groups(table, mapping.texts)[0] if _kinds(rows, who) == len(rows)] if others else []
    always_agree = len(groups) >= _CONFLICTS and all(_kinds(rows, *mapping.label_columns) == 1 for rows in groups)
    return [at for at in others if always_agree and any(_kinds(rows, at) > 1 for rows in groups)]


def _scales(table: Table, mapping: ColumnMapping, others: list[int]) -> list[int]:
    """The `others` that have a few values, if two have the same ones or the label's column is really the question."""
    [column] = mapping.label_columns
    # Only columns such as label_ana and label_bo rival one that is plainly called 'label'.
    rivals = [at for at in others if table.keys[column] not in names.LABEL or table.keys[at].startswith("label_")]
    scales = {at: frozenset(table.values(at)) for at in rivals if 1 < len(set(table.values(at))) <= 10}
    # Where each text has a row for every value, as for each 'emotion', the column is the question.
    groups, kinds = _groups(table, mapping.texts)[0] if scales else [], _kinds(table.sample, column)
    is_asked = len(groups) > 1 and all(len(rows) == _kinds(rows, column) == kinds for rows in groups)
    return list(scales) if is_asked or len(set(scales.values())) < len(scales) else []


def repeats_question(
    table: Table,
    mapping: ColumnMapping,
    context: ReadContext,
    more: Sequence[Offer] = (),
    *,
    only_recurring: bool = False,
) -> Question | None:
    """The question to ask if many rows would be merged as repeats although an unread column tells them apart.

    That column may name an annotator or a question, whatever it is called. Repeats that are few enough to be chance
    only get a warning.

    Args:
        table: The table, with one item a row.
        mapping: Its columns' roles.
        context: The reading's flags and report.
        more: Further ways to read the rows, which the question offers too.
        only_recurring: Pass over columns with a value of its own in each row, such as a time.
    """
    options, sources = context.options, mapping.labels
    unread = [at for at in mapping.unread(table) if at in table.fields]
    if options.no_annotator_column:
        unread = [at for at in unread if not names.is_annotator_name(table.keys[at])]
    if mapping.id is not None and not options.id_column and not table.export and _has_many_texts(table, mapping):
        unread.insert(0, mapping.id)
    if not unread or not mapping.texts or options.keep_last:
        return None
    asked = [source.columns[0] for source in sources[:1] if source.asked and not table.export]
    who = [] if mapping.annotator is None else [mapping.annotator]
    groups, repeats, rows = _groups(table, [*mapping.texts, *who, *asked])
    apart = {at: sum(_kinds(group, at) - 1 for group in groups) for at in unread}
    telling = sorted((at for at in unread if apart[at]), key=lambda at: -apart[at])[:20]
    recurring = _recurring(table, mapping, telling)
    if not (telling := recurring if only_recurring else telling):
        return None
    column = (recurring or telling)[0]
    split = [group for group in groups if _kinds(group, column) > 1]
    conflicts = sum(
        any(len({label_key(source.cell(cells)) for cells in group} - {""}) > 1 for source in sources) for group in split
    )
    lost = apart[telling[0]] * repeats / sum(len(group) - 1 for group in groups)
    has_item_ids = mapping.id not in (None, column) and (bool(who) or len(sources) > 1)
    is_pattern = recurring and conflicts >= _CONFLICTS and len(split) >= 0.9 * len(groups) and not has_item_ids
    best = [at for at in recurring if apart[at] >= 0.9 * apart[column]][:3]
    best += [at for at in telling if at not in recurring and (table.is_prose(at) or not recurring)][:2]
    offers = [offer for at in best for offer in _roles_offered(table, mapping, context, at, at in recurring, groups)]
    dropped = f"{repeats:,} of {counted(rows, 'row')}"
    offers += [*more, Offer(f"later rows correct earlier ones, so that {dropped} are dropped", ("--keep-last",))]
    differing = listed(table.names(best or telling), 4)
    if lost >= max(2, _BY_DESIGN * rows * (1 if context.needs_labels else 1.6)) or is_pattern:
        return Question(
            f"it seems to mix annotators or questions: its items repeat, and differ in {differing}.", offers
        )
    if conflicts or not context.needs_labels:
        advice = "".join(f" {offer}." for offer in offers[:-1])
        context.report.warn(f"Rows that differ in {differing} are merged as repeats, which drops {dropped}.{advice}")
    return None


def _has_many_texts(table: Table, mapping: ColumnMapping) -> bool:
    """Whether the column that is called 'id' recurs with other texts, as the id of a person or of a question does."""
    rows = {tuple(cells[at] for at in (mapping.id or 0, *mapping.texts)) for cells in table.sample}
    return len({row[0] for row in rows}) < len(rows)


def _recurring(table: Table, mapping: ColumnMapping, columns: list[int]) -> list[int]:
    """The columns whose values each go with many texts, as people and questions do, unlike times and row numbers."""
    pairs: dict[int, set[tuple[int, int]]] = defaultdict(set)
    for _, cells in islice(table.rows(), 100_000 if columns else 0):
        for column in columns:
            pairs[column].add((hash(cells[column].strip()), hash(cells[mapping.texts[0]])))
    return [at for at in columns if 3 * len({value for value, _ in pairs[at]}) <= 2 * len(pairs[at])]


def _roles_offered(
    table: Table, mapping: ColumnMapping, context: ReadContext, column: int, recurs: bool, groups: list[_Group]
) -> Iterator[Offer]:
    """Offer each role that a `column` which tells repeats apart could have."""
    options, name = context.options, quoted(table.name(column))
    is_nameless = mapping.annotator is None or _kinds(table.sample, mapping.annotator) <= 1
    is_open = not options.annotator_column and not options.no_annotator_column and len(mapping.labels) <= 1
    if is_nameless and is_open and not table.is_prose(column) and (recurs or context.needs_labels):
        yield from offer_each(table, [column], "says who labelled a row", "--annotator-column")
    if options.are_texts and not context.needs_labels and column != mapping.id:
        yield Offer(f"annotators need to see {name}", column_flags(table, "--show", [column]))
    if options.are_texts and len(mapping.texts) == 1 and column != mapping.id and table.has_words(column):
        given = () if options.text_columns else mapping.texts
        yield Offer(f"{name} is part of the item", column_flags(table, "--text-column", [*given, column]))
    if recurs and "=" not in (spelt := flag_value(table, column)):
        value = next(value for rows in groups for cells in rows if (value := " ".join(cells[column].split())))
        yield Offer(f"only one value of {name} is to be read", (f"--where={spelt}={value}",))
