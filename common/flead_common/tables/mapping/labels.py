"""Finds the columns that hold labels: one, one for each annotator, a one-hot group, or counts of votes."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

from flead_common.errors import UserError
from flead_common.study.labels import label_key
from flead_common.tables.ambiguity import Offer, Question, ambiguous, column_flags, label_question, may_hold_labels
from flead_common.tables.mapping import names, validation
from flead_common.tables.mapping.columns import ColumnMapping, LabelSource, flagged_labels, with_name
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.sheets import ITEMS_TAB
from flead_common.tables.table import TICKED, UNTICKED, ReadContext, Table
from flead_common.tables.vocabulary import NO_TICK

_DIVIDER = re.compile(r"[._:=/ ]")

_Ticks = dict[int, str]
"""For each column of a group, the label that it stands for."""


def map_labels(
    table: Table, mapping: ColumnMapping, context: ReadContext, sources: Sequence[LabelSource] = ()
) -> ColumnMapping:
    """Add the label columns to a mapping, and validate it. A file with no place for labels yet gets none.

    Args:
        table: The table, with one item a row.
        mapping: Its item columns.
        context: The reading's flags and vocabulary.
        sources: The label sources, if they have been found already.
    """
    options = context.options
    free = mapping.unread(table)
    if table.export:
        free = [at for at in table.export.questions if table.name(at) not in table.names(mapping.texts)]
    votes = [at for at in free if names.VOTES.fullmatch(table.header[at])]
    is_named = with_name(table, free, lambda key: key in names.LABEL or names.NUMBERED_LABEL.fullmatch(key))
    if len(votes) > 1 and not (is_named or options.label_columns or table.export) and mapping.annotator is None:
        return replace(mapping, votes=tuple(votes))
    if not sources and options.label_columns:
        sources = _flagged(table, free, context)
    elif not sources:
        sources = _of_export(table, free, context) if table.export else _named(table, mapping, free, context)
    mapping = replace(mapping, labels=tuple(sources))
    _refuse_text_as_label(table, mapping, context)
    return validation.validated(table, _of_one_shape(table, mapping, context), context)


def _of_columns(table: Table, columns: Sequence[int]) -> list[LabelSource]:
    return [LabelSource(table.name(column), (column,), itemgetter(column)) for column in columns]


def ticked_labels(group: _Ticks, are_sets: bool, cells: list[str]) -> str:
    """A row's one-hot `group` as one label cell. If `are_sets`, all zeros is the empty set; all blanks is no label."""
    ticked = []
    for column, label in group.items():
        cell = cells[column]
        key = cell if cell in ("", "0", "1") else label_key(cell)
        if key in TICKED:
            ticked.append(label)
        elif key not in UNTICKED:
            return f"{cell.strip()}{NO_TICK}{label}"
    is_list = any(cells[column].strip() for column in group) if are_sets else len(ticked) > 1
    return json.dumps(ticked, ensure_ascii=False) if is_list else "".join(ticked)


def _of_ticks(table: Table, prefix: str, group: _Ticks, context: ReadContext) -> LabelSource:
    vocabulary = context.vocabulary
    present = set(map(vocabulary.meaning, group.values())) if context.options.are_sets and vocabulary.is_fixed else None
    if present and (missing := [label for label in vocabulary.labels if label not in present]):
        context.report.warn(f"There is no column for {listed(missing)}, which therefore counts as never chosen.")
    # Prodigy asks about one label in each record.
    asked = (lambda cells: tuple(bool(cells[at]) for at in group)) if context.report.export == "Prodigy" else None
    name = prefix or " / ".join(table.names(group))
    return LabelSource(name, tuple(group), partial(ticked_labels, group, context.options.are_sets), asked)


def _tick_groups(table: Table, columns: Sequence[int], context: ReadContext) -> dict[str, _Ticks]:
    """Columns of ticks by the prefix of their names. With a study, the rest of each name is one of its labels."""
    vocabulary = context.vocabulary
    found: dict[str, _Ticks] = defaultdict(dict)
    for column in columns:
        name = table.header[column]
        splits = [
            (name[: at.start()].strip().casefold(), name[at.end() :].strip()) for at in _DIVIDER.finditer(name[:100])
        ]
        splits = [split for split in [("", name), *splits] if vocabulary.knows(split[1]) or not vocabulary.is_fixed]
        for prefix, label in splits if splits and table.is_ticks(column) else ():
            found[prefix][column] = label
    return {prefix: group for prefix, group in found.items() if len(group) > 1}


def _flagged(table: Table, free: list[int], context: ReadContext) -> list[LabelSource]:
    """The sources that --label-column names: columns, a one-hot group's prefix, or such a group as A+B+C."""
    wanted, export = list(dict.fromkeys(context.options.label_columns)), table.export
    if export and not export.questions:
        return []
    if export and (main := export.main_question) is not None:
        # The file gives this question as a group of ticks, which the table has already joined.
        wanted = [table.name(main) if name.startswith(f"{table.name(main)}.") else name for name in wanted]
    groups = _tick_groups(table, free, context)
    prefixes = [name.casefold().rstrip("._*") for name in wanted]
    if all(prefix in groups and prefix not in map(str.casefold, table.header) for prefix in prefixes):
        return [_of_ticks(table, prefix, groups[prefix], context) for prefix in prefixes]
    is_joined = len(wanted) == 1 and "+" in wanted[0] and names.name_key(wanted[0]) not in table.keys
    columns = flagged_labels(table, wanted[0].split("+") if is_joined else wanted)
    is_numbered = all(names.NUMBERED_LABEL.fullmatch(table.keys[at]) for at in columns)
    if is_joined or (
        len(columns) > 1 and not is_numbered and (context.options.are_sets or context.vocabulary.is_fixed)
    ):
        for prefix in sorted(groups, key=len, reverse=True):
            if groups[prefix].keys() >= set(columns):
                return [_of_ticks(table, prefix, {at: groups[prefix][at] for at in columns}, context)]
    if is_joined:
        return [_of_ticks(table, "", {at: table.name(at) for at in columns}, context)]
    return _of_columns(table, columns)


def _of_export(table: Table, questions: list[int], context: ReadContext) -> list[LabelSource]:
    """The one question that the tool asked. Under multi_label, it may ask about each label in turn."""
    assert table.export
    if table.export.main_question is not None:
        return _of_columns(table, [table.export.main_question])
    if context.options.are_sets and (groups := _tick_groups(table, questions, context)):
        return _only_group(table, groups, context)
    questions = questions or table.export.questions
    if len(questions) > 1:
        fit = [at for at in questions if table.values(at) and may_hold_labels(table, at, context)] or questions
        fit = [at for at in fit if table.keys[at] not in names.REMARKS] or fit
        questions = (not context.vocabulary.is_fixed and with_name(table, fit, names.LABEL.__contains__)) or fit
    if len(questions) > 1:
        problem = f"it answers several questions: {listed(table.names(questions))}."
        raise ambiguous(table, label_question(table, questions, context, problem))
    return _of_columns(table, questions)


def _only_group(table: Table, groups: dict[str, _Ticks], context: ReadContext) -> list[LabelSource]:
    # The longest prefix names a set of columns.
    distinct = {tuple(groups[prefix]): prefix for prefix in sorted(groups, key=len)}
    if len(distinct) > 1:
        prefixes = sorted(filter(None, distinct.values()))
        offers = [Offer(f"{quoted(prefix)} holds the labels", (f"--label-column={prefix}",)) for prefix in prefixes]
        raise ambiguous(table, Question(f"it has several groups of one-hot columns: {listed(prefixes)}.", offers))
    return [_of_ticks(table, prefix, groups[prefix], context) for prefix in distinct.values()]


def _named(table: Table, mapping: ColumnMapping, free: list[int], context: ReadContext) -> list[LabelSource]:
    """The sources by known names, from the surest kind to the least sure. The study's labels are known names too."""
    vocabulary, task = context.vocabulary, context.options.task
    if context.report.sheet == ITEMS_TAB and free and table.header[free[-1]] == "label":
        # A sheet that FLEAD wrote. Whatever other columns it has were only shown.
        return _of_columns(table, free[-1:])
    exact, numbered = with_name(table, free, names.LABEL.__contains__), _numbered(table, free, context)
    if len(exact) > 1 or (exact and not all(names.PLAIN_NUMBERED_LABEL.fullmatch(table.keys[at]) for at in numbered)):
        problem = f"the labels could be in {listed(table.names(exact + numbered))}."
        raise ambiguous(table, label_question(table, exact + numbered, context, problem))
    if exact and len(numbered) > 1 and re.search(r"(?<![.\d])0*[01](?!\d)|_a$", table.header[numbered[0]].lower()):
        context.report.warn(
            f"{quoted(table.name(exact[0]))} is not read, since it stands beside one column for each annotator. If it "
            "is their agreed label, name it with --gold-column."
        )
        return _of_columns(table, numbered)
    if exact or numbered:
        return _of_columns(table, sorted(exact + numbered))
    if groups := _named_tick_groups(table, free, context):
        return _only_group(table, groups, context)
    likely = with_name(table, free, partial(names.is_likely_label_name, task=task))
    fit = [at for at in likely if may_hold_labels(table, at, context)]
    fit = [at for at in fit if table.values(at)] or fit
    if len(fit) == 1:
        return _of_columns(table, fit)
    has_candidates = bool(fit or label_question(table, [at for at in free if at not in likely], context).offers)
    if len(likely) == 1 and vocabulary.is_fixed and not has_candidates:
        # Its cells may be codes for the labels, and the refusal of unknown labels says how to give them aliases.
        return _of_columns(table, likely)
    gold = [mapping.gold] if mapping.gold is not None and mapping.annotator is None else []
    if gold and not has_candidates and not with_name(table, free, names.ALL_LABELS.fullmatch):
        # A column such as final_label is then all that the file's maker has to say.
        return [] if context.options.gold_column else _of_columns(table, gold)
    if not free and context.report.header_row is None and all(table.header):
        # JSON has no key for a label until the first one is given.
        return []
    # Where 'id' turns out to be a person, one message says so too.
    repeats = validation.repeats_question(table, replace(mapping, parts=mapping.parts.union(free)), context)
    problem = f"the labels could be in {listed(table.names(fit))}." if fit else ""
    question = label_question(
        table, free + gold, context, problem, is_long=bool(repeats) or mapping.annotator is not None
    )
    raise ambiguous(table, question, *([repeats] if repeats and question.offers else []))


def _named_tick_groups(table: Table, free: list[int], context: ReadContext) -> dict[str, _Ticks]:
    """The one-hot groups. Without a study they are named like mood.joy, or under multi_label are all the rest."""
    if context.vocabulary.is_fixed:
        return _tick_groups(table, free, context)
    free = [at for at in free if table.keys[at] and not names.METADATA_OR_GOLD.search(table.keys[at])]
    groups, are_sets = _tick_groups(table, [at for at in free if table.values(at)], context), context.options.are_sets
    dotted = {key: own for key, own in groups.items() if all(table.header[at][len(key)] == "." for at in own)}
    dotted = {key: own for key, own in dotted.items() if are_sets or table.ticks_once(list(own))}
    return dotted or ({"": groups[""]} if are_sets and groups and all(map(table.is_ticks, free)) else {})


def _numbered(table: Table, free: list[int], context: ReadContext) -> list[int]:
    """One column for each annotator, such as label_1 and label_2."""
    columns = with_name(
        table, free, lambda key: names.NUMBERED_LABEL.fullmatch(key) and not names.METADATA_OR_GOLD.search(key)
    )
    # Beside label_1, annotator_1 says who gave that label.
    people = with_name(table, free, names.NUMBERED_PERSON.fullmatch)
    columns = [at for at in columns if at not in people] or columns
    if len(people) == len(columns) > 1 and people != columns and any(len(set(table.values(at))) > 1 for at in people):
        problem = f"the people in {listed(table.names(people))} change from row to row. Give each label a row."
        offer = Offer("each column is to count as one annotator", column_flags(table, "--label-column", columns))
        raise ambiguous(table, Question(problem, [offer]))
    if len({names.family(table.keys[at]) for at in columns}) > 1:
        columns = [at for at in columns if may_hold_labels(table, at, context)] or columns
    if len({names.family(table.keys[at]) for at in columns}) > 1:
        raise ambiguous(table, label_question(table, columns, context, "its annotators answer several questions."))
    if columns[1:] and min(len(table.values(at)) for at in columns) >= 10 and table.ticks_once(columns):
        flags = column_flags(table, "--label-column", columns)
        offers = [
            Offer("each stands for a label", ("--label-column=" + "+".join(str(at + 1) for at in columns),)),
            Offer("each is an annotator", flags),
        ]
        raise ambiguous(table, Question(f"every row has a 1 in just one of {listed(table.names(columns))}.", offers))
    return columns


def _refuse_text_as_label(table: Table, mapping: ColumnMapping, context: ReadContext) -> None:
    for text, label in ((text, at) for text in mapping.texts for source in mapping.labels for at in source.columns):
        is_twin = table.export and table.name(text) == table.name(label)
        if text == label or (is_twin and all(row[text] == row[label] for row in table.sample)):
            remedy = "Name another column with --text-column or --label-column."
            if context.report.export == "Label Studio" and len(table.fields) == 1:
                remedy = "Label Studio has written the labels over the texts. Export the project as JSON, not JSON-MIN."
            raise UserError(f"{quoted(table.name(text))} cannot be both the text and the label. {remedy}")


def _of_one_shape(table: Table, mapping: ColumnMapping, context: ReadContext) -> ColumnMapping:
    """Refuse a file that is both long and wide. In a wide file, keep only the column that --annotator names."""
    sources, wanted = mapping.labels, context.options.annotator
    is_named = mapping.annotator is not None and not context.options.annotator_column
    if len(sources) > 1 and is_named and names.POSSIBLE_ANNOTATOR.fullmatch(table.keys[mapping.annotator or 0]):
        mapping = replace(mapping, annotator=None)
    if len(sources) > 1 and mapping.annotator is not None:
        problem = (
            f"it names annotators in {quoted(table.name(mapping.annotator))} and also has several label columns: "
            f"{listed([source.name for source in sources])}."
        )
        if context.options.label_columns:
            raise UserError(f"{problem} Give --label-column once, or pass --no-annotator-column.")
        flags = [column_flags(table, "--label-column", source.columns) for source in sources]
        offers = [Offer(f"{quoted(own.name)} holds the labels", its) for own, its in zip(sources, flags, strict=True)]
        offers += [Offer("each is an annotator", ("--no-annotator-column",))] * (not context.options.annotator_column)
        raise ambiguous(table, Question(problem, offers))
    if wanted is None or mapping.annotator is not None:
        return mapping
    for source in sources:
        if wanted.casefold() in (source.name.casefold(), source.name.casefold().partition(".")[2]):
            return replace(mapping, labels=(source,))
    raise UserError(
        f"--annotator: no column names the annotators, and no label column is called {quoted(wanted)}. Give "
        "--annotator-column, or leave --annotator out."
    )
