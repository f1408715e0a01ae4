"""An annotator's part in one visit: the sum of their answers, and the record that lets each answer leave once."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from flead_common.errors import OutsideTerms, UserError
from flead_common.files import write_file
from flead_common.items.annotations import Texts, item_key
from flead_common.one_visit.sums import QUERY_SIZE, Reals, SumLayout
from flead_common.protocol.messages import KEY_SIZE, ItemSum, Visit
from flead_common.study import records

Answers = Mapping[Texts, str | None]
"""The label of each item that an annotator has answered. None is "unsure"."""


@dataclass(frozen=True)
class _Upload:
    keys: list[str]
    """Of the answers that have ever been in it. No other upload may have them."""
    words: str = ""
    answers: int = 0
    covered: int = 0
    is_frozen: bool = False
    """The server has asked for a later one, so this one was opened. Only a restored server asks for it again."""


@dataclass
class SentAnswers:
    """`answers.json`, by the upload's number. Key holders open each number once, so each answer is in one sum."""

    path: Path | None = None
    _uploads: dict[int, _Upload] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.path and self.path.exists():
            try:
                self._uploads = records.load(dict[int, _Upload], json.loads(self.path.read_bytes()))
            except (ValueError, TypeError):
                raise UserError(
                    f"{self.path} is damaged. It keeps an answer from being sent twice. Delete it."
                ) from None

    def summed(
        self, visit: Visit, layout: SumLayout, answers: Answers, vectors_of: Callable[[Sequence[Texts]], Reals]
    ) -> ItemSum | None:
        """The sum of the answers that no other upload has had. None if there is none.

        `vectors_of` projects an annotator's own items.
        """
        self._store(
            {number: replace(each, is_frozen=True) for number, each in self._uploads.items() if number < visit.upload}
        )
        own = self._uploads.get(visit.upload, _Upload([]))
        if own.is_frozen and own.words:
            return ItemSum(bytes.fromhex(own.words), own.answers, own.covered, visit.labelled)
        keys = _keys(visit)
        spent = {key for number, each in self._uploads.items() if number != visit.upload for key in each.keys}
        new = {key: texts for texts in answers if (key := item_key(texts)[:KEY_SIZE].hex()) not in spent}
        if sum(number < visit.upload for number in self._uploads) < visit.upload:
            # This record was lost, so any item that an earlier upload covered may have had its answer in it.
            new = {key: new[key] for key in keys[visit.sent_before :] if key in new}
        elif visit.keys is not None:
            new = {key: new[key] for key in keys if key in new}
        if not new:
            return None
        if visit.keys is None:
            items = [new[key] for key in sorted(new)]
            words = layout.of_vectors(vectors_of(items), [answers[each] for each in items])
        else:
            queries = np.frombuffer(visit.queries, "<i2").reshape(-1, QUERY_SIZE).astype(np.int64)
            words = layout.of_queries(queries, [answers[new[key]] if key in new else None for key in keys])
        data = words.astype("<i8").tobytes()
        self._store({visit.upload: _Upload(sorted({*own.keys, *new}), data.hex(), len(new), len(keys))})
        return ItemSum(data, len(new), len(keys), visit.labelled)

    def _store(self, changed: Mapping[int, _Upload]) -> None:
        if (uploads := {**self._uploads, **changed}) != self._uploads:
            if self.path:
                content = {number: asdict(each) for number, each in uploads.items()}
                write_file(self.path, json.dumps(content).encode(), private=True)
            self._uploads = uploads


def _keys(visit: Visit) -> list[str]:
    """An item that was listed twice would move the sum twice as far as the noise allows for."""
    data = visit.keys or b""
    keys = [data[start : start + KEY_SIZE].hex() for start in range(0, len(data), KEY_SIZE)]
    if len(set(keys)) < len(keys) or len(visit.queries) != 2 * QUERY_SIZE * len(keys):
        raise OutsideTerms("it lists an item twice, or its query vectors are malformed.")
    return keys
