"""Fills in the templates of what a study writes: its model card, its report, and the notices of a withdrawal."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from flead_common.tables.phrases import counted

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _templates() -> "Environment":
    # Most of the commands that import this module write no document.
    from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

    templates = Environment(
        loader=PackageLoader("flead_server", "."),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    numbers = {"figure": "{:.3f}".format, "percent": "{:.0%}".format, "thousands": "{:,}".format}
    templates.filters |= {**numbers, "counted": counted}
    return templates


def render(template: str, facts: Mapping[str, object]) -> str:
    """Fill in `template`, a path inside `flead_server`, with `facts`. In an HTML template, they are escaped."""
    return _templates().get_template(template).render(facts)
