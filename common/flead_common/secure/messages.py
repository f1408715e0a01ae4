"""The messages of a secure sum: an annotator's upload, the lists that a key holder gets, and the holder's answer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, TypeVar

from flwr.app import Message, RecordDict

from flead_common.one_visit.accounting import CHECK_FACTOR
from flead_common.one_visit.sums import SumLayout
from flead_common.protocol.codes import Malformed, Purpose
from flead_common.protocol.envelope import source_of
from flead_common.protocol.messages import OPENED, UPLOAD, Instruction, bytes_record
from flead_common.scoring.noised import score_noise
from flead_common.scoring.sums import Sums
from flead_common.secure.masking import RESOLUTION, Slot, update_length
from flead_common.seeds import digest
from flead_common.study import records
from flead_common.study.kit import Terms
from flead_common.study.settings import Settings
from flead_common.weights import Source

T = TypeVar("T")
_LISTS, _REMOVAL, _CHECK = "lists", "removal", "check"
_INDEX = "index"
_LARGEST_INDEX = 2**24


def answers_slot(keys: Sequence[str], layout: SumLayout, study: Settings | Terms) -> Slot:
    """The slot for one-visit answers. It stays the same from sum to sum for as long as the holders' `keys` do."""
    noise = ((layout.length, layout.sigma(study.epsilon, study.delta)),)
    return Slot(f"answers-{digest(sorted(keys))[:16]}", layout.length, noise)


def ballot_slot(ballot: str, length: int) -> Slot:
    """The slot for the `length` votes on the open sample with the id `ballot`."""
    return Slot(f"ballot-{ballot}", length)


def check_sigma(slot: Slot) -> int:
    """The noise that each holder adds in a range check. For votes, whose sum has none, it is that of 2²⁶ voters."""
    return CHECK_FACTOR * slot.noise[0][1] if slot.noise else 2**54


def slots_of(asked: Instruction, study: Settings | Terms) -> dict[Purpose, Slot]:
    """The slot of each part that an answer to `asked` may hold. Client and server derive them independently."""
    assert asked.secure
    slots = {}
    if asked.secure.ballot:
        slots[Purpose.BALLOT] = ballot_slot(asked.secure.ballot, asked.secure.ballot_length)
    if asked.visit:
        return slots | {Purpose.UPDATE: answers_slot(asked.secure.keys, asked.layout(study), study)}
    runs = tuple((count, round(sigma / RESOLUTION)) for count, sigma in score_noise(study))
    slots[Purpose.SCORES] = Slot(f"scores-{asked.checkpoint}", Sums.vector_length(study.counted_classes), runs)
    if not asked.is_final:
        slots[Purpose.UPDATE] = Slot(f"update-{asked.group}", update_length(asked.weights))
    return slots


class Masked(NamedTuple):
    """One part of an upload."""

    sealed: list[bytes]
    """The mask seeds, one encrypted to each holder, in the instruction's order of holders."""
    words: Source


@dataclass(frozen=True)
class ListEntry:
    """One sender's upload, as a list names it to one key holder."""

    upload: str
    """The `upload_id` of the sender's upload."""
    sealed: str
    """The sender's mask seed, encrypted to this holder, in hexadecimal."""
    number: int = 0
    count: int = 1
    is_link: bool = False
    """A browser seals each part by itself, so `sealed` then has a seed for each, one after another."""

    @property
    def parts(self) -> range:
        """The numbers of the parts of the sender's answers that a one-visit upload holds."""
        return range(self.number, self.number + self.count)


@dataclass(frozen=True)
class SumList:
    """The uploads of one sum, by sender, as one holder gets them."""

    slot: Slot
    entries: Mapping[str, ListEntry]

    def overlaps(self, other: "SumList") -> bool:
        """Whether some sender has the same part in both lists. No two lists that a holder opens for a slot may."""
        shared = self.entries.keys() & other.entries.keys()
        pairs = ((self.entries[name].parts, other.entries[name].parts) for name in shared)
        return any(own.start < theirs.stop and theirs.start < own.stop for own, theirs in pairs)


@dataclass(frozen=True)
class RemovalRequest:
    """Asks a holder to open one upload of a sum alone, so that the server can take a leaver out of that sum."""

    slot: str
    name: str
    number: int
    leanings: list[list[int]]
    """Directions of extra noise. The holder adds a standard normal multiple of each row to the privacy noise."""


@dataclass(frozen=True)
class CheckRequest:
    """Asks a holder for the mask of each of these uploads from links, under noise that hides all but its size."""

    slot: Slot
    uploads: list[tuple[str, int, str]]
    """Each one's sender, the number of its part, and its seed as sealed to this holder."""


class Opening(NamedTuple):
    """A holder's answer for one sum."""

    uploads: Mapping[str, str]
    """The `upload_id` of each sender in the opened sum. This may differ from the list that the server asked for."""
    total: Source
    """The total of those uploads' masks, less the noise."""


def _content(name: str, index: object, vectors: Mapping[str, Source]) -> RecordDict:
    """Pack vectors with a JSON index. The index goes as an array, since a long list would not fit the header."""
    return RecordDict({name: bytes_record({_INDEX: json.dumps(index).encode(), **vectors})})


def _parse(message: Message, name: str, kind: type[T]) -> tuple[T, dict[str, Source]]:
    try:
        sources = {key: source_of(array) for key, array in message.content.array_records[name].items()}
        return records.load(kind, json.loads(bytes(sources.pop(_INDEX)[:_LARGEST_INDEX]))), sources
    except (KeyError, TypeError, ValueError, RecursionError):
        raise Malformed(f"its record '{name}' is not this version's") from None


def upload_content(parts: Mapping[Purpose, Masked]) -> RecordDict:
    index = {purpose: [each.hex() for each in part.sealed] for purpose, part in parts.items()}
    return _content(UPLOAD, index, {str(purpose): part.words for purpose, part in parts.items()})


def read_upload(reply: Message) -> dict[Purpose, Masked]:
    index, words = _parse(reply, UPLOAD, dict[Purpose, list[bytes]])
    return {purpose: Masked(sealed, words.get(purpose, b"")) for purpose, sealed in index.items()}


def lists_content(lists: Mapping[str, SumList]) -> RecordDict:
    return _content(_LISTS, {purpose: asdict(each) for purpose, each in lists.items()}, {})


def read_lists(message: Message) -> dict[str, SumList]:
    return _parse(message, _LISTS, dict[str, SumList])[0]


def side_request_content(request: RemovalRequest | CheckRequest) -> RecordDict:
    return _content(_REMOVAL if isinstance(request, RemovalRequest) else _CHECK, asdict(request), {})


def read_removal(message: Message) -> RemovalRequest | None:
    return _parse(message, _REMOVAL, RemovalRequest)[0] if _REMOVAL in message.content else None


def read_check(message: Message) -> CheckRequest | None:
    return _parse(message, _CHECK, CheckRequest)[0] if _CHECK in message.content else None


def openings_content(openings: Mapping[str, Opening]) -> RecordDict:
    index = {purpose: each.uploads for purpose, each in openings.items()}
    return _content(OPENED, index, {str(purpose): each.total for purpose, each in openings.items()})


def read_openings(reply: Message) -> dict[str, Opening]:
    index, totals = _parse(reply, OPENED, dict[str, dict[str, str]])
    return {purpose: Opening(uploads, totals.get(purpose, b"")) for purpose, uploads in index.items()}
