"""The items of one table, with every annotator's labels and any gold labels."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from flead_common.errors import UserError
from flead_common.items.annotations import item_key, shown
from flead_common.tables import names
from flead_common.tables.items import Item, item_id
from flead_common.tables.phrases import quoted
from flead_common.tables.scan import Scan
from flead_common.tables.table import Request
from flead_common.tables.vocabulary import NoLabel


class Annotation(NamedTuple):
    item: int
    """The item's place in `Pooled.items`."""
    label: str


class Gathered(NamedTuple):
    items: list[Item]
    annotations: dict[str, list[Annotation]]
    """Under '' if the table names nobody."""
    annotators: list[str]
    label_column: str
    is_anonymous: bool
    request: Request


def gathered(scan: Scan) -> Gathered:
    request = scan.request
    if scan.item.gold is None:
        scan.require_label_column()
    items, annotations, golds = _gather(scan)
    used = {label for given in annotations.values() for _, label in given}
    _set_gold(items, golds, used, scan)
    scan.refuse_unknown_labels()
    if scan.item.annotator is not None and request.options.id_column is None and _ids_number_rows(items, annotations):
        request.account.ignored += request.account.columns.pop("id")
        items, annotations = _by_text(items, annotations)
    _doubt_authors(scan, annotations)
    column = next(iter(scan.source_names), "")
    return Gathered(items, annotations, list(scan.annotators), column, scan.ballots is not None, request)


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
    members = request.vocabulary.members
    expected = request.vocabulary.labels if request.vocabulary.is_fixed else [*chain(*map(members, used))]
    found = {label for value in set(meanings.values()) if isinstance(value, str) for label in members(value)}
    if request.options.gold_column is None and expected and found.isdisjoint(expected):
        request.account.warn(f"{quoted(name)} holds none of the labels, so it is not read as the gold label.")
        request.account.ignored += request.account.columns.pop("gold")
        return
    for place, meaning in meanings.items():
        if isinstance(meaning, str):
            items[place] = replace(items[place], gold=meaning)
        elif meaning is NoLabel.UNKNOWN:
            number, cell = golds[place]
            scan.unknown.add(cell, number, name, shown(items[place].texts)[-1])


def _doubt_authors(scan: Scan, annotations: dict[str, list[Annotation]]) -> None:
    """Annotators mostly share items. The authors of the texts never do."""
    if scan.item.annotator is None or scan.request.options.annotator_column or len(annotations) < 2:
        return
    name = scan.table.name(scan.item.annotator)
    held = [{item for item, _ in given} for given in annotations.values()]
    if names.POSSIBLE_ANNOTATOR.fullmatch(names.name_key(name)) and len(set().union(*held)) == sum(map(len, held)):
        scan.request.account.warn(
            f"{quoted(name)} is read as the annotator, but no item has labels from two of them. If it says who wrote "
            "the text, pass --no-annotator-column."
        )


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
