"""Reads a pooled source, which holds every annotator's labels, for research and for `flead split`."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from flead_common.errors import UserError
from flead_common.items.annotations import Example, item_key, shown
from flead_common.study.labels import LabelRules
from flead_common.tables.annotations.items import item_id
from flead_common.tables.annotations.one_annotator import LastLabels, are_copies, warn_of_repeats
from flead_common.tables.annotations.scan import Scan, scans
from flead_common.tables.item_cells import Item
from flead_common.tables.label_sets import tally
from flead_common.tables.options import ReadOptions
from flead_common.tables.phrases import counted, listed, quoted
from flead_common.tables.report import ReadReport
from flead_common.tables.sources import Source, reading
from flead_common.tables.table import ReadContext
from flead_common.tables.vocabulary import NoLabel


class Annotation(NamedTuple):
    item: int
    """The item's place in `Pooled.items`."""
    label: str


@dataclass(frozen=True, repr=False)
class Pooled:
    """Many annotators' labels for one list of items."""

    labels: tuple[str, ...]
    items: Sequence[Item]
    """In the file's order, with those that nobody has labelled."""
    annotations: dict[str, list[Annotation]]
    """Each annotator's labels in the file's order, before repeats are merged."""
    account: ReadReport
    """How the file was read."""
    is_anonymous: bool = False
    """The file only counts votes. Each item's n-th vote is under 'vote n', which is no one person."""
    are_sets: bool = False
    """The task is multi_label, so each annotation and each gold label is a value of `label_sets`."""

    @cached_property
    def counts(self) -> dict[str, int]:
        """How often each label was given, before repeats are merged."""
        counts = Counter(label for given in self.annotations.values() for _, label in given)
        return tally(counts, self.labels)

    @property
    def labelled(self) -> int:
        return sum(map(len, self.annotations.values()))

    @property
    def warnings(self) -> Sequence[str]:
        return self.account.warnings

    def __repr__(self) -> str:
        sizes = [(len(self.items), "item"), (len(self.annotations), "annotator"), (self.labelled, "label")]
        warned = f"; see its {counted(len(self.warnings), 'warning')}" if self.warnings else ""
        return f"<Pooled: {', '.join(counted(*size) for size in sizes)} ({listed(self.labels, 6)}){warned}>"

    def votes(self, annotator: str) -> dict[int, str]:
        """The annotator's last label for each item."""
        return dict(self.annotations[annotator])

    def examples(self, annotator: str) -> list[Example]:
        """Exactly what `read_labels` gives that annotator's client."""
        merged = LastLabels()
        for item, label in self.annotations[annotator]:
            merged.add(self.items[item].texts, label)
        return list(merged.by_item.values())


def read_pooled(source: Source, rules: LabelRules | None, options: ReadOptions) -> Pooled:
    """Read every annotator's labels. A file that names no annotator counts as one person's, under the file's name.

    Args:
        source: A file, a folder, a list of either, a DataFrame or a list of records.
        rules: The study's labels, or None to take the labels that the source uses.
        options: The task, and what the user says about the file, such as which columns to read.
    """
    with reading(source, rules, options) as tables:
        parts = [_gathered(scan) for scan in scans(tables)]
    context = tables.context
    items, annotations = _joined(parts, _owners(parts, context))
    labels = context.vocabulary.labels
    if not context.vocabulary.is_fixed:
        values = {label for given in annotations.values() for _, label in given} | {item.gold for item in items}
        used = {label for value in values if value for label in context.vocabulary.members(value)}
        labels = tuple(label for label in labels if label in used)
    is_anonymous = any(part.is_anonymous for part in parts)
    pooled = Pooled(labels, items, annotations, context.report, is_anonymous, options.are_sets)
    _count_repeats(pooled, context, is_named=not any("" in part.annotations for part in parts))
    _compare_ids(pooled)
    context.report.warnings += context.vocabulary.label_warnings(pooled.counts)
    spellings = Counter(name.casefold().strip(".") for name in annotations)
    if alike := [name for name in annotations if spellings[name.casefold().strip(".")] > 1]:
        context.report.warn(f"{listed(alike)} are read as different annotators. Spell one person's name one way.")
    return pooled


class _Part(NamedTuple):
    """What one file or tab holds. The annotations are under '' if it names nobody."""

    items: list[Item]
    annotations: dict[str, list[Annotation]]
    label_column: str
    is_anonymous: bool
    context: ReadContext


def _gathered(scan: Scan) -> _Part:
    """Read one table. Rows are the same item only if both their ids and their texts are the same."""
    mapping, items, places = scan.mapping, list[Item](), dict[bytes, int]()
    annotations: dict[str, list[Annotation]] = {source.name: [] for source in mapping.labels if mapping.labels[1:]}
    golds: dict[int, tuple[int, str]] = {}
    first_unnamed = None
    for number, cells, texts, labels in scan.rows():
        identity = item_id(cells, mapping.id)
        place = places.setdefault(item_key((identity or "", *texts)), len(items))
        if place == len(items):
            items.append(Item(identity, texts))
        if mapping.gold is not None and (gold := cells[mapping.gold].strip()):
            golds[place] = number, gold
        for annotator, label in labels:
            annotations.setdefault(annotator, []).append(Annotation(place, label))
            first_unnamed = first_unnamed or (None if annotator else number)
    if "" in annotations and len(annotations) > 1:
        raise UserError(
            f"{scan.context.report.unit} {first_unnamed} has a label but does not say whose. Name the annotator on "
            "every row."
        )
    _set_gold(items, golds, {label for given in annotations.values() for _, label in given}, scan)
    scan.refuse_unknown_labels()
    annotations = {name: given for name, given in annotations.items() if given}
    column = next((source.name for source in mapping.labels), "")
    return _Part(items, annotations, column, bool(mapping.votes), scan.context)


def _set_gold(items: list[Item], golds: dict[int, tuple[int, str]], used: set[str], scan: Scan) -> None:
    """Give the items their gold labels. A column that has only the name of one, and no labels, is left unread."""
    if scan.mapping.gold is None or not golds:
        return
    name, report, vocabulary = scan.table.name(scan.mapping.gold), scan.context.report, scan.context.vocabulary
    meanings = {place: scan.meaning(cell) for place, (_, cell) in golds.items()}
    expected = vocabulary.labels if vocabulary.is_fixed else [one for own in used for one in vocabulary.members(own)]
    found = {label for value in set(meanings.values()) if isinstance(value, str) for label in vocabulary.members(value)}
    if scan.context.options.gold_column is None and expected and found.isdisjoint(expected):
        report.warn(f"{quoted(name)} holds none of the labels, so it is not read as the gold label.")
        report.ignored += report.columns.pop("gold")
        return
    for place, meaning in meanings.items():
        if isinstance(meaning, str):
            items[place] = replace(items[place], gold=meaning)
        elif meaning is NoLabel.UNKNOWN:
            scan.unknown.add(golds[place][1], golds[place][0], name, shown(items[place].texts)[-1])


def _owners(parts: list[_Part], whole: ReadContext) -> list[str]:
    """For each part, the annotator of its unnamed labels: its file, or its tab if that repeats another's items."""
    options, stems = whole.options, [Path(part.context.name).stem for part in parts]
    if len(parts) == 1 or options.no_annotator_column:
        is_chosen = parts[0].context.options.label_columns or parts[0].context.options.annotator
        return [options.annotator or (parts[0].label_column if is_chosen else stems[0])] * len(parts)
    files = [part.context.folder / part.context.name for part in parts]
    owners = stems if len(set(stems)) == len(set(files)) else list(map(str, files))
    texts = [{part.items[item].texts for item, _ in part.annotations.get("", ())} for part in parts]
    copied = {
        files[at]
        for at, (one, other) in enumerate(pairwise(texts))
        if files[at] == files[at + 1] and are_copies(len(one & other), len(one), len(other)) and not options.keep_last
    }
    for at, part in enumerate(parts):
        if files[at] in copied:
            owners[at] = f"{owners[at]} " * (len(set(files)) > 1) + (part.context.report.sheet or "")
    named = list(dict.fromkeys(owner for owner, own in zip(owners, texts, strict=True) if own))
    if len(named) > 1 and (copied or len(set().union(*texts)) == sum(map(len, texts))):
        whole.report.warn(
            f"No column names the annotators, so {listed(named)} are read as one annotator each. If all the labels are "
            "by one person, pass --no-annotator-column."
        )
    return owners


def _joined(parts: list[_Part], owners: list[str]) -> tuple[list[Item], dict[str, list[Annotation]]]:
    """The items of all parts, each once, and every annotator's labels for them."""
    if len(parts) == 1:
        return parts[0].items, {name or owners[0]: given for name, given in parts[0].annotations.items()}
    # Ids can only tell items apart if every part has them.
    has_ids = all(any(item.id for item in part.items) for part in parts if part.items)
    items: dict[bytes, tuple[int, Item]] = {}
    annotations: dict[str, list[Annotation]] = {}
    for part, owner in zip(parts, owners, strict=True):
        moved = []
        for item in part.items:
            key = item_key(((item.id or "") * has_ids, *item.texts))
            place, earlier = items.get(key, (len(items), item))
            items[key] = place, replace(earlier, gold=item.gold) if item.gold else earlier
            moved.append(place)
        for name, given in part.annotations.items():
            annotations.setdefault(name or owner, []).extend(Annotation(moved[item], label) for item, label in given)
    return [item for _, item in items.values()], annotations


def _repeats(pooled: Pooled, keys: Sequence[Hashable]) -> tuple[int, int]:
    """How many labels are replaced by a later one for an item with the same key, and how many of those differ."""
    merged = changed = 0
    for given in pooled.annotations.values():
        last: dict[Hashable, str] = {}
        for item, label in given:
            changed += last.get(keys[item], label) != label
            last[keys[item]] = label
        merged += len(given) - len(last)
    return merged, changed


def _count_repeats(pooled: Pooled, context: ReadContext, *, is_named: bool) -> None:
    """Report the repeats of a text. Those of a named annotator get a warning only under the same id too."""
    report = context.report
    report.merged, report.changed = _repeats(pooled, [item_key(item.texts) for item in pooled.items])
    changed = _repeats(pooled, range(len(pooled.items)))[1] if is_named and report.changed else report.changed
    warn_of_repeats(context, changed, is_named=is_named)


def _compare_ids(pooled: Pooled) -> None:
    """Warn if annotators have different texts under one id, which mostly means that a text was altered."""
    counts = Counter(item.id for item in pooled.items if item.id)
    clashing = {at: item.id for at, item in enumerate(pooled.items) if item.id and counts[item.id] > 1}
    versions: dict[str, dict[int, str]] = defaultdict(dict)
    for name, given in pooled.annotations.items() if clashing else ():
        own = {item: clashing[item] for item, _ in given if item in clashing}
        if len(set(own.values())) < len(own):
            # One person has several items under an id, so ids are not meant to be unique.
            return
        for item, identity in own.items():
            versions[identity][item] = name
    if differing := [identity for identity, held in versions.items() if len(held) > 1]:
        first = islice(versions[differing[0]].items(), 2)
        both = " and ".join(f"{quoted(' / '.join(pooled.items[at].texts))} for {quoted(who)}" for at, who in first)
        pooled.account.warn(
            f"{counted(len(differing), 'id')} {'has' if len(differing) == 1 else 'have'} different texts for different "
            f"annotators: {quoted(differing[0])} is {both}. Each text is read as an item of its own. If a file was "
            "saved in a wrong encoding, or a text was edited, restore the text."
        )
