"""The one place where reading depends on the task."""

from collections.abc import Callable
from pathlib import Path

from flead_common.labels import LabelRules
from flead_common.reading.columns import item_columns
from flead_common.reading.inputs import choices, pictures, spans, vectors, words
from flead_common.reading.inputs.layout import Layout
from flead_common.reading.options import ReadOptions
from flead_common.reading.table import Request, Table
from flead_common.reading.vocabulary import Vocabulary

_LAYOUTS: dict[str, Callable[[Table, Request], Layout]] = {
    "text_classification": lambda table, request: Layout(table, item_columns(table, request)),
    "span_classification": spans.layout,
    "token_tagging": words.layout,
    "preference": choices.layout,
    "features": vectors.layout,
    "images": pictures.layout,
}


def request_for(path: Path, rules: LabelRules | None, options: ReadOptions, *, needs_labels: bool = True) -> Request:
    if options.task == "preference":
        rules = choices.rules(rules, options)
    return Request(path.name, options, Vocabulary(rules, options), needs_labels, folder=path.parent)


def layout_of(table: Table, request: Request) -> Layout:
    return _LAYOUTS[request.options.task](table, request)
