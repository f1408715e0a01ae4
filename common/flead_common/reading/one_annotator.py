"""One annotator's labels, as the client trains on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flead_common.annotations import Example
from flead_common.errors import UserError
from flead_common.labels import LabelRules
from flead_common.reading.formats.detect import opened
from flead_common.reading.inputs.by_task import request_for
from flead_common.reading.options import ReadOptions
from flead_common.reading.phrases import counted, listed, quoted
from flead_common.reading.repeats import LastLabels, refuse_hidden_annotators
from flead_common.reading.scan import Scan, check_text_count
from flead_common.reading.table import Account


@dataclass(frozen=True)
class Reading:
    examples: Sequence[Example]
    """One for each item, with the last label that it was given."""
    counts: dict[str, int]
    """For each of the study's labels, the rows that have it, before repeats are merged."""
    annotator: str | None
    account: Account

    @property
    def labelled(self) -> int:
        return sum(self.counts.values())

    @property
    def warnings(self) -> Sequence[str]:
        return self.account.warnings


def read_labels(path: Path, rules: LabelRules, options: ReadOptions) -> Reading:
    """Every failure is a UserError. The file is closed again before any of it is parsed."""
    request = request_for(path, rules, options)
    counts = dict.fromkeys(rules.labels, 0)
    merged = LastLabels()
    with opened(path, request) as table:
        scan = Scan(table, request)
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
                f'as in "--label-column={scan.source_names[0]}".'
            )
        for _, _, texts, labels in scan.rows():
            for _, label in labels:
                counts[label] += 1
                merged.add(texts, label)
        annotator = options.annotator or _only_annotator(scan)
        scan.unknown.refuse()
        refuse_hidden_annotators(scan, sum(counts.values()), merged.repeats)
    if merged.changed:
        request.account.warn(
            f"An item was labelled again, and differently, {counted(merged.changed, 'time')}. The last label counts. "
            "If the labels are by several people, add a column called 'annotator'."
        )
    return Reading(list(merged.by_item.values()), counts, annotator, request.account)


def _only_annotator(scan: Scan) -> str | None:
    named = [name for name in scan.annotators if name]
    if not named or scan.item.annotator is None:
        return None
    column = quoted(scan.table.name(scan.item.annotator))
    if len(named) > 1:
        otherwise = f" If {column} does not say who labelled a row, pass --no-annotator-column."
        raise UserError(
            f"it mixes the labels of {len(named):,} annotators: {listed(named, 8)}. Choose yours, as in "
            f"\"--annotator={named[0]}\", or make a file for each with 'flead split'."
            + ("" if scan.table.export else otherwise)
        )
    if "" in scan.annotators:
        raise UserError(
            f"some labels are by {quoted(named[0])}, and others have nobody in {column}. Fill that column in, pass "
            f'"--annotator={named[0]}" to leave those rows out, or --no-annotator-column if all the labels are yours.'
        )
    return named[0]
