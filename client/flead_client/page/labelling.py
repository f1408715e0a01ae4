"""One annotator's way through their share: what comes next, how far they are, search and undo."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from flead_client.page.journal import Changes, Journal, Judgement, JudgementKind
from flead_client.page.values import Values
from flead_common.items.annotations import Picture, shown
from flead_common.texts.assignment import AssignedItem

LEFT = "left"
"""The kind of an item that has no answer yet."""


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


class Labelling:
    """Navigation, counts and undo over an annotator's items. A "place" is an index into `items`. Not thread-safe."""

    def __init__(self, journal: Journal, values: Values) -> None:
        self._journal, self._values = journal, values
        self._undo: list[tuple[str, Judgement | None]] = []
        self.follow(())

    def follow(self, items: Sequence[AssignedItem]) -> None:
        """Switch to the annotator's current list of items."""
        self.items = items
        self.places = {item.key: place for place, item in enumerate(items)}
        self._open = [place for place, item in enumerate(items) if item.is_open]
        self._kinds = [self._kind(item.key) for item in items]
        self._counts = Counter(self._kinds)
        self._searchable: list[str] = []
        self._undo = [step for step in self._undo if step[0] in self.places]

    def _kind(self, key: str) -> str:
        answer = self._journal.answers.get(key)
        return answer.kind if answer else LEFT

    def answer_at(self, place: int) -> Judgement | None:
        return self._journal.answers.get(self.items[place].key)

    @property
    def counts(self) -> dict[str, int]:
        return {"total": len(self.items), **{kind: self._counts[kind] for kind in (*JudgementKind, LEFT)}}

    @property
    def is_finished(self) -> bool:
        return self._journal.has_said_finished and not self._counts[LEFT]

    @property
    def open_left(self) -> int:
        """How many items of the open sample have no vote."""
        return sum(self._kinds[place] in (LEFT, JudgementKind.SKIPPED) for place in self._open)

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    def first(self, kind: str, start: int = 0) -> int | None:
        """The first place of this kind from `start` on."""
        try:
            return self._kinds.index(kind, start)
        except ValueError:
            return None

    def answer(self, place: int, answer: Judgement) -> int | None:
        """Record an answer, and return the place to show next. Someone who revisits skipped items stays among them."""
        key, was_skipped = self.items[place].key, self._kinds[place] == JudgementKind.SKIPPED
        former = self.answer_at(place)
        self._record({key: answer})
        self._undo.append((key, former))
        candidates = [
            self.first(LEFT, place),
            self.first(LEFT),
            self.first(JudgementKind.SKIPPED, place + 1) if was_skipped else None,
        ]
        return next((each for each in candidates if each is not None), None)

    def undo(self) -> int | None:
        """Returns the place whose answer was taken back."""
        if not self._undo:
            return self.first(LEFT)
        key, former = self._undo[-1]
        self._record({key: former})
        self._undo.pop()
        return self.places[key]

    def bring_in(self, answers: Changes) -> None:
        self._record(answers)
        self._undo.clear()

    def finish(self) -> None:
        """Record "finished". Unseen items count as skipped, so that only new items can call the annotator back."""
        unseen = [item.key for item, kind in zip(self.items, self._kinds, strict=True) if kind == LEFT]
        self._record(dict.fromkeys(unseen, Judgement(JudgementKind.SKIPPED)), finishing=True)
        self._undo.clear()

    def _record(self, changes: Changes, *, finishing: bool = False) -> None:
        self._journal.record(changes, finishing=finishing)
        for key in changes:
            place = self.places[key]
            self._counts[self._kinds[place]] -= 1
            self._kinds[place] = self._kind(key)
            self._counts[self._kinds[place]] += 1

    def search(self, words: str, show: str) -> Sequence[int]:
        """The places whose text has all the words.

        `show` is all, open, a kind, or `label:` and a label. With no label after it, it is "None of these".
        """
        places: Sequence[int] = range(len(self.items))
        if show == "open":
            places = self._open
        elif show.startswith("label:"):
            wanted, votes = show.removeprefix("label:"), self._journal.votes()
            values = set(filter(None, votes.values()))
            fitting = {value for value in values if wanted in (self._values.labels_in(value) or [""])}
            places = [place for place in places if votes.get(self.items[place].key) in fitting]
        elif show != "all":
            places = [place for place in places if self._kinds[place] == show]
        for word in _folded(words).split():
            self._searchable = self._searchable or [
                "" if isinstance(item.texts, Picture) else _folded(" ".join(shown(item.texts))) for item in self.items
            ]
            places = [place for place in places if word in self._searchable[place]]
        return places
