"""Finds the columns that hold labels: one, one for each annotator, a one-hot group, or counts of votes."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import itemgetter

from flead_common.errors import UserError
from flead_common.study.labels import label_key
from flead_common.tables.ambiguity import Offer, Question, ambiguous, column_flags, label_question, may_hold_labels
from flead_common.tables.mapping import names, validation
from flead_common.tables.mapping.columns import (
    ColumnMapping,
    ItemLayout,
    LabelSource,
    flagged_labels,
    record_columns,
    with_name,
)
from flead_common.tables.phrases import listed, quoted
from flead_common.tables.sheets import ITEMS_TAB
from flead_common.tables.table import TICKED, UNTICKED, ReadContext, Table
from flead_common.tables.vocabulary import NO_TICK

_DIVIDER = re.compile(r"[._:=/ ]")

Group = dict[int, str]
"""For each column of a group, the label that it stands for."""


@dataclass(frozen=True)
class OneHot:
    """Finds and reads the groups of one-hot columns in a `table`. A group is known by the prefix of its names."""

    table: Table
    context: ReadContext

    @property
    def are_names_labels(self) -> bool:
        """Whether a column of ticks stands for the label in its name. Without a study it may be an annotator's."""
        return self.context.vocabulary.is_fixed

    def fits(self, columns: Sequence[int]) -> bool:
        """Whether the ticks of the `columns` make one answer in each row."""
        return self.table.ticks_once(columns)

    def groups(self, columns: Sequence[int]) -> dict[str, Group]:
        """Every group among the `columns`. With a study, the rest of each name is one of its labels."""
        found, vocabulary = defaultdict[str, Group](dict), self.context.vocabulary
        for column in filter(self.table.is_ticks, columns):
            name = self.table.header[column]
            splits = [(name[: at.start()], name[at.end() :].strip()) for at in _DIVIDER.finditer(name[:100])]
            for prefix, label in [("", name), *splits]:
                if vocabulary.knows(label) or not vocabulary.is_fixed:
                    found[prefix.strip().casefold()][column] = label
        return {prefix: group for prefix, group in found.items() if len(group) > 1}

    def named(self, free: Sequence[int]) -> dict[str, Group]:
        """The groups among the `free` columns that need no flag. Without a study their names are like mood.joy."""
        if self.table.export:
            return {}
        if self.context.vocabulary.is_fixed:
            return self.groups(free)
        return {
            prefix: group
            for prefix, group in self.groups(list(filter(self.table.values, self.answers(free)))).items()
            if all(self.table.header[at][len(prefix) :].startswith(".") for at in group) and self.fits(list(group))
        }

    def answers(self, free: Sequence[int]) -> list[int]:
        """The `free` columns less those without a name, and those named as metadata or as the gold label."""
        return [at for at in free if self.table.keys[at] and not names.METADATA_OR_GOLD.search(self.table.keys[at])]

    def flagged(self, columns: list[int], free: list[int], *, is_joined: bool = False) -> tuple[str, Group] | None:
        """The prefix and the group, if --label-column means one by naming the `columns`, as A+B always does."""
        is_numbered = all(names.NUMBERED_LABEL.fullmatch(self.table.keys[at]) for at in columns)
        if not is_joined and (len(columns) < 2 or is_numbered or not self.are_names_labels):
            return None
        for prefix, group in sorted(self.groups(free).items(), key=lambda found: -len(found[0])):
            if group.keys() >= set(columns):
                return prefix, {at: group[at] for at in columns}
        return ("", {at: self.table.name(at) for at in columns}) if is_joined else None

    def source(self, prefix: str, group: Group) -> LabelSource:
        """The `group` as a source of labels."""
        return LabelSource(prefix or " / ".join(self.table.names(group)), tuple(group), partial(self.cell, group))

    def cell(self, group: Group, cells: list[str]) -> str:
        """What a row's `cells` tick in the `group`, as one label cell. Several labels become a JSON list."""
        ticked = []
        for column, label in group.items():
            key = cells[column] if cells[column] in ("", "0", "1") else label_key(cells[column])
            if key in TICKED:
                ticked.append(label)
            elif key not in UNTICKED:
                return f"{cells[column].strip()}{NO_TICK}{label}"
        return self._written(ticked, group, cells)

    def _written(self, ticked: list[str], group: Group, cells: list[str]) -> str:
        return json.dumps(ticked, ensure_ascii=False) if len(ticked) > 1 else "".join(ticked)


def map_labels(
    layout: ItemLayout,
    context: ReadContext,
    sources: Sequence[LabelSource] = (),
    checks: Sequence[validation.Check] = (validation.rival_labels_question, validation.repeats_question),
) -> ItemLayout:
    """Add the label columns to a layout, and report every column's role. A file with no place for labels gets none.

    Args:
        layout: The table, with one item a row, and its item columns.
        context: The reading's flags and vocabulary.
        sources: The label sources, if they have been found already.
        checks: The first of these that has a question about the mapping stops the reading.
    """
    table, mapping, given = layout.table, layout.columns, context.options.label_columns
    free = mapping.unread(table)
    votes = [at for at in free if names.VOTES.fullmatch(table.header[at])]
    is_named = with_name(table, free, lambda key: key in names.LABEL or names.NUMBERED_LABEL.fullmatch(key))
    if len(votes) > 1 and not (is_named or given or table.export) and mapping.annotator is None:
        mapping = replace(mapping, votes=tuple(votes))
    else:
        if table.export:
            free = [at for at in table.export.questions if table.name(at) not in table.names(mapping.texts)]
        find = _flagged if given else _of_export if table.export else partial(_named, mapping)
        mapping = replace(mapping, labels=tuple(sources or find(context.label_type.one_hot(table, context), free)))
        _refuse_text_as_label(table, mapping, context)
        mapping = validation.without_false_roles(table, _of_one_shape(table, mapping, context), context)
    for check in checks:
        if mapping.labels and (question := check(table, mapping, context)):
            raise ambiguous(table, question)
    record_columns(table, mapping, context)
    return replace(layout, columns=mapping)


def _of_columns(table: Table, columns: Sequence[int]) -> list[LabelSource]:
    return [LabelSource(table.name(column), (column,), itemgetter(column)) for column in columns]


def _flagged(one_hot: OneHot, free: list[int]) -> list[LabelSource]:
    """The sources that --label-column names: columns, a one-hot group's prefix, or such a group as A+B+C."""
    table, wanted = one_hot.table, list(dict.fromkeys(one_hot.context.options.label_columns))
    if table.export and not table.export.questions:
        return []
    if table.export and (main := table.export.main_question) is not None:
        # The file gives this question as a group of ticks, which the table has already joined.
        wanted = [table.name(main) if name.startswith(f"{table.name(main)}.") else name for name in wanted]
    groups, prefixes = one_hot.groups(free), [name.casefold().rstrip("._*") for name in wanted]
    if all(prefix in groups and prefix not in map(str.casefold, table.header) for prefix in prefixes):
        return [one_hot.source(prefix, groups[prefix]) for prefix in prefixes]
    is_joined = len(wanted) == 1 and "+" in wanted[0] and names.name_key(wanted[0]) not in table.keys
    columns = flagged_labels(table, wanted[0].split("+") if is_joined else wanted)
    group = one_hot.flagged(columns, free, is_joined=is_joined)
    return [one_hot.source(*group)] if group else _of_columns(table, columns)


def _of_export(one_hot: OneHot, questions: list[int]) -> list[LabelSource]:
    """The one question that the tool asked."""
    table, context = one_hot.table, one_hot.context
    assert table.export
    if table.export.main_question is not None:
        return _of_columns(table, [table.export.main_question])
    if group := _only_group(one_hot, questions):
        return group
    fit = questions or table.export.questions
    fit = [at for at in fit if table.values(at) and may_hold_labels(table, at, context)] or fit
    fit = [at for at in fit if table.keys[at] not in names.REMARKS] or fit
    fit = (not context.vocabulary.is_fixed and with_name(table, fit, names.LABEL.__contains__)) or fit
    if len(fit) > 1:
        problem = f"it answers several questions: {listed(table.names(fit))}."
        raise ambiguous(table, label_question(table, fit, context, problem))
    return _of_columns(table, fit)


def _only_group(one_hot: OneHot, free: list[int]) -> list[LabelSource]:
    """The one-hot group that needs no flag, if there is one. The user chooses among several."""
    groups = one_hot.named(free)
    # The longest prefix names a set of columns.
    distinct = {tuple(groups[prefix]): prefix for prefix in sorted(groups, key=len)}
    if len(distinct) > 1:
        prefixes = sorted(filter(None, distinct.values()))
        offers = [Offer(f"{quoted(prefix)} holds the labels", (f"--label-column={prefix}",)) for prefix in prefixes]
        raise ambiguous(
            one_hot.table, Question(f"it has several groups of one-hot columns: {listed(prefixes)}.", offers)
        )
    return [one_hot.source(prefix, groups[prefix]) for prefix in distinct.values()]


def _named(mapping: ColumnMapping, one_hot: OneHot, free: list[int]) -> list[LabelSource]:
    """The sources by known names, from the surest kind to the least sure. The study's labels are known names too."""
    table, context = one_hot.table, one_hot.context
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
    if group := _only_group(one_hot, free):
        return group
    likely = with_name(table, free, partial(names.is_likely_label_name, task=context.options.task))
    fit = [at for at in likely if may_hold_labels(table, at, context)]
    fit = [at for at in fit if table.values(at)] or fit
    if len(fit) == 1:
        return _of_columns(table, fit)
    has_candidates = bool(fit or label_question(table, [at for at in free if at not in likely], context).offers)
    if len(likely) == 1 and context.vocabulary.is_fixed and not has_candidates:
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
    repeats = context.label_type.repeats_question(table, replace(mapping, parts=mapping.parts.union(free)), context)
    problem = f"the labels could be in {listed(table.names(fit))}." if fit else ""
    question = label_question(
        table, free + gold, context, problem, is_long=bool(repeats) or mapping.annotator is not None
    )
    raise ambiguous(table, question, *([repeats] if repeats and question.offers else []))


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
    for text, label in product(mapping.texts, mapping.label_columns):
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
