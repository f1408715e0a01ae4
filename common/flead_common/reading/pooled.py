"""Every annotator's labels from one file, for research and for `flead split`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from flead_common.annotations import Example, item_key, shown
from flead_common.errors import UserError
from flead_common.labels import LabelRules
from flead_common.reading.formats.detect import opened
from flead_common.reading.inputs.by_task import request_for
from flead_common.reading.items import Item, item_id
from flead_common.reading.options import ReadOptions
from flead_common.reading.phrases import listed, quoted
from flead_common.reading.repeats import LastLabels, refuse_hidden_annotators
from flead_common.reading.scan import Scan
from flead_common.reading.table import Account
from flead_common.reading.vocabulary import NoLabel


class Annotation(NamedTuple):
    item: int
    """The item's place in `Pooled.items`."""
    label: str


@dataclass(frozen=True)
class Pooled:
    labels: tuple[str, ...]
    items: Sequence[Item]
    """In the file's order, with those that nobody has labelled."""
    annotations: dict[str, list[Annotation]]
    """Each annotator's labels in the file's order, before repeats are merged."""
    account: Account
    is_anonymous: bool = False
    """The file only counts votes. Each item's n-th vote is under 'vote n', which is no one person."""

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(label for given in self.annotations.values() for _, label in given)
        return {label: counts[label] for label in self.labels}

    @property
    def labelled(self) -> int:
        return sum(self.counts.values())

    @property
    def warnings(self) -> Sequence[str]:
        return self.account.warnings

    def votes(self, annotator: str) -> dict[int, str]:
        """The annotator's last label for each item."""
        return dict(self.annotations[annotator])

    def examples(self, annotator: str) -> list[Example]:
        """Exactly what `read_labels` gives that annotator's client."""
        merged = LastLabels()
        for item, label in self.annotations[annotator]:
            merged.add(self.items[item].texts, label)
        return list(merged.by_item.values())


def read_pooled(path: Path, rules: LabelRules | None, options: ReadOptions) -> Pooled:
    """Without rules, the labels are those that the file uses. A file that names nobody is one annotator's."""
    request = request_for(path, rules, options)
    with opened(path, request) as table:
        scan = Scan(table, request)
        if scan.item.gold is None:
            scan.require_label_column()
        items, annotations, golds = _gather(scan)
        used = {label for given in annotations.values() for _, label in given}
        _set_gold(items, golds, used, scan)
        scan.unknown.refuse()
        if scan.item.annotator is not None and options.id_column is None and _ids_number_rows(items, annotations):
            request.account.columns.pop("id")
            items, annotations = _by_text(items, annotations)
        if list(annotations) == [""]:
            given = annotations.pop("")
            distinct = {item_key(items[item].texts) for item, _ in given}
            refuse_hidden_annotators(scan, len(given), len(given) - len(distinct))
            annotations[scan.sources[0].name if options.label_columns or options.annotator else path.stem] = given
    labels = request.vocabulary.labels
    if not request.vocabulary.is_fixed:
        used |= {item.gold for item in items if item.gold}
        labels = tuple(label for label in labels if label in used)
    pooled = Pooled(labels, items, annotations, request.account, scan.ballots is not None)
    request.account.warnings += request.vocabulary.doubts(pooled.counts)
    spellings = Counter(name.casefold().strip(".") for name in annotations)
    if alike := [name for name in annotations if spellings[name.casefold().strip(".")] > 1]:
        request.account.warn(f"{listed(alike)} are read as different annotators. Spell one person's name one way.")
    return pooled


def _gather(scan: Scan) -> tuple[list[Item], dict[str, list[Annotation]], dict[int, tuple[int, str]]]:
    """An item is an id together with its texts, so neither a reused id nor a repeated text joins two items."""
    items: list[Item] = []
    places: dict[bytes, int] = {}
    annotations: dict[str, list[Annotation]] = {name: [] for name in scan.source_names if scan.is_wide}
    golds: dict[int, tuple[int, str]] = {}
    first_unnamed = None
    for number, cells, texts, labels in scan.rows():
        identity = item_id(cells, scan.item.id)
        place = places.setdefault(item_key((identity or "", *texts)), len(items))
        if place == len(items):
            items.append(Item(identity, texts))
        if scan.item.gold is not None and (gold := cells[scan.item.gold].strip()):
            golds[place] = number, gold
        for annotator, label in labels:
            if annotator not in annotations:
                annotations[annotator] = []
                first_unnamed = first_unnamed if annotator else number
            annotations[annotator].append(Annotation(place, label))
    if "" in annotations and len(annotations) > 1:
        raise UserError(
            f"{scan.request.account.unit} {first_unnamed} has a label but does not say whose. Name the annotator on "
            "every row."
        )
    return items, {name: given for name, given in annotations.items() if given}, golds


def _set_gold(items: list[Item], golds: dict[int, tuple[int, str]], used: set[str], scan: Scan) -> None:
    if scan.item.gold is None or not golds:
        return
    name, request = scan.table.name(scan.item.gold), scan.request
    meanings = {place: scan.meaning(cell) for place, (_, cell) in golds.items()}
    expected = request.vocabulary.labels if request.vocabulary.is_fixed else used
    if request.options.gold_column is None and expected and set(expected).isdisjoint(meanings.values()):
        request.account.warn(f"{quoted(name)} holds none of the labels, so it is not read as the gold label.")
        del request.account.columns["gold"]
        return
    for place, meaning in meanings.items():
        if isinstance(meaning, str):
            items[place] = replace(items[place], gold=meaning)
        elif meaning is NoLabel.UNKNOWN:
            number, cell = golds[place]
            scan.unknown.add(cell, number, name, shown(items[place].texts)[-1])


def _ids_number_rows(items: list[Item], annotations: dict[str, list[Annotation]]) -> bool:
    """In a long file whose every row has an id of its own, the ids would hide that people labelled the same items."""
    labelled = [item for given in annotations.values() for item, _ in given]
    if len(annotations) < 2 or len(set(labelled)) < len(labelled) or not any(item.id for item in items):
        return False
    return len({items[item].texts for item in labelled}) < len(labelled)


def _by_text(
    items: list[Item], annotations: dict[str, list[Annotation]]
) -> tuple[list[Item], dict[str, list[Annotation]]]:
    places: dict[bytes, int] = {}
    moved = [places.setdefault(item_key(item.texts), len(places)) for item in items]
    joined: dict[int, Item] = {}
    for item, place in zip(items, moved, strict=True):
        earlier = joined.get(place, item)
        joined[place] = Item(None, earlier.texts, item.gold or earlier.gold)
    renumbered = {
        name: [Annotation(moved[item], label) for item, label in given] for name, given in annotations.items()
    }
    return list(joined.values()), renumbered
