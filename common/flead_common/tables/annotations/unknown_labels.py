"""The error for cells that hold no known label. Its advice must be safe to follow blindly."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from flead_common.errors import UserError
from flead_common.tables.cells import joins_labels, may_join_labels
from flead_common.tables.phrases import counted, flag, listed, quoted
from flead_common.tables.table import ReadContext
from flead_common.tables.vocabulary import NO_TICK

_SHOWN = 10
_OFFERED = 5


@dataclass
class UnknownLabels:
    """Collects a table's unknown labels, so that one message can list them all."""

    context: ReadContext
    first: list[tuple[str, int, str, str]] = field(default_factory=list)
    kinds: Counter[str] = field(default_factory=Counter)
    joined_problem = "holds several labels"
    further_advice = ""

    def add(self, cell: str, number: int, column: str, text: str) -> None:
        """Note a `cell`, with its row's `number`, its `column`'s name and its item's `text`."""
        self.kinds[cell.strip()] += 1
        if len(self.first) < _SHOWN:
            self.first.append((cell.strip(), number, column, text))

    def _is_joined(self, cell: str) -> bool:
        vocabulary = self.context.vocabulary
        return NO_TICK not in cell and (not vocabulary.is_fixed or joins_labels(cell, vocabulary.knows))

    def _problem(self, cell: str) -> str:
        if NO_TICK in cell:
            return "is no tick"
        if self._is_joined(cell):
            return self.joined_problem
        meant = self._meant(cell)
        return "is not a label" + (f"; the nearest is {quoted(meant)}" if meant else "")

    def _is_garbled(self, cell: str) -> bool:
        """Whether the cell may be a label whose accents were read in the wrong encoding."""
        vocabulary, encoding = self.context.vocabulary, self.context.report.encoding or ""
        has_accents = not all(map(str.isascii, vocabulary.spellings))
        return bool(encoding) and not encoding.startswith("utf") and has_accents and not cell.isascii()

    def _meant(self, cell: str) -> str | None:
        """The label that the cell is a typo of, where it is safe to suggest one."""
        vocabulary = self.context.vocabulary
        is_unsafe = self._is_garbled(cell) or may_join_labels(cell, vocabulary.knows)
        return None if is_unsafe else vocabulary.typo_of(cell)

    def refuse(self, other_columns: Sequence[str] = ()) -> None:
        """Raise the error. `other_columns` names unread columns that do hold the study's labels."""
        lines = [f"{counted(count := self.kinds.total(), 'cell')} cannot be read as a label."]
        for cell, number, column, text in self.first:
            place = f"{self.context.report.unit} {number}, column {quoted(column)}"
            spelt = quoted(cell.replace(NO_TICK, " under "))
            lines.append(f"  {place}: {spelt} {self._problem(cell)}. Its text: {quoted(text, 30)}")
        if count > _SHOWN:
            lines.append(f"  and {count - _SHOWN:,} more.")
        kinds = [cell for cell, _ in self.kinds.most_common(10 * _OFFERED)]
        if joined := [cell for cell in kinds if self._is_joined(cell)]:
            lines.append(self._about_joined(joined))
        if any(NO_TICK in cell for cell in kinds):
            lines.append("A label's column takes 1 or x where the label fits, and otherwise 0 or nothing.")
        if others := [cell for cell in kinds if cell not in joined and NO_TICK not in cell]:
            labels = listed(self.context.vocabulary.labels, 30)
            lines.append(f"The labels are {labels}. {self._remedy(others, other_columns)}")
        raise UserError("\n".join(lines))

    def _about_joined(self, cells: list[str]) -> str:
        several = "the study needs 'task: multi_label'"
        if not self.context.vocabulary.is_fixed:
            several = "pass --task multi_label. If each such cell is one label, list all the labels with --labels"
        return (
            f"An item takes one label here. Keep one in each such cell, or leave them out with "
            f"{_each('--discard', cells)}. If an item may have several, {several}."
        )

    def _remedy(self, cells: list[str], other_columns: Sequence[str]) -> str:
        report = self.context.report
        if any(map(self._is_garbled, cells)):
            return (
                f"The file was read as {report.encoding}. If that garbles its letters, save it as CSV UTF-8, or give "
                "the right --encoding. Otherwise correct each cell."
            )
        typos = {cell: meant for cell in cells if (meant := self._meant(cell))}
        rest = [cell for cell in cells if cell not in typos]
        if sum(self.kinds[cell] for cell in rest) > max(1, report.labels):
            if other_columns:
                choice = flag("--label-column", other_columns[0])
                return f"They stand in {listed(other_columns)}, so this may be the wrong column. Pass {choice}."
            codes = f" If its values are codes, give each its label, as in {flag('--alias', rest[0], 'LABEL')}."
            return (
                "Most of the column is none of them, so it may be the wrong column, or the file of another study. "
                f"--label-column names another column.{codes if len(self.kinds) <= 30 and _fits(rest[0]) else ''}"
            )
        advice = ["Correct each cell, or empty it."]
        if aliases := [flag("--alias", *typo) for typo in typos.items()][:_OFFERED]:
            advice.append(f"If the nearest is meant, pass {' '.join(aliases)}.")
        if rest:
            advice.append(f"--alias=CELL=LABEL reads a cell as a label, and {_each('--discard', rest)} leaves it out.")
        return " ".join(advice) + self.further_advice * bool(rest)


def _fits(cell: str) -> bool:
    return len(cell) <= 50 and cell.isprintable()


def _each(name: str, cells: list[str]) -> str:
    flags = [flag(name, cell) for cell in cells if _fits(cell)] or [f"{name}=CELL"]
    return " ".join(flags[:_OFFERED]) + " and so on" * (len(flags) > _OFFERED)
