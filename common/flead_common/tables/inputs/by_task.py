"""The one place where reading depends on the task."""

from pathlib import Path
from pkgutil import resolve_name

from flead_common.study.labels import LabelRules
from flead_common.study.tasks import TASKS
from flead_common.tables.inputs import choices
from flead_common.tables.inputs.layout import ItemLayout
from flead_common.tables.options import ReadOptions
from flead_common.tables.table import Request, Table
from flead_common.tables.vocabulary import Vocabulary


def request_for(path: Path, rules: LabelRules | None, options: ReadOptions, *, needs_labels: bool = True) -> Request:
    if options.task == "preference":
        rules = choices.rules(rules, options)
    return Request(path.name, options, Vocabulary(rules, options), needs_labels, folder=path.parent)


def layout_of(table: Table, request: Request) -> ItemLayout:
    layout: ItemLayout = resolve_name(TASKS[request.options.task].layout)(table, request)
    return layout
