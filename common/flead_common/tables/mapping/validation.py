"""Checks a mapping against the cells, since a column may not be what its name says.

A failed check stops the reading with a question, or leaves the column unread.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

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


def validated(table: Table, mapping: ColumnMapping, context: ReadContext) -> ColumnMapping:
    """The `mapping` once it has passed every check, less an annotator or id column that turns out to be none."""
    mapping = _without_authors(table, mapping, context)
    if mapping.annotator is not None and not context.options.id_column and _id_numbers_rows(table, mapping):
        mapping = replace(mapping, id=None)
    # In a wide file, --annotator chooses a column as --label-column does.
    is_chosen = context.options.label_columns or (context.options.annotator and mapping.annotator is None)
    if len(mapping.labels) == 1 and not is_chosen and not table.export:
        _check_other_label_columns(table, mapping, context)
    if mapping.labels and (question := repeats_question(table, mapping, context)):
        raise ambiguous(table, question)
    return mapping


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


def _without_authors(table: Table, mapping: ColumnMapping, context: ReadContext) -> ColumnMapping:
    """Drop an annotator column such as 'user' if it names the texts' authors, who never share an item."""
    column, options = mapping.annotator, context.options
    if column is None or table.export or options.annotator_column or options.annotator or not mapping.texts:
        return mapping
    people = table.values(column)
    if not names.POSSIBLE_ANNOTATOR.fullmatch(table.keys[column]) or len(set(people)) < 2:
        return mapping
    groups, repeats, rows = _groups(table, mapping.texts)
    is_mostly_new = len(people) >= 4 and len(set(people)) > 0.6 * len(people)
    if any(_kinds(group, column) > 1 for group in groups) and (repeats >= _BY_DESIGN * rows or not is_mostly_new):
        return mapping
    if is_mostly_new:
        return replace(mapping, annotator=None)
    offers = [
        Offer("it says who labelled a row", column_flags(table, "--annotator-column", [column])),
        Offer("it says who wrote the text", ("--no-annotator-column",)),
    ]
    raise ambiguous(table, Question(f"no two values of {quoted(table.name(column))} share an item.", offers))


def _id_numbers_rows(table: Table, mapping: ColumnMapping) -> bool:
    """Whether a long file's ids only number its rows, and so would hide that people labelled the same items."""
    column, who = mapping.id, mapping.annotator
    if column is None or who is None or not mapping.texts or _kinds(table.sample, column) < len(table.sample):
        return False
    return not _groups(table, [column])[1] and any(_kinds(rows, who) > 1 for rows in _groups(table, mapping.texts)[0])


def _check_other_label_columns(table: Table, mapping: ColumnMapping, context: ReadContext) -> None:
    """Ask or warn if unread columns could be the labels. 'category' may be the item's genre, and no answer."""
    column, who, vocabulary = mapping.labels[0].columns[0], mapping.annotator, context.vocabulary
    others = [
        at for at in mapping.unread(table) if not names.METADATA_OR_GOLD.search(table.keys[at]) and table.values(at)
    ]
    others = [at for at in others if may_hold_labels(table, at, context)]
    if not others or not mapping.texts or len(mapping.labels[0].columns) > 1:
        return
    name, problem = quoted(table.name(column)), ""
    if who is not None and any(_kinds(table.sample, at) > 1 for at in others):
        groups = [rows for rows in _groups(table, mapping.texts)[0] if _kinds(rows, who) == len(rows)]
        varying = [at for at in others if any(_kinds(rows, at) > 1 for rows in groups)]
        # What stays the same for a person, such as their age, is no answer either.
        varying = [
            at for at in varying if len({(row[who], row[at]) for row in table.sample}) > _kinds(table.sample, who)
        ]
        varying = [at for at in varying if 2 * _kinds(table.sample, at) <= len(table.sample)]
        if len(groups) >= _CONFLICTS and varying and all(_kinds(rows, column) == 1 for rows in groups):
            problem = f"the annotators never differ in {name}, but do in {listed(table.names(varying))}."
    elif who is None and context.options.are_texts and context.report.sheet != ITEMS_TAB:
        # Only columns such as label_ana and label_bo rival one that is plainly called 'label'.
        rivals = [at for at in others if table.keys[column] not in names.LABEL or table.keys[at].startswith("label_")]
        scales = {at: set(table.values(at)) for at in rivals if 1 < len(set(table.values(at))) <= 10}
        # Where each text has a row for every value, as for each 'emotion', the column is the question.
        groups = _groups(table, mapping.texts)[0] if scales else []
        is_asked = len(groups) > 1 and all(
            len(rows) == _kinds(rows, column) == _kinds(table.sample, column) for rows in groups
        )
        if (is_asked and not context.options.are_sets) or any(
            scales[a] == scales[b] for a, b in combinations(scales, 2)
        ):
            problem = f"the labels could be in {name}, or in {listed(table.names(scales))}."
    if problem:
        raise ambiguous(
            table, label_question(table, sorted([column, *others]), context, problem, is_long=who is not None)
        )
    # Any column of counts looks like labels that are numbers.
    if not vocabulary.is_fixed or all(map(is_number, vocabulary.labels)):
        others = [at for at in others if table.keys[at].endswith("_label")]
    if others:
        context.report.warn(
            f"Labels also stand in {listed(table.names(others))}, and are not read. --label-column chooses."
        )


def repeats_question(table: Table, mapping: ColumnMapping, context: ReadContext) -> Question | None:
    """The question to ask if many rows would be merged as repeats although an unread column tells them apart.

    That column may name an annotator or a question, whatever it is called. Repeats that are few enough to be chance
    only get a warning.
    """
    options, sources = context.options, mapping.labels
    unread = [at for at in mapping.unread(table) if at in table.fields]
    if options.no_annotator_column:
        unread = [at for at in unread if not options.are_sets and not names.is_annotator_name(table.keys[at])]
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
    # Under multi_label an item may well have a row for each label, each with a time or a number of its own.
    if not (telling := recurring if options.are_sets else telling):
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
    if options.are_sets and not options.annotator_column and not who:
        offers.append(Offer("each row adds a label to one person's answer", ("--no-annotator-column",)))
    dropped = f"{repeats:,} of {counted(rows, 'row')}"
    offers.append(Offer(f"later rows correct earlier ones, so that {dropped} are dropped", ("--keep-last",)))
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
        text = hash(cells[mapping.texts[0]])
        for column in columns:
            pairs[column].add((hash(cells[column].strip()), text))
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
    if options.are_sets and table.is_ticks(column) and len(mapping.labels) == 1:
        given = () if options.label_columns else mapping.labels[0].columns
        yield Offer(f"{name} says whether the label fits", column_flags(table, "--label-column", [*given, column]))
    if options.are_texts and len(mapping.texts) == 1 and column != mapping.id and table.has_words(column):
        given = () if options.text_columns else mapping.texts
        yield Offer(f"{name} is part of the item", column_flags(table, "--text-column", [*given, column]))
    if recurs and "=" not in (spelt := flag_value(table, column)):
        value = next(value for rows in groups for cells in rows if (value := " ".join(cells[column].split())))
        yield Offer(f"only one value of {name} is to be read", (f"--where={spelt}={value}",))
