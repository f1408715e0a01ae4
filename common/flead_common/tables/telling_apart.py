"""Rows that would be merged as repeats, although a column that is not read tells them apart.

Such a column is used where its name makes its role clear. Otherwise the reading stops and names it, or, where the
repeats are few enough to be chance, goes on with a warning.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from flead_common.errors import UserError
from flead_common.study.labels import label_key
from flead_common.tables import names
from flead_common.tables.columns import new_on_every_row
from flead_common.tables.inputs.layout import ItemLayout
from flead_common.tables.label_columns.origins import LabelOrigin
from flead_common.tables.phrases import counted, flag, listed, quoted
from flead_common.tables.table import Request

_BY_DESIGN = 0.2
"""From this share of the rows on, repeats are how the file is laid out, and not chance."""
_CONFLICTS = 3
_ITEMS_EXAMINED = 1000
_CELLS_EXAMINED = 1_000_000
_COLUMNS_JUDGED = 5
_TIME_OR_LINK = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d|https?://|\w{3} \w{3} \d\d ")
_CODE = re.compile(r"\S*\d\S*")

_Rows = list[list[str]]


class _Loss(NamedTuple):
    """What merging takes away."""

    rows: int
    labels: int
    conflicts: int


def _loss(groups: Sequence[_Rows], sources: Sequence[LabelOrigin]) -> _Loss:
    labels = conflicts = 0
    for rows in (rows for rows in groups if len(rows) > 1):
        for source in sources:
            given = [cell for cells in rows if (cell := source.cell(cells).strip())]
            labels += len(given[1:])
            conflicts += len(set(map(label_key, set(given)))) > 1
    return _Loss(sum(len(rows) - 1 for rows in groups), labels, conflicts)


def _parted(rows: _Rows, column: int) -> list[_Rows]:
    parts: dict[str, _Rows] = {}
    for cells in rows:
        parts.setdefault(cells[column].strip(), []).append(cells)
    return list(parts.values())


@dataclass
class _Repeats:
    layout: ItemLayout
    sources: Sequence[LabelOrigin]
    request: Request

    def __post_init__(self) -> None:
        """Gathers the rows of some repeated items, each as one annotator labelled it."""
        table, columns = self.layout.table, self.layout.columns
        keyed = [*columns.texts, *([] if columns.annotator is None else [columns.annotator])]
        asked = self.sources[0].asked if self.sources else None

        def key(cells: list[str]) -> int | None:
            parts = tuple([cells[column].strip() for column in keyed])
            is_item = any(parts[: len(columns.texts)]) and cells != table.header
            return hash((parts, asked and asked(cells))) if is_item else None

        counts = Counter(key(cells) for _, cells in table.rows())
        del counts[None]
        self.rows = counts.total()
        self.repeated = self.rows - len(counts)
        chosen, room = dict[int | None, _Rows](), _CELLS_EXAMINED // len(table.header)
        for found, count in counts.items():
            if count > 1 and len(chosen) < _ITEMS_EXAMINED and room > 0:
                chosen[found], room = [], room - count
        most = max(2, _CELLS_EXAMINED // len(table.header))
        for _, cells in table.rows() if chosen else ():
            if (rows := chosen.get(key(cells))) is not None and len(rows) < most:
                rows.append(cells)
        self.groups = list(chosen.values())
        self.loss = _loss(self.groups, self.sources)

    def saved_by(self, column: int) -> _Loss:
        left = _loss([part for rows in self.groups for part in _parted(rows, column)], self.sources)
        conflicts = sum(_loss([rows], self.sources).conflicts > 0 for rows in self.split_by(column))
        return _Loss(self.loss.rows - left.rows, self.loss.labels - left.labels, conflicts)

    def split_by(self, column: int) -> list[_Rows]:
        return [rows for rows in self.groups if len({cells[column].strip() for cells in rows}) > 1]

    def role(self, column: int) -> str:
        """'annotator' or 'text' where the name says so, 'aside' for what is noted about a label, and otherwise ''."""
        table = self.layout.table
        key = names.name_key(table.header[column])
        if names.ASIDE.search(key) or names.PREDICTION.search(key) or (not key and not column and any(table.header)):
            return "aside"
        if names.ANNOTATOR.fullmatch(key) or names.QUALIFIED_ANNOTATOR.fullmatch(key):
            return "annotator"
        values = [value for rows in self.groups[:50] for cells in rows if (value := cells[column].strip())]
        if 2 * sum(bool(_TIME_OR_LINK.match(value)) for value in values) > len(values):
            return "aside"
        labels = {source.cell(cells).strip() for source in self.sources for cells in table.sample}
        if key in names.SECOND_TEXT and not labels.issuperset(values):
            return "text"
        is_answer = names.is_label_name(key) or names.NAMED_LABEL.fullmatch(key)
        return "aside" if is_answer else ""

    def recurs(self, column: int) -> bool:
        """Whether its values go with many texts each, as people and questions do, and ids do not."""
        values, pairs = set(), set()
        for _, cells in self.layout.table.rows():
            values.add(value := hash(cells[column].strip()))
            pairs.add(hash((value, *(cells[text] for text in self.layout.columns.texts))))
        return 3 * len(values) <= 2 * len(pairs)

    def holds_sentences(self, column: int) -> bool:
        values = self.layout.table.values(column)
        return 2 * sum(value.count(" ") > 2 for value in values) > len(values)

    def holds_words(self, column: int) -> bool:
        values = self.layout.table.values(column)
        return 2 * sum(bool(_CODE.fullmatch(value)) for value in values) < len(values)


def settled(layout: ItemLayout, sources: Sequence[LabelOrigin], request: Request) -> ItemLayout:
    """The layout, with any column that turns out to name the annotator or to be the item's second text."""
    table, columns = layout.table, layout.columns
    used = {*columns.used, *(column for source in sources for column in source.columns)}
    unread = [column for column in table.fields if column not in used]
    is_guessed = request.options.id_column is None and not table.export and not layout.build
    if columns.id is not None and columns.id not in (columns.annotator, *columns.texts) and is_guessed:
        unread += [columns.id] * _is_reused(layout)
    if table.export:
        # In a flat export an answer is among the fields too.
        unread = [column for column in unread if all(table.name(column) != source.name for source in sources)]
    if not unread or not columns.texts or request.options.keep_last:
        return layout
    repeats = _Repeats(layout, sources, request)
    shares = {column: len(repeats.split_by(column)) / len(repeats.groups) for column in unread if repeats.groups}
    roles = {column: repeats.role(column) for column, share in shares.items() if share}
    telling = sorted((at for at in roles if roles[at] != "aside"), key=lambda at: (not roles[at], -shares[at]))
    for column in telling[:_COLUMNS_JUDGED]:
        if better := _judged(repeats, column, roles[column], shares[column]):
            return layout if better is layout else settled(better, sources, request)
    return layout


def _is_reused(layout: ItemLayout) -> bool:
    """A first column called person_id, or question_id, is taken for the item's id."""
    columns = layout.columns
    rows = [[cells[at] for at in (columns.id or 0, *columns.texts)] for cells in layout.table.sample]
    return len({row[0] for row in rows}) < len(set(map(tuple, rows)))


def _judged(repeats: _Repeats, column: int, role: str, share: float) -> ItemLayout | None:
    """None if the column says nothing about the repeats."""
    layout, request = repeats.layout, repeats.request
    table, columns, options = layout.table, layout.columns, request.options
    saved = repeats.saved_by(column)
    recurs, prose = repeats.recurs(column), repeats.holds_sentences(column)
    weight = saved.rows / repeats.loss.rows * repeats.repeated / repeats.rows
    by_design = saved.rows >= 2 and (weight >= _BY_DESIGN or (share >= 0.9 and 2 * repeats.repeated >= repeats.rows))
    is_firm = share >= (0.5 if role else 0.9) and (
        by_design or (saved.conflicts >= _CONFLICTS and not options.text_columns and (recurs or role == "text"))
    )
    can_pair = not layout.build and len(columns.texts) == 1 and options.are_texts
    can_name = len(repeats.sources) <= 1 and (
        columns.annotator is None or len(set(table.values(columns.annotator))) <= 1
    )
    name = table.name(column)
    if is_firm and role == "text" and can_pair and not options.text_columns:
        request.account.columns["text"] = table.names([*columns.texts, column])
        request.account.warn(
            f"Texts repeat with different values of {quoted(name)}, so an item is the pair of both. To read the rows "
            f"of one value, pass {flag('--where', name, _example(repeats, column))}."
        )
        return replace(layout, columns=replace(columns, texts=[*columns.texts, column]))
    is_declined = options.no_annotator_column or options.annotator_column
    if is_firm and role == "annotator" and can_name and not is_declined:
        request.account.columns["annotator"] = [name]
        request.account.warnings[:] = [each for each in request.account.warnings if each != new_on_every_row(name)]
        return replace(layout, columns=replace(columns, annotator=column))
    if not saved.labels or (options.no_annotator_column and role != "text"):
        return None
    values = list(dict.fromkeys(cells[column].strip() for rows in repeats.split_by(column) for cells in rows))
    ways = [f"If it says who labelled a row, pass {flag('--annotator-column', name)}."] * (
        can_name and not prose and role != "text" and (recurs or role == "annotator")
    )
    if can_pair and repeats.holds_words(column) and role != "annotator":
        text = flag("--text-column", table.name(columns.texts[0]))
        ways.append(f"If it is part of the item, pass {text} {flag('--text-column', name)}.")
    if recurs or role == "text":
        ways.append(f"To read the rows of one question, pass {flag('--where', name, _example(repeats, column))}.")
    if not ways:
        return None
    ways.append("If later rows correct earlier ones, pass --keep-last.")
    if is_firm:
        raise UserError(
            f"it seems to mix annotators or questions: its items repeat, with different values of {quoted(name)} "
            f"({listed(values, 4)}), and only the last label of each would count. {' '.join(ways)}"
        )
    if not (saved.conflicts or role or prose or by_design):
        return None
    request.account.warn(
        f"Rows that differ in {quoted(name)} are merged as repeats of one item, which drops "
        f"{'at least ' * (repeats.loss.rows < repeats.repeated)}{counted(saved.labels, 'label')}. {' '.join(ways)}"
    )
    return layout


def _example(repeats: _Repeats, column: int) -> str:
    return next(value for cells in repeats.split_by(column)[0] if (value := " ".join(cells[column].split())))
