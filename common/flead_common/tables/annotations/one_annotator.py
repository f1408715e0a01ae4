"""Reads one annotator's labels, as their client trains on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from flead_common.errors import UserError
from flead_common.items.annotations import Example, Texts, item_key
from flead_common.study.labels import LabelRules
from flead_common.tables.ambiguity import Offer, Question, ambiguous, column_flags
from flead_common.tables.annotations.scan import Scan, scans
from flead_common.tables.label_sets import tally
from flead_common.tables.mapping.columns import require_text_or_pair
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import counted, flag, listed, quoted
from flead_common.tables.report import ReadReport
from flead_common.tables.sources import Source, reading
from flead_common.tables.table import ReadContext


@dataclass(frozen=True, repr=False)
class Reading:
    """What `read_labels` found."""

    examples: Sequence[Example]
    """One for each item, with the last label that it was given."""
    counts: dict[str, int]
    """For each of the study's labels, and under multi_label for 'none', the rows that have it before merging."""
    annotator: str | None
    report: ReadReport

    @property
    def labelled(self) -> int:
        return self.report.labels

    @property
    def warnings(self) -> Sequence[str]:
        return self.report.warnings


@dataclass
class LastLabels:
    """One annotator's last label for each item. Items with the same text are one, as they are to a model."""

    by_item: dict[bytes, Example] = field(default_factory=dict)
    repeats: int = 0
    changed: int = 0

    def add(self, texts: Texts, label: str) -> None:
        key = item_key(texts)
        if (earlier := self.by_item.get(key)) is not None:
            self.repeats += 1
            self.changed += earlier.label != label
        self.by_item[key] = Example(texts, label)


def warn_of_repeats(context: ReadContext, changed: int, *, is_named: bool) -> None:
    """Warn that labels were replaced by later ones, if a flag caused it or if any differ from the later label.

    Args:
        context: The whole reading's flags and report.
        changed: How many of the replaced labels differ.
        is_named: Whether the source says who labelled each row.
    """
    report, options = context.report, context.options
    if report.merged and (options.keep_last or options.no_annotator_column):
        report.warn(
            f"{'--keep-last' if options.keep_last else '--no-annotator-column'} drops {report.merged:,} of "
            f"{counted(report.labels, 'label')}, since a later row has the same text. {report.changed:,} of them "
            "differ from the later label."
        )
    elif changed:
        order = " Files and tabs are read in order, and a folder by name." if report.parts else ""
        whose = "" if is_named else " If the labels are by several people, add a column called 'annotator'."
        report.warn(
            f"An item was labelled again, and differently, {counted(changed, 'time')}. The last label counts."
            + order
            + whose
        )


def are_copies(shared: int, one: int, other: int) -> bool:
    """Whether tabs of `one` and `other` items have most of them `shared`, as two people's do, unlike two batches."""
    return 2 * shared > max(one, other)


def read_labels(source: Source, rules: LabelRules, options: ReadOptions) -> Reading:
    """Read one annotator's labels. A file is closed again before any of it is parsed.

    Args:
        source: A file, a folder, a list of either, a DataFrame or a list of records.
        rules: The study's labels, aliases and discard marks.
        options: The task, and what the user says about the file, such as which columns to read.

    Raises:
        UserError: For anything that is wrong with the source, such as an unknown label or several annotators.
    """
    given, merged = Counter[str](), LastLabels()
    named, previous = list[str](), None
    with reading(source, rules, options) as parts:
        for scan in scans(parts):
            earlier, repeats = len(merged.by_item), merged.repeats
            _require_one_label_a_row(scan)
            for _, _, texts, labels in scan.rows():
                for _, label in labels:
                    given[label] += 1
                    merged.add(texts, label)
            if options.annotator is None:
                _require_one_annotator(scan)
            scan.refuse_unknown_labels()
            if previous:
                _refuse_copied_tab(scan.context, previous, merged.repeats - repeats, earlier)
            named, previous = list(dict.fromkeys([*named, *filter(None, scan.annotators)])), scan.context
        if options.annotator is None and len(named) > 1:
            raise UserError(_mixed(named))
    parts.report.merged, parts.report.changed = merged.repeats, merged.changed
    warn_of_repeats(parts.context, merged.changed, is_named=bool(named))
    counts = tally(given, [*rules.labels, *parts.context.label_type.further_answers])
    return Reading(list(merged.by_item.values()), counts, options.annotator or next(iter(named), None), parts.report)


def _refuse_copied_tab(context: ReadContext, before: ReadContext, shared: int, earlier: int) -> None:
    is_tab = (context.folder, context.name) == (before.folder, before.name)
    options = context.options
    if is_tab and are_copies(shared, earlier, context.report.labels) and not options.keep_last:
        sheet = context.report.sheet or ""
        raise UserError(
            f"it holds mostly the items of the sheet {quoted(before.report.sheet or '')} again. If the sheets are by "
            f"different people, choose yours, as in {flag('--sheet', sheet)}. If the later one corrects the earlier, "
            "pass --keep-last."
        )


def _require_one_label_a_row(scan: Scan) -> None:
    """Refuse a table with counted votes, only a gold label, or a column for each of several annotators."""
    require_text_or_pair(scan.layout)
    if scan.mapping.votes:
        raise UserError(
            "it counts many people's votes, and a client needs one person's labels. 'flead split' deals them out."
        )
    if not scan.mapping.labels and scan.mapping.gold is not None:
        raise UserError("it has a gold label and no other. Name the column of your labels with --label-column.")
    if len(sources := scan.mapping.labels) > 1:
        # Another --label-column would add to those that were given.
        is_given = scan.context.options.label_columns
        offers = [
            Offer(
                f"{quoted(own.name)} is yours",
                (f"--annotator={own.name}",) if is_given else column_flags(scan.table, "--label-column", own.columns),
            )
            for own in sources
        ]
        raise ambiguous(scan.table, Question("it has a column of labels for each of several annotators.", offers))


def _mixed(named: list[str]) -> str:
    return (
        f"it mixes the labels of {len(named):,} annotators: {listed(named, 8)}. Choose yours, as in "
        f"{flag('--annotator', named[0])}, or make a file for each with 'flead split'."
    )


def _require_one_annotator(scan: Scan) -> None:
    named = [name for name in scan.annotators if name]
    if not named or scan.mapping.annotator is None:
        return
    column = quoted(scan.table.name(scan.mapping.annotator))
    if len(named) > 1:
        otherwise = f" If {column} does not say who labelled a row, pass --no-annotator-column."
        raise UserError(_mixed(named) + ("" if scan.table.export else otherwise))
    if "" in scan.annotators:
        raise UserError(
            f"some labels are by {quoted(named[0])}, and others have nobody in {column}. Fill that column in, pass "
            f"{flag('--annotator', named[0])} to leave those rows out, or --no-annotator-column if all the labels are "
            "yours."
        )
