"""HTML in which a plain string is always text."""

from collections.abc import Iterable, Sequence
from html import escape


class Html(str):
    """Markup that is already safe."""


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """An attribute's underscores become dashes, `class_` is `class`, and an empty one is left out."""
    shown = {key: f"{value:.1f}" if isinstance(value, float) else str(value) for key, value in attributes.items()}
    listed = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(text)}"' for key, text in shown.items() if text)
    return Html(f"<{name}{listed}>{joined(children)}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> Html:
    """Each row's first cell names it. A table that is too wide scrolls by itself."""
    head = tag("tr", *(tag("th", cell, scope="col") for cell in header))
    body = (tag("tr", tag("th", name, scope="row"), *(tag("td", cell) for cell in cells)) for name, *cells in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body), class_=kind), class_="scroll", tabindex=0)


def section(title: str, lead: str, *parts: str) -> Html:
    return tag("section", tag("h2", title), tag("p", lead, class_="lead") if lead else "", *parts)


def figures(charts: Iterable[str]) -> Html:
    return tag("div", *charts, class_="figures")
