"""All that the reader does differently under multi_label, where an answer is a set of labels.

A set may be joined in one cell (joy;anger), be empty ('none' or []), be ticked in a column for each label, or be spread
over a row for each label. `label_type` chooses between the classes here and those for one label an item.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import ClassVar, NamedTuple

from flead_common.errors import UserError
from flead_common.items.annotations import item_key
from flead_common.study.label_types import NONE, SEPARATOR, LabelSets, label_set, members
from flead_common.study.labels import LabelRules, label_key
from flead_common.study.tasks import MULTI_LABEL
from flead_common.tables.ambiguity import Offer, Question, column_flags, may_hold_labels
from flead_common.tables.annotations.unknown_labels import UnknownLabels
from flead_common.tables.cells import IsLabel, list_entries
from flead_common.tables.formats.rows import EMPTY_LIST
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import ColumnMapping, ItemLayout, LabelSource, flagged_labels, with_name
from flead_common.tables.mapping.labels import Group, OneHot, map_labels
from flead_common.tables.mapping.validation import Check, repeats_question, rival_labels_question
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import counted, flag, listed, quoted
from flead_common.tables.sheets import unguard
from flead_common.tables.table import ReadContext, Row, Table
from flead_common.tables.vocabulary import NO_TICK, NoLabel, Vocabulary

_NONE = (NONE, "none of these", "none of the above")
_DIVIDER = re.compile(r"([;|,\n]|(?<=\S)#(?=[^\s;|,]))")
_LONGEST_CELL = 10_000
_DIVIDERS_IN_A_LABEL = 5


def _split(cell: str, is_label: IsLabel, depth: int = 3) -> list[str]:
    """The labels that a cell lists or joins. A known label may itself hold a divider, as 'hate, general' does."""
    cell = cell.strip()
    if len(cell) > _LONGEST_CELL:
        return [cell]
    if depth and cell.startswith("[") and cell.endswith("]") and not is_label(cell):
        return [part for entry in list_entries(cell) for part in _split(entry, is_label, depth - 1)]
    pieces, parts, at = _DIVIDER.split(cell), [], 0
    while at < len(pieces):
        ends = range(min(len(pieces), at + 2 * _DIVIDERS_IN_A_LABEL + 1), at + 1, -2)
        # 1,0 is two labels here, and no way to write 1.
        runs = ((end, "".join(pieces[at:end])) for end in ends)
        end = next((end for end, run in runs if any(map(str.isalpha, run)) and is_label(run)), at + 1)
        parts.append("".join(pieces[at:end]).strip())
        at = end + 1
    return list(filter(None, parts))


class LabelSetVocabulary(Vocabulary):
    """A vocabulary in which a cell stands for a set of labels, written as `label_set` writes it."""

    built_in: ClassVar[dict[str, str | None]] = dict.fromkeys(_NONE, NONE)
    # Each cell may well bring new labels.
    serial_share = math.inf

    def __init__(self, rules: LabelRules | None, options: ReadOptions) -> None:
        LabelSets(tuple(rules.labels) if rules else ()).require_usable()
        super().__init__(rules, options)

    def parts(self, cell: str) -> list[str]:
        return _split(unguard(cell.strip()), self._is_spelling)

    def meaning(self, cell: str) -> str | NoLabel:
        """A discard mark leaves out the labels beside it too. 'none' beside a label is an error."""
        parts = self.parts(cell)
        if not parts and "[" not in cell:
            return NoLabel.BLANK
        meanings = [self._meaning(part) for part in parts]
        chosen = [meaning for meaning in meanings if isinstance(meaning, str) and meaning != NONE]
        if NoLabel.UNKNOWN in meanings or (chosen and any(label_key(part) in _NONE for part in parts)):
            return NoLabel.UNKNOWN
        if NoLabel.DISCARD in meanings:
            return NoLabel.DISCARD
        return NoLabel.BLANK if set(meanings) == {NoLabel.BLANK} else label_set(chosen)

    def members(self, value: str) -> tuple[str, ...]:
        return members(value)


class UnknownLabelSets(UnknownLabels):
    """Reports the unknown label within a set, and sets that hold 'none' beside a label."""

    joined_problem = "holds a label and also 'none'"
    further_advice = " To drop one label and keep those beside it, pass --alias=CELL=none."

    def add(self, cell: str, number: int, column: str, text: str) -> None:
        vocabulary = self.context.vocabulary
        unknown = next((part for part in vocabulary.parts(cell) if not vocabulary.has(part)), cell)
        super().add(unknown, number, column, text)

    def _is_joined(self, cell: str) -> bool:
        vocabulary = self.context.vocabulary
        return NO_TICK not in cell and all(map(vocabulary.has, vocabulary.parts(cell)))

    def _about_joined(self, cells: list[str]) -> str:
        return "'none' says that no label fits. Keep either it or the labels."


class MultiHot(OneHot):
    """A column for each label, with any number of ticks. A row of zeros is the empty set; blanks are no answer."""

    @property
    def are_names_labels(self) -> bool:
        return True

    def fits(self, columns: Sequence[int]) -> bool:
        return all(map(self.table.is_ticks, columns))

    def named(self, free: Sequence[int]) -> dict[str, Group]:
        """A tool may ask about each label in turn. Without a study, the group may be all the other columns."""
        if self.table.export or self.context.vocabulary.is_fixed:
            return self.groups(free)
        filled = {at: self.table.header[at] for at in self.answers(free) if self.table.values(at)}
        return super().named(free) or ({"": filled} if len(filled) > 1 and self.fits(self.answers(free)) else {})

    def source(self, prefix: str, group: Group) -> LabelSource:
        vocabulary, report = self.context.vocabulary, self.context.report
        present = set(map(vocabulary.meaning, group.values())) if vocabulary.is_fixed else set(vocabulary.labels)
        if missing := [label for label in vocabulary.labels if label not in present]:
            report.warn(f"There is no column for {listed(missing)}, which therefore counts as never chosen.")
        # Prodigy asks about one label in each record.
        asked = (lambda cells: tuple(bool(cells[at]) for at in group)) if report.export == "Prodigy" else None
        return replace(super().source(prefix, group), asked=asked)

    def _written(self, ticked: list[str], group: Group, cells: list[str]) -> str:
        return json.dumps(ticked, ensure_ascii=False) if any(cells[at].strip() for at in group) else ""


def tally(values: Mapping[str, int], labels: Sequence[str]) -> dict[str, int]:
    """How often each of the `labels` was chosen, given the count of each answer in `values`, which may be sets."""
    counts = Counter[str]()
    for value, count in values.items():
        counts.update(dict.fromkeys((value,) if value in labels else members(value), count))
    return {label: counts[label] for label in labels}


def _one_row_per_label(table: Table, free: list[int], context: ReadContext) -> list[LabelSource]:
    """The label sources of a file like text,emotion,value, with a 1 or 0 for each text and label; or none."""
    given, ticked = context.options.label_columns, MultiHot(table, context).cell
    if table.export or any(names.name_key(name) not in table.keys and not name.isdecimal() for name in given):
        return []
    chosen = flagged_labels(table, given)
    named = with_name(table, free, lambda key: names.is_label_name(key) or key in names.ASKED or key in names.TICK)
    ticks = [at for at in chosen or named if table.values(at) and table.is_ticks(at)]
    asked = [
        at for at in dict.fromkeys(chosen + named) if not table.is_ticks(at) and may_hold_labels(table, at, context)
    ]

    def cell(tick: int, cells: list[str]) -> str:
        return ticked({tick: cells[asked[0]]}, cells)

    return [
        LabelSource(table.name(at), (*asked, at), partial(cell, at), itemgetter(*asked))
        for at in ticks
        if len(asked) == 1
    ]


def _repeats_question(table: Table, mapping: ColumnMapping, context: ReadContext) -> Question | None:
    """An item may well have a row for each label, each with a time or a number of its own."""
    options = context.options
    given = [] if options.label_columns else mapping.label_columns
    offers = [
        Offer(
            f"{quoted(table.name(at))} says whether the label fits", column_flags(table, "--label-column", [*given, at])
        )
        for at in mapping.unread(table)
        if len(mapping.labels) == 1 and table.is_ticks(at) and len(set(table.values(at))) > 1
    ]
    if mapping.annotator is None:
        offers.append(Offer("each row adds a label to one person's answer", ("--no-annotator-column",)))
    known = (
        replace(mapping, parts=mapping.parts.union(mapping.unread(table))) if options.no_annotator_column else mapping
    )
    return repeats_question(table, known, context, offers, only_recurring=True)


def _map_label_sets(layout: ItemLayout, context: ReadContext) -> ItemLayout:
    """Like `map_labels`, but each label cell of the result holds one annotator's whole set for the item."""
    table = layout.table
    by_row = _one_row_per_label(table, layout.columns.unread(table), context)
    layout = map_labels(layout, context, by_row, (_repeats_question, rival_labels_question))
    if layout.columns.votes:
        raise UserError("it counts each label's votes, which hides who chose which together. Give each answer a row.")
    sources = tuple(_with_empty_sets(table, own, context) for own in layout.columns.labels)
    layout = replace(layout, columns=replace(layout.columns, labels=sources))
    if sources and sources[0].asked:
        return _folded(layout, context)
    if context.options.keep_last or context.report.export not in (None, "doccano"):
        return layout
    # Where a cell can hold a whole answer, as any that joins labels shows, a later row corrects an earlier one.
    given = {source.cell(cells).strip() for _, cells in table.rows() for source in sources} - {""}
    return _folded(layout, context) if all(context.vocabulary.parts(cell) == [cell] for cell in given) else layout


def _with_empty_sets(table: Table, source: LabelSource, context: ReadContext) -> LabelSource:
    """JSON's [] says that no label fits, and so does an annotation that a tool saved with nothing ticked."""
    report = context.report
    is_doccano = "Comments" in table.header or report.export == "doccano" or report.format.endswith("zip")
    who = table.export.annotator if table.export and report.export in ("Label Studio", "MTurk") else None

    def cell(cells: list[str]) -> str:
        given = source.cell(cells)
        if given is EMPTY_LIST and is_doccano and not context.vocabulary.has("[]"):
            report.warn(
                "doccano writes [] also for an item that nobody has looked at, so those are read as not yet labelled. "
                f"If they all mean that no label fits, pass {flag('--alias', '[]', 'none')}."
            )
            return ""
        return "[]" if given is EMPTY_LIST or (not given and who is not None and cells[who]) else given

    return replace(source, cell=cell)


def _folded(layout: ItemLayout, context: ReadContext) -> ItemLayout:
    """Merge the rows of one item and annotator, and add a column with the whole set for each label source."""
    table, mapping, sources = layout.table, layout.columns, layout.columns.labels
    # An id may as well number the rows.
    ids = [] if mapping.id is None else table.values(mapping.id)
    keyed = [*mapping.texts, mapping.annotator, mapping.id if len(set(ids)) < len(ids) else None]
    keyed += [table.export.skip_reason] if table.export else []
    merged: dict[bytes, tuple[Row, list[dict[Hashable, str]]]] = {}
    count = 0

    def is_whole_answer(cell: str) -> bool:
        """No label adds to 'none of these', or to a discard mark such as 'unsure'."""
        return label_key(cell) in _NONE or context.vocabulary.discards(cell)

    for number, cells in table.rows():
        count += 1
        key = item_key(tuple(cells[at] for at in keyed if at is not None))
        _, answers = merged.setdefault(key, ((number, cells[: len(table.header)]), [{} for _ in sources]))
        for source, earlier in zip(sources, answers, strict=True):
            if cell := source.cell(cells).strip():
                if not source.asked and any(map(is_whole_answer, [cell, *earlier.values()])):
                    earlier.clear()
                earlier[source.asked(cells) if source.asked else cell] = cell
    if not sources or not (further := count - len(merged)):
        return layout

    def rows() -> Iterator[Row]:
        for (number, cells), answers in merged.values():
            given = (list(answer.values()) for answer in answers)
            yield number, [*cells, *(json.dumps(each) if each[1:] else "".join(each) for each in given)]

    context.report.rows += further
    context.report.warn(
        f"An item's labels stand in several rows, so {counted(further, context.report.unit)} add to an earlier one. A "
        "label with no row counts as not chosen."
        + " If later rows correct earlier ones, pass --keep-last."
        * (not sources[0].asked)
    )
    whole = (replace(own, cell=itemgetter(len(table.header) + at), asked=None) for at, own in enumerate(sources))
    folded = Table([*table.header, *(source.name for source in sources)], rows, table.export)
    return replace(layout, table=folded, columns=replace(mapping, labels=tuple(whole)))


class LabelType(NamedTuple):
    """The parts of the reader that depend on whether an answer is one label or a set of them."""

    vocabulary: type[Vocabulary]
    one_hot: type[OneHot]
    unknown_labels: type[UnknownLabels]
    map_labels: Callable[[ItemLayout, ReadContext], ItemLayout]
    repeats_question: Check
    further_answers: tuple[str, ...] = ()
    """What an annotator may answer besides the study's labels."""
    typing_hint: str = ""
    """Shown in a sheet whose cells take whatever is typed, and not only the choices of its drop-down."""


def label_type(task: str) -> LabelType:
    """How the answers of the `task` with this name are read."""
    if task != MULTI_LABEL:
        return LabelType(Vocabulary, OneHot, UnknownLabels, map_labels, repeats_question)
    hint = f"Choose a label, or type several with {SEPARATOR} between them. '{NONE}' says that none of them fits."
    return LabelType(LabelSetVocabulary, MultiHot, UnknownLabelSets, _map_label_sets, _repeats_question, (NONE,), hint)
