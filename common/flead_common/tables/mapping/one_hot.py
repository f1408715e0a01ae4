"""One-hot columns: a column for each label, with a tick such as 1 or x in that of the chosen one."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from flead_common.study.labels import label_key
from flead_common.tables.mapping import names
from flead_common.tables.mapping.columns import LabelSource
from flead_common.tables.table import TICKED, UNTICKED, ReadContext, Table
from flead_common.tables.vocabulary import NO_TICK

_DIVIDER = re.compile(r"[._:=/ ]")

Group = dict[int, str]
"""For each column of a group, the label that it stands for."""


@dataclass(frozen=True)
class OneHot:
    """Finds and reads the groups of one-hot columns in a `table`. A group is known by the prefix of its names."""

    table: Table
    context: ReadContext

    @property
    def are_names_labels(self) -> bool:
        """Whether a column of ticks stands for the label in its name. Without a study it may be an annotator's."""
        return self.context.vocabulary.is_fixed

    def fits(self, columns: Sequence[int]) -> bool:
        """Whether the ticks of the `columns` make one answer in each row."""
        return self.table.ticks_once(columns)

    def groups(self, columns: Sequence[int]) -> dict[str, Group]:
        """Every group among the `columns`. With a study, the rest of each name is one of its labels."""
        found, vocabulary = defaultdict[str, Group](dict), self.context.vocabulary
        for column in filter(self.table.is_ticks, columns):
            name = self.table.header[column]
            splits = [(name[: at.start()], name[at.end() :].strip()) for at in _DIVIDER.finditer(name[:100])]
            for prefix, label in [("", name), *splits]:
                if vocabulary.knows(label) or not vocabulary.is_fixed:
                    found[prefix.strip().casefold()][column] = label
        return {prefix: group for prefix, group in found.items() if len(group) > 1}

    def named(self, free: Sequence[int]) -> dict[str, Group]:
        """The groups among the `free` columns that need no flag. Without a study their names are like mood.joy."""
        if self.table.export:
            return {}
        if self.context.vocabulary.is_fixed:
            return self.groups(free)
        return {
            prefix: group
            for prefix, group in self.groups(list(filter(self.table.values, self.answers(free)))).items()
            if all(self.table.header[at][len(prefix) :].startswith(".") for at in group) and self.fits(list(group))
        }

    def answers(self, free: Sequence[int]) -> list[int]:
        """The `free` columns less those without a name, and those named as metadata or as the gold label."""
        return [at for at in free if self.table.keys[at] and not names.METADATA_OR_GOLD.search(self.table.keys[at])]

    def flagged(self, columns: list[int], free: list[int], *, is_joined: bool = False) -> tuple[str, Group] | None:
        """The prefix and the group, if --label-column means one by naming the `columns`, as A+B always does."""
        is_numbered = all(names.NUMBERED_LABEL.fullmatch(self.table.keys[at]) for at in columns)
        if not is_joined and (len(columns) < 2 or is_numbered or not self.are_names_labels):
            return None
        for prefix, group in sorted(self.groups(free).items(), key=lambda found: -len(found[0])):
            if group.keys() >= set(columns):
                return prefix, {at: group[at] for at in columns}
        return ("", {at: self.table.name(at) for at in columns}) if is_joined else None

    def source(self, prefix: str, group: Group) -> LabelSource:
        """The `group` as a source of labels."""
        return LabelSource(prefix or " / ".join(self.table.names(group)), tuple(group), partial(self.cell, group))

    def cell(self, group: Group, cells: list[str]) -> str:
        """What a row's `cells` tick in the `group`, as one label cell. Several labels become a JSON list."""
        ticked = []
        for column, label in group.items():
            key = cells[column] if cells[column] in ("", "0", "1") else label_key(cells[column])
            if key in TICKED:
                ticked.append(label)
            elif key not in UNTICKED:
                return f"{cells[column].strip()}{NO_TICK}{label}"
        return self._written(ticked, group, cells)

    def _written(self, ticked: list[str], group: Group, cells: list[str]) -> str:
        return json.dumps(ticked, ensure_ascii=False) if len(ticked) > 1 else "".join(ticked)
