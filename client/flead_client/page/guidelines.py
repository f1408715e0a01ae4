"""The operator's guidelines as HTML that can run no script and fetch nothing."""

from markdown_it import MarkdownIt
from markdown_it.token import Token


def _text(content: str) -> Token:
    return Token("text", "", 0, content=content)


def _inert(tokens: list[Token]) -> list[Token]:
    """A link becomes its words and its address, and an image its description. A click could tell a site who reads."""
    inert, address = [], ""
    for token in tokens:
        if token.type == "link_open":
            address = "" if token.markup == "autolink" else f" ({token.attrs['href']})"
        elif token.type == "link_close":
            inert.append(_text(address))
        elif token.type == "image":
            inert.append(_text(f"[{token.content or 'image'}]"))
        else:
            inert.append(token)
    return inert


def as_html(markdown: str) -> str:
    reader = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    tokens = reader.parse(markdown)
    for token in tokens:
        token.attrs.pop("style", None)
        if token.children:
            token.children = _inert(token.children)
        if token.type in ("heading_open", "heading_close"):
            # The page has its own first heading.
            token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"
        if token.nesting == 1 and token.level == 0:
            token.attrs["dir"] = "auto"
    return str(reader.renderer.render(tokens, reader.options, {}))
