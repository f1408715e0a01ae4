"""What the page may ask about items and answers. Each method gives the content of one reply."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from flead_client.page import spreadsheet
from flead_client.page.journal import Journal, Judgement, JudgementKind
from flead_client.page.labelling import LEFT, Labelling
from flead_client.page.values import Values
from flead_common.errors import UserError
from flead_common.items.annotations import Choice, Picture, Span, Texts, Word
from flead_common.items.image_files import pixels
from flead_common.study.kit import Terms
from flead_common.tables.phrases import counted
from flead_common.texts.assignment import Assignment, Votes
from flead_common.texts.calls import Guesses

_EXCERPT = 240
_SHOWN_BY_BROWSERS = {b"\xff\xd8\xff": "image/jpeg", b"\x89PNG": "image/png", b"GIF8": "image/gif"}
_LONGEST_SIDE = 2048


def _cut(text: str) -> str:
    return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"


def displayed_parts(texts: Texts, *, briefly: bool = False) -> list[dict[str, object]]:
    """An item's texts for display. Each has a name and three pieces of text, of which the middle one is highlighted."""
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


def as_html(markdown: str) -> str:
    """The operator's guidelines as HTML that can run no script and fetch nothing."""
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


Reply = dict[str, Any]
_LISTED_AT_ONCE = 50
_NO_SHARE = Assignment(-1, "", ())


class LabellingService:
    """Answers the page's requests about items. The page counts positions from 1. Not thread-safe."""

    def __init__(self, terms: Terms, answers: Path, share: Callable[[], Assignment | None]) -> None:
        self._terms, self._folder, self._latest_share = terms, answers.parent, share
        self.values = Values(terms)
        self._journal = Journal(answers, self.values.is_known, one_visit=terms.one_visit)
        self.labelling = Labelling(self._journal, self.values)
        self.share, self.changes = _NO_SHARE, 0
        """`changes` increments when the assignment changes."""

    def votes(self) -> Votes:
        return self._journal.votes()

    def catch_up(self) -> None:
        if (share := self._latest_share()) and share is not self.share:
            self.share, self.changes = share, self.changes + 1
            self.labelling.follow(share.items)

    def _described(self, place: int, *, briefly: bool = False) -> Reply:
        item, answer = self.share.items[place], self.labelling.answer_at(place)
        return {
            "id": item.key,
            "position": place + 1,
            "parts": displayed_parts(item.texts, briefly=briefly),
            "image": f"image?item={item.key}" if isinstance(item.texts, Picture) else None,
            "extras": [] if briefly else item.extras,
            "is_open": item.is_open,
            "answer": answer and {"kind": answer.kind, "labels": self.values.labels_in(answer.label)},
        }

    def _showing(self, place: int | None) -> Reply:
        item = None if place is None else self._described(place)
        return {"item": item, "counts": self.labelling.counts, "can_undo": self.labelling.can_undo}

    def _place(self, key: str) -> int:
        if key not in self.labelling.places:
            raise UserError("This item has been given to someone else. Reload the page to go on.")
        return self.labelling.places[key]

    def item(self, key: str, position: int, *, skipped: bool) -> Reply:
        """The item with `key`, or else the one at `position`.

        If neither exists, the first unanswered item or, with `skipped`, the first skipped one.
        """
        if key in self.labelling.places:
            return self._showing(self.labelling.places[key])
        if 1 <= position <= len(self.share.items):
            return self._showing(position - 1)
        return self._showing(self.labelling.first(JudgementKind.SKIPPED if skipped else LEFT))

    def answer(self, key: str, kind: JudgementKind, chosen: Sequence[str]) -> Reply:
        answer = Judgement(kind, self.values.of(chosen) if kind == JudgementKind.LABEL else "")
        return self._showing(self.labelling.answer(self._place(key), answer))

    def undo(self) -> Reply:
        return self._showing(self.labelling.undo())

    def image(self, key: str) -> tuple[bytes, str]:
        if not isinstance(picture := self.share.items[self._place(key)].texts, Picture):
            raise UserError("This item is not an image.")
        return image_of(picture)

    def guidelines(self) -> Reply:
        return {"html": as_html(self.share.guidelines)}

    def _listing(self, places: Sequence[int], start: int) -> Reply:
        items = [self._described(place, briefly=True) for place in places[start : start + _LISTED_AT_ONCE]]
        return {"items": items, "total": len(places)}

    def search(self, words: str, show: str, start: int) -> Reply:
        return self._listing(self.labelling.search(words, show), start)

    def differences(self, guesses: Guesses | None, start: int) -> Reply:
        if guesses is None:
            return {"items": [], "total": 0, "compared": None}
        places, chance = self.labelling.places, self.values.probability
        compared = {
            key: vote for key, vote in self._journal.votes().items() if vote and key in guesses and key in places
        }
        differing = [key for key, vote in compared.items() if guesses[key][0] != vote]
        differing.sort(key=lambda key: chance(compared[key], guesses[key][1]))
        listing = self._listing([places[key] for key in differing], start)
        for item in listing["items"]:
            value, probabilities = guesses[item["id"]]
            item["guess"], item["probability"] = self.values.labels_in(value), chance(value, probabilities)
        return listing | {"compared": len(compared)}

    def sheet(self) -> bytes:
        return spreadsheet.as_sheet(self.share, self._journal.votes(), self._terms, self._folder)

    def bring_in(self, data: bytes, name: str) -> Reply:
        """Import the answers in an uploaded spreadsheet. An empty cell changes nothing."""
        read, given = spreadsheet.from_sheet(data, name, self._terms, self._folder), self._journal.answers
        own = {key: answer for key, answer in read.items() if key in self.labelling.places}
        if not own:
            raise UserError(f"{name} has no label for any of your items. Start from “Save as a spreadsheet”.")
        news = {key: answer for key, answer in own.items() if given.get(key) != answer}
        changed = sum(key in given and given[key].kind != JudgementKind.SKIPPED for key in news)
        self.labelling.bring_in(news)
        text = (
            f"Read {counted(len(own), 'label')} from {name}: {len(news) - changed:,} new, {changed:,} changed and "
            f"{len(own) - len(news):,} as before."
        )
        if strange := len(read) - len(own):
            text += f" Left out {counted(strange, 'row')} whose text was edited, or is not among your items."
        return {"text": text}
