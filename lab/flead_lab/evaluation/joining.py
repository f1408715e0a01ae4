"""Which prediction belongs to which annotated item."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from flead_common.errors import UserError
from flead_common.items.annotations import Choice, Texts, item_key
from flead_common.tables import Item, Pooled
from flead_common.tables.phrases import counted, quoted
from flead_lab.evaluation.predictions import Prediction, Predictions

Join = Literal["id", "text"]
_BATCH_NOISE = 0.05


@dataclass(frozen=True)
class Joined:
    on: Join
    rows: dict[int, Prediction]
    """By the item's place."""
    unmatched: int
    """Predictions that are for none of the items."""
    warnings: list[str]


def _text_key(texts: Texts) -> bytes:
    """In a table of pairs, a single text has a blank second cell."""
    return item_key(texts[:1] if len(texts) == 2 and not texts[1] else texts)


def _grouped(
    things: Sequence[Item | Prediction], key: Callable[[Item | Prediction], Hashable]
) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for at, thing in enumerate(things):
        groups[key(thing)].append(at)
    return groups


def _differ(one: Prediction, other: Prediction) -> bool:
    if not one.values:
        return one.labels != other.labels
    return any(abs(ours - theirs) > _BATCH_NOISE for ours, theirs in zip(one.values, other.values, strict=True))


def _reused_ids(items: Sequence[Item], rows: Sequence[Prediction]) -> set[Hashable]:
    """Those that stand for several items, such as a conversation's for its turns. The text tells these apart."""
    reused = {name for name, places in _grouped(items, lambda item: item.id).items() if name and len(places) > 1}
    if unclear := next((row.id for row in rows if row.id in reused and not row.texts), None):
        raise UserError(
            f"The id {quoted(unclear)} stands for several annotated items. Add the texts to the predictions, or name "
            "a column of unique ids with --id-column."
        )
    return reused


def join(predictions: Predictions, pooled: Pooled, on: Join | None = None) -> Joined:
    """On id if both files have one, and otherwise on text. A row whose id is blank is joined on its text."""
    items, rows = pooled.items, predictions.rows
    both_have_ids = any(item.id for item in items) and any(row.id for row in rows)
    on = on or ("id" if both_have_ids else "text")
    if not (both_have_ids if on == "id" else rows[0].texts):
        raise UserError(
            f"The two files cannot be joined on {on}, which one of them lacks. Give both the items' texts, or both "
            "their ids. --id-column names the annotations' column."
        )
    reused = _reused_ids(items, rows) if on == "id" else set()

    def key(thing: Item | Prediction) -> Hashable:
        identity = thing.id if on == "id" else None
        return identity if identity and identity not in reused else (identity, _text_key(thing.texts))

    offered, found, clashes = _grouped(rows, key), dict[int, Prediction](), 0
    for name, places in _grouped(items, key).items():
        given = [rows[at] for at in offered.pop(name, [])]
        if len(given) == len(places):
            found.update(zip(places, given, strict=True))
        elif given:
            found.update(dict.fromkeys(places, given[0]))
            clashes += any(_differ(given[0], other) for other in given)
    warnings = [f"There are differing predictions for {counted(clashes, 'item')}. The first counts."] * bool(clashes)
    if others := sum(
        len(row.texts) == len(items[at].texts) and _text_key(row.texts) != _text_key(items[at].texts)
        for at, row in found.items()
    ):
        warnings.append(
            f"For {counted(others, 'id')} of {len(found):,}, the two files have different texts. An id means something "
            "only within its file: check that these are the right files, or pass --join text."
        )
    return Joined(on, dict(sorted(found.items())), sum(map(len, offered.values())), warnings)


def join_scores(predictions: Predictions, pooled: Pooled) -> Joined:
    """From a score for each text, Bradley and Terry's chance that the first of a pair is preferred."""
    scores = {_text_key(row.texts): row.values[0] for row in reversed(predictions.rows)}
    found, used = {}, set[bytes]()
    for at, item in enumerate(pooled.items):
        keys = [item_key((text,)) for text in item.texts]
        used.update(keys)
        if isinstance(item.texts, Choice) and all(key in scores for key in keys):
            lean = math.tanh((scores[keys[0]] - scores[keys[1]]) / 2)
            found[at] = Prediction(item.id, item.texts, None, ((1 + lean) / 2, (1 - lean) / 2))
    return Joined("text", found, len(scores.keys() - used), [])
