"""Votes that name nobody: a column for each label, such as votes_cat, with the number of people who chose it."""

import random
import re
from collections import Counter
from dataclasses import dataclass, field

from flead_common.errors import UserError
from flead_common.items.annotations import Texts, item_key
from flead_common.tables import limits, names
from flead_common.tables.columns import ItemColumns, with_name
from flead_common.tables.phrases import quoted
from flead_common.tables.table import Request, Table

_COUNT = re.compile(r"([0-9]{1,9})([.,]0*)?|")


def count_columns(table: Table, item: ItemColumns, request: Request) -> dict[int, str]:
    """For each column of counts, its label as the header spells it. Empty if the file says whose labels it has."""
    free = [column for column in range(len(table.header)) if column not in item.used]
    found = {column: name[1] for column in free if (name := names.VOTES.fullmatch(table.header[column]))}
    is_named = with_name(table, free, lambda key: key in names.LABEL or names.NUMBERED_LABEL.fullmatch(key))
    if len(found) < 2 or is_named or item.annotator is not None or request.options.label_columns:
        return {}
    counts = [bool(_COUNT.fullmatch(value)) for column in found for value in table.values(column)]
    return found if 2 * sum(counts) >= len(counts) else {}


@dataclass
class Ballots:
    """Gives an item's n-th vote the name 'vote n'. Their order is drawn, so that no name leans towards a label."""

    table: Table
    request: Request
    labels: dict[int, str]
    _cast: Counter[bytes] = field(default_factory=Counter)
    _total: int = 0

    def of(self, number: int, cells: list[str], texts: Texts) -> list[tuple[str, str]]:
        place, key = f"{self.request.account.unit} {number}", item_key(texts)
        votes: list[str] = []
        for column, label in self.labels.items():
            if not (count := _COUNT.fullmatch(cells[column].strip())):
                raise UserError(
                    f"{place}, column {quoted(self.table.name(column))}: {quoted(cells[column])} is not a number of "
                    "votes. Give whole numbers, and not shares."
                )
            limits.ITEM_VOTES.check(self._cast[key] + len(votes) + int(count[1] or 0), place)
            votes += [label] * int(count[1] or 0)
        self._total += len(votes)
        limits.VOTES.check(self._total)
        votes.sort()
        random.Random(key).shuffle(votes)
        first = self._cast[key] + 1
        self._cast[key] += len(votes)
        return [(f"vote {nth}", label) for nth, label in enumerate(votes, first)]
