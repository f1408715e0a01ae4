"""The client's side of a one-visit study: the sum of its answers, and the record that releases each answer once.

Each answer belongs for good to one numbered part. An upload holds all parts from the one that the server asks for, and
its seeds say which those are. Key holders open no part twice, so whatever the server asks, an answer is in one sum.
"""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from flead_client.record_file import RESTORE_OR_DELETE, RecordFile
from flead_common.errors import OutsideTerms
from flead_common.items.annotations import Texts, item_key
from flead_common.one_visit.sums import QUERY_SIZE, Reals, SumLayout, as_queries
from flead_common.protocol.messages import KEY_SIZE, OneVisitUpload, Visit

Answers = Mapping[Texts, str | None]
"""The label of each item that an annotator has answered. None is "unsure"."""
_IF_DAMAGED = f"It keeps an answer from being sent twice. {RESTORE_OR_DELETE}"
_RECORD_LOST = (
    "This computer's record of your earlier uploads is lost. Answers that may have been in them are not sent again, "
    "even if they are new: {count}. To send those that are new, restore {path} from a backup."
)


@dataclass(frozen=True)
class _Upload:
    first: int
    parts: int
    words: str
    answers: int
    covered: int
    basis: str
    is_opened: bool = False
    """Whether the server has asked for the part after this upload's last. If so, a resend must be the same bytes."""


@dataclass(frozen=True)
class _Record:
    parts: Mapping[int, list[str]] = field(default_factory=dict)
    """The keys of each part's items."""
    uploads: list[_Upload] = field(default_factory=list)

    def opened_before(self, part: int) -> "_Record":
        """The record, with the upload that ends just before `part` noted as opened.

        Longer uploads from the same first part came too late for that sum, so they are dropped and their further parts
        are still free.
        """
        opened = next((each for each in reversed(self.uploads) if each.first + each.parts == part), None)
        if opened is None or opened.is_opened:
            return self
        others = [each for each in self.uploads if each.first != opened.first]
        return replace(self, uploads=[*others, replace(opened, is_opened=True)])


class SentAnswers:
    """The record of which answers each upload held. It is written before an upload leaves.

    Args:
        path: Its file, `answers.json`. A simulation has none, and keeps the record in memory.
        warn: Tells the annotator of answers that are held back because the record was lost.
    """

    def __init__(self, path: Path | None = None, warn: Callable[[str], None] = warnings.warn) -> None:
        self._path, self._warn = path, warn
        self._file = RecordFile(path, _Record, if_damaged=_IF_DAMAGED) if path else None
        self._record = self._file.read() if self._file else _Record()

    def summed(
        self, visit: Visit, layout: SumLayout, answers: Answers, vectors_of: Callable[[Sequence[Texts]], Reals]
    ) -> OneVisitUpload | None:
        """The sum of the answers that no earlier upload has had. None if there is none.

        `vectors_of` projects an annotator's own items.
        """
        keys = _keys(visit)
        self._store(self._record.opened_before(visit.upload))
        own = next((each for each in self._record.uploads if each.first == visit.upload and each.is_opened), None)
        if own is None and (unsent := self._unsent(visit, keys, answers)):
            own = self._new_upload(
                visit, keys, layout, {key: (each, answers[each]) for key, each in unsent.items()}, vectors_of
            )
        if own is None:
            return None
        words = bytes.fromhex(own.words)
        return OneVisitUpload(words, own.answers, own.covered, visit.labelled, len(keys), own.parts, own.basis)

    def _unsent(self, visit: Visit, keys: Sequence[str], answers: Answers) -> dict[str, Texts]:
        earlier = [part for number, part in self._record.parts.items() if number < visit.upload]
        spent = {key for part in earlier for key in part}
        unsent = {key: texts for texts in answers if (key := item_key(texts)[:KEY_SIZE].hex()) not in spent}
        if visit.keys is not None:
            unsent = {key: unsent[key] for key in keys if key in unsent}
        if len(earlier) == visit.upload:
            return unsent
        # Any item that an earlier upload covered may have had its answer in it.
        safe = {key: unsent[key] for key in keys[visit.sent_before :] if key in unsent}
        if len(safe) < len(unsent):
            self._warn(_RECORD_LOST.format(count=len(unsent) - len(safe), path=self._path))
        return safe

    def _new_upload(
        self,
        visit: Visit,
        keys: Sequence[str],
        layout: SumLayout,
        given: Mapping[str, tuple[Texts, str | None]],
        vectors_of: Callable[[Sequence[Texts]], Reals],
    ) -> _Upload:
        rows = sorted(given) if visit.keys is None else keys
        values = [given[key][1] if key in given else None for key in rows]
        if visit.keys is None:
            vectors = vectors_of([given[key][0] for key in rows])
            queries, words = as_queries(vectors), layout.of_vectors(vectors, values)
        else:
            queries = np.frombuffer(visit.queries, "<i2").reshape(-1, QUERY_SIZE).astype(np.int64)
            words = layout.of_queries(queries, values)
        basis = hashlib.sha256(json.dumps([rows, values]).encode() + queries.tobytes()).hexdigest()

        parts, first = dict(self._record.parts), visit.upload
        if new := given.keys() - {key for part in parts.values() for key in part}:
            parts[max(first, max(parts, default=-1) + 1)] = sorted(new)
        count = max(parts) + 1 - first
        own = _Upload(first, count, words.astype("<i8").tobytes().hex(), len(given), len(keys), basis)
        others = [each for each in self._record.uploads if (each.first, each.parts) != (first, count)]
        self._store(_Record(parts, [*others, own]))
        return own

    def _store(self, record: _Record) -> None:
        if self._file and record != self._record:
            self._file.write(record)
        self._record = record


def _keys(visit: Visit) -> list[str]:
    """The instruction's item keys.

    Refuses a repeated item, which would move the sum twice as far as the noise covers.
    """
    data = visit.keys or b""
    keys = [data[start : start + KEY_SIZE].hex() for start in range(0, len(data), KEY_SIZE)]
    if len(set(keys)) < len(keys) or len(visit.queries) != 2 * QUERY_SIZE * len(keys):
        raise OutsideTerms("it lists an item twice, or its query vectors are malformed.")
    return keys
