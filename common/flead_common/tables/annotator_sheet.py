"""An annotator's spreadsheet: the items, a drop-down for each label, and the guidelines in a tab of their own."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from flead_common.errors import UserError
from flead_common.items.annotations import item_key
from flead_common.study.label_sets import NONE, SEPARATOR
from flead_common.study.labels import LabelRules
from flead_common.study.tasks import MULTI_LABEL
from flead_common.tables import names
from flead_common.tables.item_cells import item_table
from flead_common.tables.items import Item
from flead_common.tables.phrases import counted
from flead_common.tables.sheets import XLSX_CELL, fits_a_cell, fits_a_sheet, write_label_sheet


def write_annotator_sheet(
    path: Path,
    items: Sequence[Item],
    rules: LabelRules,
    task: str,
    *,
    labels: Mapping[bytes, str] | None = None,
    guidelines: str = "",
) -> list[Item]:
    """`labels` fills in those that were already given, by the `item_key` of their items.

    Returns the items that are left out, since they are too long for a cell. The sheet says how many they are.
    """
    if too_long := [item for item in items if not fits_a_sheet(item.texts)]:
        if not (items := [item for item in items if fits_a_sheet(item.texts)]):
            raise UserError(f"No text fits the {XLSX_CELL:,} characters of a cell. Label them with 'flead join'.")
        guidelines = f"This sheet leaves out {counted(len(too_long), 'item')}, too long for a cell.\n{guidelines}"
    has_ids = any(item.id for item in items)
    own, cells = item_table([item.texts for item in items], task, path.parent)
    extras = list(dict.fromkeys(name for item in items for name, _ in item.extras))
    rows = []
    for item, row in zip(items, cells, strict=True):
        beside = {name: cell if fits_a_cell(cell) else f"{cell[: XLSX_CELL // 3]}…" for name, cell in item.extras}
        label = labels.get(item_key(item.texts), "") if labels else ""
        rows.append([*[item.id or ""] * has_ids, *row, *(beside.get(name, "") for name in extras), label])
    header = ["id"] * has_ids + own + [_without_a_role(name, task) for name in extras]
    hint = f"Choose a label, or type several with {SEPARATOR} between them. '{NONE}' says that none of them fits."
    write_label_sheet(
        path, header, rows, offered(rules, task), guidelines=guidelines, several=hint * (task == MULTI_LABEL)
    )
    return too_long


def offered(rules: LabelRules, task: str) -> list[str]:
    return [*rules.labels, *[NONE] * (task == MULTI_LABEL), *rules.discard]


def _without_a_role(name: str, task: str) -> str:
    """The filled-in sheet is read with no flags, so a column that is only shown must not have a name that counts."""
    return f"{name} (as given)" if names.has_a_role(names.name_key(name), task) else name
