"""Labels given as one column for each, with a 1 or a tick in the chosen one."""

import json
import re
from collections.abc import Iterator

from flead_common.study.labels import label_key
from flead_common.tables.names import NUMBERED_LABEL, name_key
from flead_common.tables.table import Request, Table
from flead_common.tables.vocabulary import NO_TICK

_ON = {"1", "true", "yes", "y", "accept", "x", "✓", "✔", "☑", "✅"}
_OFF = {"", "0", "false", "no", "n", "reject", "-", "☐"}
_DIVIDER = re.compile(r"[._:=/ ]")

OneHot = dict[int, str]
"""For each column of the group, the label that it stands for."""


def chosen(group: OneHot, are_sets: bool, cells: list[str]) -> str:
    """What a label column would hold. A row of zeros is an empty set, and a row of blanks is not labelled yet."""
    ticked = []
    for column, label in group.items():
        cell = cells[column]
        key = cell if cell in ("", "0", "1") else label_key(cell)
        if key in _ON:
            ticked.append(label)
        elif key not in _OFF:
            return f"{cell.strip()}{NO_TICK}{label}"
    is_list = any(cells[column].strip() for column in group) if are_sets else len(ticked) > 1
    return json.dumps(ticked, ensure_ascii=False) if is_list else "".join(ticked)


def _splits(name: str) -> Iterator[tuple[str, str]]:
    yield "", name
    for divider in _DIVIDER.finditer(name[:100]):
        yield name[: divider.start()].strip().casefold(), name[divider.end() :].strip()


def is_ticks(table: Table, column: int) -> bool:
    keys = [label_key(value[:20]) for value in set(table.values(column))]
    strays = sum(key not in _ON and key not in _OFF for key in keys)
    return strays == 0 or (strays == 1 and len(keys) > 2)


def _ticks_once(table: Table, group: OneHot, least_share: float) -> bool:
    counts = [sum(label_key(cells[column]) in _ON for column in group) for cells in table.sample]
    answered = [count for count, cells in zip(counts, table.sample, strict=True) if any(cells[c] for c in group)]
    # Over a few rows, annotators may well disagree every time.
    is_numbered = all(NUMBERED_LABEL.fullmatch(name_key(table.header[column])) for column in group)
    return len(answered) >= (10 if is_numbered else 2) and answered.count(1) >= least_share * len(answered)


def groups(table: Table, columns: list[int], request: Request) -> dict[str, OneHot]:
    """The groups of one-hot columns, by the prefix that their names share."""
    vocabulary = request.vocabulary
    found: dict[str, OneHot] = {}
    for column in columns:
        splits = [split for split in _splits(table.header[column]) if split[1]]
        splits = [split for split in splits if not vocabulary.is_fixed or vocabulary.knows(split[1])]
        may_be_empty = vocabulary.is_fixed or not vocabulary.are_sets
        if splits and is_ticks(table, column) and (may_be_empty or table.values(column)):
            for prefix, label in splits:
                found.setdefault(prefix, {})[column] = label
    kept: dict[str, OneHot] = {}
    for prefix, group in sorted(found.items(), key=lambda entry: -len(entry[0])):
        is_new = all(group.keys() != other.keys() for other in kept.values())
        if len(group) > 1 and is_new and _is_one_hot(table, group, request):
            kept[prefix] = group
    if vocabulary.are_sets and "" in kept:
        # All the columns of ticks are one group, unless the prefixes part them all into several.
        named = {prefix: group for prefix, group in kept.items() if prefix}
        return named if kept[""].keys() <= set[int]().union(*named.values()) else {"": kept[""]}
    return kept


def _is_one_hot(table: Table, group: OneHot, request: Request) -> bool:
    """label_1 and label_2 full of ones and zeros may be two annotators, unless each row has exactly one tick."""
    vocabulary = request.vocabulary
    values = {value for column in group for value in table.values(column)}
    if vocabulary.are_sets:
        is_numbered = all(NUMBERED_LABEL.fullmatch(name_key(table.header[column])) for column in group)
        return not is_numbered or not values or not all(map(vocabulary.knows, values))
    if vocabulary.is_fixed:
        is_complete = len(group) >= len(vocabulary.labels)
        if not all(map(vocabulary.knows, values)) or (not values and is_complete):
            return True
        return is_complete and _ticks_once(table, group, 0.95)
    return _ticks_once(table, group, 1.0 if len(group) == 2 else 0.98)
