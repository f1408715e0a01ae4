"""Items, images, guidelines and a study's own consent form in the form that the page shows."""

import io
from functools import lru_cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from flead_common.items.annotations import Choice, Picture, Span, Texts, Word
from flead_common.items.image_files import pixels
from flead_common.study.kit import version_of
from flead_common.texts.assignment import AssignedItem

_SHOWN_BY_BROWSERS = {b"\xff\xd8\xff": "image/jpeg", b"\x89PNG": "image/png", b"GIF8": "image/gif"}
_LONGEST_SIDE = 2048
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def _parts(texts: Texts) -> list[dict[str, object]]:
    """Each part has a name, and its text: one piece, or three of which the middle one is highlighted."""
    if isinstance(texts, Word):
        texts = texts.as_span
    if isinstance(texts, Picture):
        return []
    if isinstance(texts, Span):
        return [{"name": "", "text": list(texts)}]
    present = [text for text in texts if text]
    names = ("First", "Second") if isinstance(texts, Choice) else ("Text", "Second text")
    return [{"name": name * (len(present) > 1), "text": [text]} for name, text in zip(names, present, strict=False)]


def described(item: AssignedItem) -> dict[str, object]:
    """An item as the page takes it. An image has no parts, and is fetched by the item's `id`."""
    return {
        "id": item.key,
        "parts": _parts(item.texts),
        "is_image": isinstance(item.texts, Picture),
        "extras": item.extras,
        "is_open": item.is_open,
    }


def image_of(picture: Picture) -> tuple[bytes, str]:
    """An image's bytes and media type. The type is never one that can hold a script, as SVG can."""
    data = Path(picture.path).read_bytes()
    for start, media_type in _SHOWN_BY_BROWSERS.items():
        if data.startswith(start):
            return data, media_type
    converted, file = pixels(picture), io.BytesIO()
    converted.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    converted.save(file, "JPEG", quality=95)
    return file.getvalue(), "image/jpeg"


def _text(content: str) -> Token:
    return Token("text", "", 0, content=content)


def _inert(tokens: list[Token]) -> list[Token]:
    """Turn links and images into plain text, since a click or a load could tell a site who is reading.

    A link becomes its words and its address, and an image its description.
    """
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


def _rendered(tokens: list[Token], demoted_by: int) -> str:
    for token in tokens:
        token.attrs.pop("style", None)
        if token.children:
            token.children = _inert(token.children)
        if token.type in ("heading_open", "heading_close"):
            # The page has its own first heading.
            token.tag = f"h{min(max(int(token.tag[1]) + demoted_by, 2), 6)}"
        if token.nesting == 1 and token.level == 0:
            token.attrs["dir"] = "auto"
    return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def as_html(markdown: str) -> str:
    """The operator's guidelines as HTML that can run no script and fetch nothing."""
    return _rendered(_MARKDOWN.parse(markdown), demoted_by=1)


@lru_cache(1)
def shown_form(markdown: str | None) -> dict[str, str]:
    """A study's own consent form: its version, its first heading as a plain title, and the rest as inert HTML."""
    tokens, title = _MARKDOWN.parse(markdown or ""), ""
    for place, token in enumerate(tokens):
        if token.type == "heading_open":
            words = _inert(tokens[place + 1].children or [])
            title = "".join(" " if each.type == "softbreak" else each.content for each in words)
            del tokens[place : place + 3]
            break
    return {"version": version_of(markdown), "title": title, "html": _rendered(tokens, demoted_by=0)}
