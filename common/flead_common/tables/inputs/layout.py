"""What each task's module makes of a table."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from flead_common.errors import UserError
from flead_common.items.annotations import Texts
from flead_common.study.tasks import TASKS
from flead_common.tables.mapping.columns import ColumnMapping, item_columns
from flead_common.tables.table import Request, Table


@dataclass(frozen=True)
class ItemLayout:
    table: Table
    """With one item a row, which the file itself need not have."""
    columns: ColumnMapping
    build: Callable[[list[str]], Texts] | None = None
    """From a row whose text cells are not all blank. None where the item is simply those cells."""

    def item(self, cells: list[str], unit: str, number: int) -> Texts:
        assert self.build
        try:
            return self.build(cells)
        except UserError as error:
            raise UserError(f"{unit} {number}: {error}") from None


def of_texts(table: Table, request: Request) -> ItemLayout:
    return ItemLayout(table, item_columns(table, request))


def layout_of(table: Table, request: Request) -> ItemLayout:
    """The one place where reading depends on the task."""
    layout: ItemLayout = resolve_name(TASKS[request.options.task].layout)(table, request)
    return layout


def require_text_or_pair(layout: ItemLayout) -> None:
    if not layout.build and len(layout.columns.texts) > 2:
        raise UserError("an item is one text or a pair. Give --text-column once or twice.")
