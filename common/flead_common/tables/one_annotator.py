"""One annotator's labels, as the client trains on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from flead_common.errors import UserError
from flead_common.items.annotations import Example
from flead_common.study.label_sets import NONE
from flead_common.study.labels import LabelRules
from flead_common.tables.account import Account
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import counted, flag, listed, quoted
from flead_common.tables.repeats import LastLabels, are_copies, warn_of_changes
from flead_common.tables.scan import Scan, check_text_count, require_annotator
from flead_common.tables.sources import Source, reading
from flead_common.tables.table import Request
from flead_common.tables.vocabulary import tally


@dataclass(frozen=True, repr=False)
class Reading:
    examples: Sequence[Example]
    """One for each item, with the last label that it was given."""
    counts: dict[str, int]
    """For each of the study's labels, and under multi_label for 'none', the rows that have it before merging."""
    annotator: str | None
    account: Account

    @property
    def labelled(self) -> int:
        return self.account.labels

    @property
    def warnings(self) -> Sequence[str]:
        return self.account.warnings

    def __repr__(self) -> str:
        return f"<Reading of {self.account.source}: {counted(len(self.examples), 'labelled item')}>"


def read_labels(source: Source, rules: LabelRules, options: ReadOptions) -> Reading:
    """Every failure is a UserError. A file is closed again before any of it is parsed."""
    given, merged = Counter[str](), LastLabels()
    annotators, requests = list[list[str]](), list[Request]()
    with reading(source, rules, options) as parts:
        for table, request in parts:
            scan, earlier, repeats = Scan(table, request), len(merged.by_item), merged.repeats
            _require_one_label_a_row(scan)
            for _, _, texts, labels in scan.rows():
                for _, label in labels:
                    given[label] += 1
                    merged.add(texts, label)
            if options.annotator is None:
                _require_one_annotator(scan)
            scan.refuse_unknown_labels()
            if requests:
                _refuse_copied_tab(request, requests[-1], merged.repeats - repeats, earlier)
            annotators.append(list(scan.annotators))
            requests.append(request)
        require_annotator(annotators, requests)
        named = list(dict.fromkeys(name for names in annotators for name in names if name))
        if options.annotator is None and len(named) > 1:
            raise UserError(_mixed(named))
    parts.account.merged, parts.account.changed = merged.repeats, merged.changed
    warn_of_changes(parts.request, merged.changed, is_named=bool(named))
    counts = tally(given, [*rules.labels, *[NONE] * options.are_sets], are_sets=options.are_sets)
    return Reading(list(merged.by_item.values()), counts, options.annotator or next(iter(named), None), parts.account)


def _refuse_copied_tab(request: Request, before: Request, shared: int, earlier: int) -> None:
    is_tab = (request.folder, request.name) == (before.folder, before.name)
    options = request.options
    if is_tab and are_copies(shared, earlier, request.account.labels) and not options.keep_last:
        sheet = request.account.sheet or ""
        raise UserError(
            f"it holds mostly the items of the sheet {quoted(before.account.sheet or '')} again. If the sheets are by "
            f"different people, choose yours, as in {flag('--sheet', sheet)}. If the later one corrects the earlier, "
            "pass --keep-last."
        )


def _require_one_label_a_row(scan: Scan) -> None:
    if not scan.layout.build:
        check_text_count(scan.item)
    if scan.ballots:
        raise UserError(
            "it counts many people's votes, and a client needs one person's labels. 'flead split' deals them out."
        )
    scan.require_label_column()
    if scan.is_wide:
        raise UserError(
            f"it has a column of labels for each of several annotators: {listed(scan.source_names)}. Choose yours, "
            f"as in {flag('--label-column', scan.source_names[0])}."
        )


def _mixed(named: list[str]) -> str:
    return (
        f"it mixes the labels of {len(named):,} annotators: {listed(named, 8)}. Choose yours, as in "
        f"{flag('--annotator', named[0])}, or make a file for each with 'flead split'."
    )


def _require_one_annotator(scan: Scan) -> None:
    named = [name for name in scan.annotators if name]
    if not named or scan.item.annotator is None:
        return
    column = quoted(scan.table.name(scan.item.annotator))
    if len(named) > 1:
        otherwise = f" If {column} does not say who labelled a row, pass --no-annotator-column."
        raise UserError(_mixed(named) + ("" if scan.table.export else otherwise))
    if "" in scan.annotators:
        raise UserError(
            f"some labels are by {quoted(named[0])}, and others have nobody in {column}. Fill that column in, pass "
            f"{flag('--annotator', named[0])} to leave those rows out, or --no-annotator-column if all the labels are "
            "yours."
        )
