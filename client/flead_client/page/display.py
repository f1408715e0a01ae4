"""An item as the page shows it."""

import io
from pathlib import Path

from flead_common.items.annotations import Choice, Picture, Span, Texts, Word
from flead_common.items.image_files import pixels

_EXCERPT = 240
_SHOWN_BY_BROWSERS = {b"\xff\xd8\xff": "image/jpeg", b"\x89PNG": "image/png", b"GIF8": "image/gif"}
_LONGEST_SIDE = 2048


def _cut(text: str) -> str:
    return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"


def parts(texts: Texts, *, briefly: bool = False) -> list[dict[str, object]]:
    """Each has a name, and its text in three pieces, of which the middle one is marked."""
    if isinstance(texts, Word):
        texts = texts.as_span
    if isinstance(texts, Picture):
        return []
    if isinstance(texts, Span):
        before, words, after = texts
        if briefly:
            before, after = _cut(before[::-1])[::-1], _cut(after)
        return [{"name": "", "text": [before, words, after]}]
    present = [text for text in texts if text]
    names = ("First", "Second") if isinstance(texts, Choice) else ("Text", "Second text")
    return [
        {"name": name if len(present) > 1 else "", "text": [_cut(text) if briefly else text, "", ""]}
        for name, text in zip(names, present, strict=False)
    ]


def image(picture: Picture) -> tuple[bytes, str]:
    """Its bytes and their media type, which is never one that can hold a script, as SVG can."""
    data = Path(picture.path).read_bytes()
    for start, media_type in _SHOWN_BY_BROWSERS.items():
        if data.startswith(start):
            return data, media_type
    converted, file = pixels(picture), io.BytesIO()
    converted.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    converted.save(file, "JPEG", quality=95)
    return file.getvalue(), "image/jpeg"
