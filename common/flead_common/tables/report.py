"""The report of one reading: what was read, merged and left out. Every command shows this one summary."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from flead_common.tables.phrases import counted, flag, listed, quoted

_EXAMPLE_ROWS = 5
_PARTS_SHOWN = 10
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_ENCODINGS = {"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "utf-16": "UTF-16"}


@dataclass
class Skipped:
    """The rows that were left out for one reason: how many, and the numbers of the first few."""

    count: int = 0
    first_rows: list[int] = field(default_factory=list)


@dataclass(repr=False)
class ReadReport:
    """How a source was read. `str` gives a summary for a person; `as_json` gives every field, warnings included."""

    source: str = ""
    format: str = ""
    export: str | None = None
    encoding: str | None = None
    encoding_sample: list[str] = field(default_factory=list)
    """Some words with letters outside ASCII, as the encoding gives them."""
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    unit: str = "row"
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The columns that were used, by their role."""
    ignored: list[str] = field(default_factory=list)
    """The other columns."""
    is_for_annotators: bool = False
    """The texts are to be handed out, so the `ignored` columns are those that annotators will not see."""
    rows: int = 0
    labels: int = 0
    """Those that were read, before repeats are merged."""
    merged: int = 0
    """Labels that give way to the same annotator's later label for the same item."""
    changed: int = 0
    """Those of the merged that the later label differs from."""
    skipped: dict[str, Skipped] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)
    """The files of a folder, and the tabs of a workbook, that were not read."""
    warnings: list[str] = field(default_factory=list)
    parts: list["ReadReport"] = field(default_factory=list)
    """One for each file or tab, where there are several. The rest then holds their totals."""

    def warn(self, warning: str) -> None:
        """Add a `warning`, unless it is there already."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    def skip(self, reason: str, row: int) -> None:
        """Count the `row` with this number as left out for a `reason`."""
        skipped = self.skipped.get(reason) or self.skipped.setdefault(reason, Skipped())
        skipped.count += 1
        if len(skipped.first_rows) < _EXAMPLE_ROWS and row not in skipped.first_rows:
            skipped.first_rows.append(row)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def facts(self) -> dict[str, list[str]]:
        """The summary's lines, under their headings."""
        facts = self._of_parts() if self.parts else self._of_layout()
        labels = f", with {counted(self.labels, 'label')}" if self.labels else ""
        changed = f"{self.changed:,} of them with another label" if self.changed else "with the same label"
        merged = f"{counted(self.merged, 'repeat')} of an item, {changed}. The last label counts."
        hidden = [
            f"Annotators will not see {quoted(name, 200)}, unless you pass {flag('--show', name)}"
            for name in self.ignored
        ]
        return facts | {
            "Not shown": hidden * self.is_for_annotators,
            "Not read": [listed(self.passed_over)] if self.passed_over else [],
            "Read": [counted(self.rows, self.unit) + labels],
            "Merged": [merged] if self.merged else [],
            "Left out": [self._left_out(reason, skipped) for reason, skipped in self.skipped.items()],
        }

    def _of_layout(self) -> dict[str, list[str]]:
        kind = [f"{self.export} ({self.format})" if self.export else self.format]
        if self.separator:
            kind.append(f"separated by {_SEPARATORS.get(self.separator, repr(self.separator))}")
        if self.sheet:
            kind.append(f"sheet {quoted(self.sheet)}")
        if self.header_row and self.header_row > 1:
            kind.append(f"header in {self.unit} {self.header_row}")
        sample = f", as in {listed(self.encoding_sample)}" if self.encoding_sample else ""
        columns = self.columns | {"ignored": self.ignored * (not self.is_for_annotators)}
        return {
            "Format": [", ".join(kind)],
            "Encoding": [_ENCODINGS.get(self.encoding, self.encoding) + sample] if self.encoding else [],
            "Columns": [f"{role}: {listed(names)}" for role, names in columns.items() if names],
        }

    def _of_parts(self) -> dict[str, list[str]]:
        lines = []
        for part in self.parts[:_PARTS_SHOWN]:
            lines += [part.source, *(f"  {line}" for line in str(part).splitlines())]
        more = len(self.parts) - _PARTS_SHOWN
        return {"Parts": lines + [f"and {more:,} more"] * (more > 0)}

    def _left_out(self, reason: str, skipped: Skipped) -> str:
        rows = ", ".join(map(str, skipped.first_rows)) + (", ..." if skipped.count > len(skipped.first_rows) else "")
        place = f" ({self.unit}{'s' * (skipped.count > 1)} {rows})" if skipped.first_rows else ""
        return f"{skipped.count:,}: {reason}{place}"

    def __str__(self) -> str:
        return "\n".join(headed(self.facts()))

    __repr__ = __str__


def headed(facts: dict[str, list[str]]) -> list[str]:
    """The lines of `facts`, with each heading in a column to the left of its first line."""
    return [f"{'' if at else name:<12}{line}" for name, lines in facts.items() for at, line in enumerate(lines)]


def total(source: str, parts: Sequence[ReadReport]) -> ReadReport:
    """One report called `source` for several files or tabs, which are its `parts`."""
    if len(parts) == 1:
        return parts[0]
    whole = ReadReport(source, " and ".join(dict.fromkeys(part.format for part in parts)), parts=list(parts))
    whole.rows, whole.labels = sum(part.rows for part in parts), sum(part.labels for part in parts)
    whole.ignored = list(dict.fromkeys(name for part in parts for name in part.ignored))
    # Parts may call their columns differently, and a list of text columns means a pair.
    whole.columns = dict(parts[0].columns)
    for part in parts:
        whole.warnings += [f"{part.source}: {warning}" for warning in part.warnings]
        for reason, skipped in part.skipped.items():
            whole.skipped.setdefault(reason, Skipped()).count += skipped.count
    return whole
