"""One pass over a table's rows, which yields each label and accounts for each row that gives none."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from flead_common.errors import UserError, did_you_mean
from flead_common.items.annotations import Texts, shown
from flead_common.study.labels import label_key
from flead_common.tables.cells import clean_text
from flead_common.tables.columns import ItemColumns
from flead_common.tables.inputs.by_task import layout_of
from flead_common.tables.joined import joins_labels, recombined
from flead_common.tables.label_columns.finding import columns_with_labels, label_sources
from flead_common.tables.label_columns.origins import LabelOrigin
from flead_common.tables.label_columns.set_rows import folded
from flead_common.tables.label_columns.votes import Ballots, count_columns
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.sheets import unguard
from flead_common.tables.shifted import ShiftedRows
from flead_common.tables.surveys import as_survey
from flead_common.tables.table import Request, Table
from flead_common.tables.telling_apart import settled
from flead_common.tables.unknown_labels import UnknownLabels
from flead_common.tables.vocabulary import NoLabel
from flead_common.tables.where import narrowed

BLANK = "not yet labelled"
DISCARDED = "marked to be left out"
NO_TEXT = "a label but no text"
NO_ANNOTATOR = "no annotator is named"
OTHER_ANNOTATOR = "another annotator's"
REPEATED_HEADER = "a copy of the header"
SHIFTED = "its label stands too far to the right"
_MOST_REMEMBERED = 10_000


@lru_cache(maxsize=4096)
def person_name(cell: str) -> str:
    """Letter case stays: joining two people by mistake would do more harm than telling one person's rows apart."""
    return unguard(" ".join(unicodedata.normalize("NFKC", cell).split()))


def check_text_count(item: ItemColumns) -> None:
    if len(item.texts) > 2:
        raise UserError("an item is one text or a pair. Give --text-column once or twice.")


@dataclass
class Scan:
    table: Table
    request: Request
    item: ItemColumns = field(init=False)
    sources: list[LabelOrigin] = field(init=False)
    unknown: UnknownLabels = field(init=False)
    annotators: dict[str, None] = field(init=False, default_factory=dict)
    """Everyone who gave a label, in order. When one annotator is asked for, everyone whom a row names."""

    def __post_init__(self) -> None:
        self.table, self.request = as_survey(self.table, self.request)
        self.layout = layout_of(narrowed(self.table, self.request), self.request)
        self.table, self.item = self.layout.table, self.layout.columns
        self.unknown = UnknownLabels(self.request)
        self._meanings: dict[str, str | NoLabel] = {}
        self._counts = count_columns(self.table, self.item, self.request)
        self.ballots = self._ballots()
        self.sources = [] if self.ballots else label_sources(self.table, self.item, self.request)
        if self.sources:
            self.layout = settled(self.layout, self.sources, self.request)
            self.item = self.layout.columns
        wanted = self.request.options.annotator
        if self.is_wide and self.item.annotator is not None:
            raise UserError(
                f"it names annotators in {quoted(self.table.name(self.item.annotator))} and also has several label "
                f"columns: {listed(self.source_names)}. Choose one with --label-column, or pass --no-annotator-column."
            )
        if wanted is not None and self.item.annotator is None:
            self.sources = [self._source_of(wanted)]
            self.request.account.columns["label"] = self.source_names
        if self.sources and self.request.options.are_sets:
            self.layout, self.sources = folded(self.layout, self.sources, self.request)
            self.table = self.layout.table

    def _ballots(self) -> Ballots | None:
        if not (counts := self._counts):
            return None
        if self.request.options.are_sets:
            raise UserError(
                "it counts each label's votes, which hides who chose which together. Give each answer a row."
            )
        self.request.account.columns["label"] = self.table.names(list(counts))
        labels = {column: self.meaning(spelling) for column, spelling in counts.items()}
        for column in (column for column, label in labels.items() if label is NoLabel.UNKNOWN):
            raise UserError(
                f"{quoted(self.table.name(column))} counts the votes for {quoted(counts[column])}, which is not a "
                f"label. The labels are {listed(self.request.vocabulary.labels, 30)}. Rename it, or give an --alias."
            )
        return Ballots(self.table, self.request, {at: label for at, label in labels.items() if isinstance(label, str)})

    @property
    def is_wide(self) -> bool:
        return len(self.sources) > 1

    @property
    def source_names(self) -> list[str]:
        return [source.name for source in self.sources]

    def _source_of(self, annotator: str) -> LabelOrigin:
        for source in self.sources:
            if annotator.casefold() in (source.name.casefold(), source.name.casefold().partition(".")[2]):
                return source
        raise UserError(
            f"--annotator: no column names the annotators, and no label column is called {quoted(annotator)}. Give "
            "--annotator-column, or leave --annotator out."
        )

    def require_label_column(self) -> None:
        """An export, or JSON, has no key for a label until the first one is given."""
        table = self.table
        is_keyed = self.request.account.header_row is None and all(table.header)
        unused = [column for column in range(len(table.header)) if column not in self.item.used]
        if self.sources or self.ballots or table.export or (is_keyed and not unused and self.item.gold is None):
            return
        raise UserError(
            f"no column holds the labels; the columns are {listed(table.names(range(len(table.header))), 30)}. Call "
            "one 'label', or name it with --label-column."
        )

    def meaning(self, cell: str) -> str | NoLabel:
        meaning = self._meanings.get(cell)
        if meaning is None:
            meaning = self.request.vocabulary.meaning(cell)
            if len(self._meanings) < _MOST_REMEMBERED:
                self._meanings[cell] = meaning
        return meaning

    def rows(self) -> Iterator[tuple[int, list[str], Texts, list[tuple[str, str]]]]:
        """Each row that has a text: its number, cells and texts, and its labels as (annotator, label)."""
        skip = self.request.account.skip
        text_columns, who_column = self.item.texts, self.item.annotator
        text_name = self.table.header[text_columns[0]] if text_columns else None
        asked_for = self.request.options.annotator
        wanted = None if who_column is None or asked_for is None else person_name(asked_for)
        reason_column = self.table.export.skip_reason if self.table.export else None
        account, previous = self.request.account, None
        named = {name for names in account.columns.values() for name in names}
        account.ignored += dict.fromkeys(name for name in self.table.names(self._unread()) if name not in named)
        shifted = self._shifted_rows()
        for number, cells in self.table.rows():
            account.rows += number != previous
            previous = number
            texts: Texts = tuple([clean_text(cells[column]) for column in text_columns])
            if not any(texts):
                skip(NO_TEXT if self._has_label(cells) else BLANK, number)
                continue
            if texts[0] == text_name and self._is_header(cells):
                skip(REPEATED_HEADER, number)
                continue
            if shifted and cells[shifted.first] not in self._meanings and shifted.holds(cells):
                skip(SHIFTED, number)
                continue
            if self.layout.build:
                texts = self.layout.item(cells, self.request.account.unit, number)
            who = "" if who_column is None else person_name(cells[who_column])
            if wanted is not None:
                self.annotators[who] = None
            labels = []
            if wanted is not None and who != wanted:
                skip(OTHER_ANNOTATOR if who else NO_ANNOTATOR if self._has_label(cells) else BLANK, number)
            elif reason_column is not None and cells[reason_column]:
                skip(cells[reason_column], number)
            elif self.ballots:
                labels = self.ballots.of(number, cells, texts)
            elif not self.sources:
                skip(BLANK, number)
            else:
                labels = self._labels(number, cells, texts, who)
            account.labels += len(labels)
            yield number, cells, texts, labels
        self._finish()

    def _unread(self) -> list[int]:
        table = self.table
        used = {*self.item.used, *self._counts, *(column for source in self.sources for column in source.columns)}
        columns = [*table.fields, *(table.export.questions if table.export else ())]
        unread = [at for at in columns if at not in used and (table.header[at] or table.values(at))]
        if not table.export:
            return unread
        # An export may offer a text's parts as columns too.
        rows = [(cells, "\n".join(cells[at] for at in self.item.texts).split("\n")) for cells in table.sample[:20]]
        return [at for at in unread if not all(cells[at] in lines for cells, lines in rows)]

    def _shifted_rows(self) -> ShiftedRows | None:
        columns = [source.columns[0] for source in self.sources if len(source.columns) == 1]
        is_csv = self.request.account.separator not in (None, "\t") and not self.table.export
        if is_csv and columns and self.item.texts and min(self.item.texts) < min(columns):
            return ShiftedRows(self.table, columns, self.request)
        return None

    def refuse_unknown_labels(self) -> None:
        """Without a study, which cells join labels is only known once all have been seen."""
        vocabulary = self.request.vocabulary
        inferred = list(filter(vocabulary.is_inferred, self._meanings))
        joined = {cell for cell in inferred if joins_labels(cell, vocabulary.has)} | recombined(inferred)
        # Some tag sets have tags such as ADP+DET, and those get a warning.
        if joined and self.request.options.task != "token_tagging":
            gold = [] if self.item.gold is None else [self.item.gold]
            columns = dict.fromkeys([*(at for source in self.sources for at in source.columns), *gold])
            for number, cells in self.table.rows():
                for column in (column for column in columns if cells[column] in joined):
                    self.unknown.add(cells[column], number, self.table.name(column), cells[self.item.texts[0]])
        if self.unknown.count:
            self.unknown.refuse(self.table.names(columns_with_labels(self.table, self._unread(), self.request)))

    def _labels(self, number: int, cells: list[str], texts: Texts, who: str) -> list[tuple[str, str]]:
        labels = []
        is_wide = len(self.sources) > 1
        for source in self.sources:
            cell = source.cell(cells)
            label = self._meanings.get(cell) or self.meaning(cell)
            annotator = source.name if is_wide else who
            if type(label) is str:
                labels.append((annotator, label))
            elif label is NoLabel.UNKNOWN:
                self.unknown.add(cell, number, source.name, shown(texts)[-1])
            else:
                self.request.account.skip(BLANK if label is NoLabel.BLANK else DISCARDED, number)
                continue
            self.annotators[annotator] = None
        return labels

    def _has_label(self, cells: list[str]) -> bool:
        return any(source.cell(cells).strip() for source in self.sources)

    def _is_header(self, cells: list[str]) -> bool:
        """Files that were joined end to end repeat their header."""
        pairs = list(zip(cells, self.table.header, strict=False))
        return len(pairs) > 1 and all(label_key(cell) == label_key(name) for cell, name in pairs)

    def _finish(self) -> None:
        account = self.request.account
        remedies = dict.fromkeys((NO_TEXT, NO_ANNOTATOR), "Fill in the empty cell to use the label.")
        remedies[SHIFTED] = f"Its text seems to hold {account.separator!r}. Put quotation marks around the text."
        for reason, remedy in remedies.items():
            if skipped := account.skipped.get(reason):
                account.warn(
                    f"Left out {counted(skipped.count, account.unit)} ({reason}), first {account.unit} "
                    f"{skipped.first_rows[0]}. {remedy}"
                )


def require_annotator(annotators: Sequence[Sequence[str]], requests: Sequence[Request]) -> None:
    """The one that --annotator names has to be among those of some part."""
    parts = [
        (person_name(request.options.annotator), names)
        for names, request in zip(annotators, requests, strict=True)
        if request.options.annotator is not None
    ]
    named = list(dict.fromkeys(name for _, names in parts for name in names if name))
    if named and (wanted := parts[0][0]) not in named:
        raise UserError(
            f"--annotator: no row is by {quoted(wanted)}.{did_you_mean(wanted, named)} The annotators are "
            f"{listed(named)}."
        )
