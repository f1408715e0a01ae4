"""Turns a table's rows into (item, annotator, label), and reports why each other row is left out."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from flead_common.errors import UserError, did_you_mean
from flead_common.items.annotations import Texts, item_key, shown
from flead_common.study.labels import label_key
from flead_common.tables import limits
from flead_common.tables.ambiguity import may_hold_labels
from flead_common.tables.cells import clean_text, joins_labels, label_combinations
from flead_common.tables.exports.surveys import as_survey
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import layout_of
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.sheets import unguard
from flead_common.tables.table import ReadContext, Table
from flead_common.tables.vocabulary import NoLabel

BLANK = "not yet labelled"
DISCARDED = "marked to be left out"
NO_TEXT = "a label but no text"
NO_ANNOTATOR = "no annotator is named"
OTHER_ANNOTATOR = "another annotator's"
REPEATED_HEADER = "a copy of the header"
_COUNT = re.compile(r"([0-9]{1,9})([.,]0*)?|")


@lru_cache(maxsize=4096)
def person_name(cell: str) -> str:
    """An annotator's name without stray spaces. Case stays, since merging two people is worse than splitting one."""
    return unguard(" ".join(unicodedata.normalize("NFKC", cell).split()))


class Scan:
    """Maps a table's columns and reads its labels. Go through `rows`, and then call `refuse_unknown_labels`."""

    def __init__(self, table: Table, context: ReadContext) -> None:
        table, context = as_survey(table, context)
        self.layout = context.label_type.map_labels(layout_of(table, context), context)
        self.table, self.mapping, self.context = self.layout.table, self.layout.columns, context
        self.unknown = context.label_type.unknown_labels(context)
        self.meaning = lru_cache(maxsize=10_000)(context.vocabulary.meaning)
        self.annotators: dict[str, None] = {}
        """Everyone who gave a label, in order. With --annotator, everyone whom a row names."""
        self._cast = Counter[bytes]()

    def rows(self) -> Iterator[tuple[int, list[str], Texts, list[tuple[str, str]]]]:
        """Each row that has a text: its number, cells and texts, and its labels as (annotator, label)."""
        table, mapping, report = self.table, self.mapping, self.context.report
        first_name = table.header[mapping.texts[0]] if mapping.texts else None
        asked_for, previous = self.context.options.annotator, None
        wanted = None if mapping.annotator is None or asked_for is None else person_name(asked_for)
        for number, cells in table.rows():
            report.rows += number != previous
            previous = number
            texts: Texts = tuple([clean_text(cells[column]) for column in mapping.texts])
            if not any(texts):
                report.skip(NO_TEXT if self._has_label(cells) else BLANK, number)
                continue
            # Files that were joined end to end repeat their header.
            if texts[0] == first_name and all(map(_is_same, cells, table.header)) and len(cells) > 1:
                report.skip(REPEATED_HEADER, number)
                continue
            if self.layout.build:
                texts = self.layout.item(cells, report.unit, number)
            who = "" if mapping.annotator is None else person_name(cells[mapping.annotator])
            if wanted is not None:
                self.annotators[who] = None
            labels = []
            if wanted is not None and who != wanted:
                report.skip(OTHER_ANNOTATOR if who else NO_ANNOTATOR if self._has_label(cells) else BLANK, number)
            elif table.export and (reason := cells[table.export.skip_reason]):
                report.skip(reason, number)
            elif mapping.votes:
                labels = self._votes(number, cells, texts)
            else:
                labels = self._labels(number, cells, texts, who)
            report.labels += len(labels)
            yield number, cells, texts, labels
        for reason in (NO_TEXT, NO_ANNOTATOR):
            if skipped := report.skipped.get(reason):
                report.warn(
                    f"Left out {counted(skipped.count, report.unit)} ({reason}), first {report.unit} "
                    f"{skipped.first_rows[0]}. Fill in the empty cell to use the label."
                )

    def _has_label(self, cells: list[str]) -> bool:
        return any(source.cell(cells).strip() for source in self.mapping.labels)

    def _labels(self, number: int, cells: list[str], texts: Texts, who: str) -> list[tuple[str, str]]:
        """The (annotator, label) pairs of a row. In a wide file, each label's column names its annotator."""
        labels, sources = [], self.mapping.labels
        if not sources:
            self.context.report.skip(BLANK, number)
        for source in sources:
            label = self.meaning(cell := source.cell(cells))
            annotator = source.name if len(sources) > 1 else who
            if type(label) is str:
                labels.append((annotator, label))
            elif label is NoLabel.UNKNOWN:
                self.unknown.add(cell, number, source.name, shown(texts)[-1])
            else:
                self.context.report.skip(BLANK if label is NoLabel.BLANK else DISCARDED, number)
                continue
            self.annotators[annotator] = None
        return labels

    def _votes(self, number: int, cells: list[str], texts: Texts) -> list[tuple[str, str]]:
        """A row of counts as labels by 'vote 1', 'vote 2' and so on, shuffled so that no name leans to one label."""
        place, key, votes = f"{self.context.report.unit} {number}", item_key(texts), list[str]()
        for column in self.mapping.votes:
            name = self.table.name(column)
            if not (count := _COUNT.fullmatch(cells[column].strip())):
                raise UserError(
                    f"{place}, column {quoted(name)}: {quoted(cells[column])} is not a number of votes. Give whole "
                    "numbers, and not shares."
                )
            limits.ITEM_VOTES.check(self._cast[key] + len(votes) + int(count[1] or 0), place)
            label = self.meaning(spelling := names.VOTES.sub(r"\1", name))
            if label is NoLabel.UNKNOWN:
                raise UserError(
                    f"{quoted(name)} counts the votes for {quoted(spelling)}, which is not a label. The labels are "
                    f"{listed(self.context.vocabulary.labels, 30)}. Rename it, or give an --alias."
                )
            votes += [label] * int(count[1] or 0) if isinstance(label, str) else []
        limits.VOTES.check(self.context.report.labels + len(votes))
        votes.sort()
        random.Random(key).shuffle(votes)
        self._cast[key] += len(votes)
        return [(f"vote {nth}", label) for nth, label in enumerate(votes, self._cast[key] - len(votes) + 1)]

    def refuse_unknown_labels(self) -> None:
        """Raise one error for all cells that are not labels. Without a study, that needs every row to be read."""
        table, mapping, vocabulary = self.table, self.mapping, self.context.vocabulary
        inferred, columns = vocabulary.inferred_cells, mapping.label_columns
        joined = {cell for cell in inferred if joins_labels(cell, vocabulary.has)} | label_combinations(inferred)
        # Some tag sets have tags such as ADP+DET, and those get a warning.
        if joined and self.context.options.task != "token_tagging":
            for number, cells in table.rows():
                for column in dict.fromkeys([*columns, mapping.gold]):
                    if column is not None and cells[column] in joined:
                        self.unknown.add(cells[column], number, table.name(column), cells[mapping.texts[0]])
        if columns and (inferred or self.unknown.kinds):
            self._refuse_shifted_rows(min(columns), max(columns))
        if self.unknown.kinds:
            others = [at for at in mapping.unread(table) if table.values(at) and vocabulary.is_fixed]
            self.unknown.refuse(table.names(at for at in others if may_hold_labels(table, at, self.context)))

    def _refuse_shifted_rows(self, first: int, last: int) -> None:
        """Refuse a row in which an unquoted separator in the text has pushed the label into a spare column."""
        table, report, vocabulary = self.table, self.context.report, self.context.vocabulary
        spare = [
            at for at in self.mapping.unread(table) if at > last and 2 * len(table.values(at)) <= len(table.sample)
        ]
        if report.separator in (None, "\t") or table.export or not spare or min(self.mapping.texts) > first:
            return
        counts = Counter(label_key(cells[at]) for _, cells in table.rows() for at in (first, last))
        is_label = vocabulary.knows if vocabulary.is_fixed else lambda cell: label_key(cell) in counts
        for number, cells in table.rows():
            cell = cells[first]
            is_stray = not vocabulary.knows(cell) and counts[label_key(cell)] <= 1 + (first == last)
            moved = (cells[at] for at in spare if cells[at].strip() and not _is_same(cells[at], cell))
            if is_stray and any(map(str.isalpha, cell)) and any(map(is_label, moved)):
                raise UserError(
                    f"{report.unit} {number} has {quoted(cell)} where its label should be, and a label further right. "
                    f"Its text seems to hold {report.separator!r}: put quotation marks around the text. If that is a "
                    "label, list all the labels with --labels."
                )


def _is_same(cell: str, other: str) -> bool:
    return label_key(cell) == label_key(other)


def scans(tables: Iterable[tuple[Table, ReadContext]]) -> Iterator[Scan]:
    """A scan of each table. Once all are read, the person whom --annotator names must have been found in one."""
    wanted, found = "", list[str]()
    for table, context in tables:
        yield (scan := Scan(table, context))
        # Where --annotator has chosen a file or a tab by its name, that table's context no longer has the flag.
        if context.options.annotator is not None:
            wanted, found = context.options.annotator, [*found, *scan.annotators]
    require_annotator(wanted, found)


def require_annotator(wanted: str, found: Iterable[str]) -> None:
    """Refuse an --annotator who is not among the names that were `found`, if there are any."""
    named = list(dict.fromkeys(filter(None, found)))
    if named and (wanted := person_name(wanted)) not in named:
        raise UserError(
            f"--annotator: no row is by {quoted(wanted)}.{did_you_mean(wanted, named)} The annotators are "
            f"{listed(named)}."
        )
