"""The messages of a secure sum: an annotator's upload, the lists that a key holder gets, and the holder's answer."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import NamedTuple, TypeVar

from flwr.app import ArrayRecord, Message, RecordDict

from flead_common.protocol.envelope import SourcedArray, source_of
from flead_common.protocol.messages import OPENED, RAW, UPLOAD, Instruction
from flead_common.protocol.words import Malformed
from flead_common.scoring.noised import score_noise
from flead_common.scoring.sums import Sums
from flead_common.secure.masking import RESOLUTION, Slot
from flead_common.secure.summands import update_length
from flead_common.study import records
from flead_common.study.kit import Terms
from flead_common.study.settings import Settings
from flead_common.weights import Source

T = TypeVar("T")
_LISTS = "lists"
_INDEX = "index"
_LARGEST_INDEX = 2**24


class Purpose(StrEnum):
    """The parts of an upload. Each has a slot and a sum of its own, so that one can stay shut."""

    UPDATE = "update"
    SCORES = "scores"
    BALLOT = "ballot"


def slots_of(asked: Instruction, study: Settings | Terms) -> dict[Purpose, Slot]:
    """What an answer to `asked` may hold. The client and the server each work it out."""
    assert asked.secure
    noise = tuple((count, round(sigma / RESOLUTION)) for count, sigma in score_noise(study))
    slots = {Purpose.SCORES: Slot(f"scores-{asked.checkpoint}", Sums.vector_length(study.counted_classes), noise)}
    if not asked.is_final:
        slots[Purpose.UPDATE] = Slot(f"update-{asked.group}", update_length(asked.origin))
    if asked.secure.ballot:
        slots[Purpose.BALLOT] = Slot(f"ballot-{asked.secure.ballot}", asked.secure.ballot_length)
    return slots


class Masked(NamedTuple):
    """One part of an upload."""

    sealed: list[bytes]
    """A seed for each holder, in the instruction's order."""
    words: Source


@dataclass(frozen=True)
class ListEntry:
    upload: str
    """Its `upload_id`."""
    sealed: str
    """This holder's seed, in hexadecimal."""


@dataclass(frozen=True)
class SumList:
    """The uploads of one sum, by sender, as one holder gets them."""

    slot: Slot
    entries: Mapping[str, ListEntry]


class Opening(NamedTuple):
    """A holder's answer for one sum."""

    uploads: Mapping[str, str]
    """The `upload_id` of each sender that it is for. That may be another list than the one that was asked for."""
    total: Source
    """The total of their masks, less the noise."""


def _content(name: str, index: object, vectors: Mapping[Purpose, Source]) -> RecordDict:
    """The index is JSON, and travels as an array, since a crowd's list would not fit an envelope's header."""
    record = ArrayRecord()
    for key, data in [(_INDEX, json.dumps(index).encode()), *vectors.items()]:
        record[str(key)] = SourcedArray("uint8", (len(data),), RAW, data)
    return RecordDict({name: record})


def _parse(message: Message, name: str, kind: type[T]) -> tuple[T, dict[str, Source]]:
    try:
        sources = {key: source_of(array) for key, array in message.content.array_records[name].items()}
        return records.load(kind, json.loads(bytes(sources.pop(_INDEX)[:_LARGEST_INDEX]))), sources
    except (KeyError, TypeError, ValueError, RecursionError):
        raise Malformed(f"its record '{name}' is not this version's") from None


def upload_content(parts: Mapping[Purpose, Masked]) -> RecordDict:
    index = {purpose: [each.hex() for each in part.sealed] for purpose, part in parts.items()}
    return _content(UPLOAD, index, {purpose: part.words for purpose, part in parts.items()})


def read_upload(reply: Message) -> dict[Purpose, Masked]:
    index, words = _parse(reply, UPLOAD, dict[Purpose, list[bytes]])
    return {purpose: Masked(sealed, words.get(purpose, b"")) for purpose, sealed in index.items()}


def lists_content(lists: Mapping[Purpose, SumList]) -> RecordDict:
    return _content(_LISTS, {purpose: asdict(each) for purpose, each in lists.items()}, {})


def read_lists(message: Message) -> dict[Purpose, SumList]:
    return _parse(message, _LISTS, dict[Purpose, SumList])[0]


def openings_content(openings: Mapping[Purpose, Opening]) -> RecordDict:
    index = {purpose: each.uploads for purpose, each in openings.items()}
    return _content(OPENED, index, {purpose: each.total for purpose, each in openings.items()})


def read_openings(reply: Message) -> dict[Purpose, Opening]:
    index, totals = _parse(reply, OPENED, dict[Purpose, dict[str, str]])
    return {purpose: Opening(uploads, totals.get(purpose, b"")) for purpose, uploads in index.items()}
