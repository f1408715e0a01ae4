"""The messages of `secure_sum: anytime`: a sum's list, a masked upload, the request for its seeds, and a roll call."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, ClassVar, Self

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, RecordDict

from flead_common.protocol.envelope import SourcedArray, source_of
from flead_common.protocol.messages import STEP, UPLOAD, message_to, reply_with
from flead_common.protocol.words import Malformed
from flead_common.secure.pairwise import Words
from flead_common.study import records
from flead_common.weights import Source


class Segment(StrEnum):
    """The parts of a masked vector, in order. Each has its own seed, so that one can stay shut."""

    UPDATE = "update"
    SCORES = "scores"
    VOTES = "votes"


class _Record:
    """A dataclass that travels as one of a message's records."""

    NAME: ClassVar[str]

    def record(self) -> ConfigRecord:
        return ConfigRecord({entry.name: getattr(self, entry.name) for entry in fields(self)})  # type: ignore[arg-type]

    @classmethod
    def read(cls, message: Message) -> Self | None:
        """None if the message has no such record."""
        record: Mapping[str, Any] | None = None if message.has_error() else message.content.config_records.get(cls.NAME)
        try:
            return None if record is None else records.load(cls, dict(record))
        except (TypeError, ValueError):
            raise Malformed(f"its record '{cls.NAME}' is not this version's") from None

    def message(self, node: int, group: str) -> Message:
        return message_to(node, group, MessageType.TRAIN, RecordDict({self.NAME: self.record()}))


@dataclass(frozen=True)
class Listing(_Record):
    """Comes with the instruction. The sum's id is the instruction's `attempt`."""

    NAME = "listing"
    nodes: list[int]
    keys: list[bytes]
    abandoned: list[str]
    """The ids of earlier sums that can never be opened. What a client added to one, it may add again."""
    wants_scores: bool
    ballot: str = ""
    """Names the open sample, if its votes are wanted."""
    ballot_length: int = 0


@dataclass(frozen=True)
class Upload(_Record):
    """All that is in clear beside a masked vector."""

    NAME = UPLOAD
    commitments: list[bytes]
    """To the seed of each segment."""
    filled: list[str]
    """The segments that hold something. The others are zeros under their masks."""

    def reply_to(self, message: Message, words: Words) -> Message:
        masked = ArrayRecord()
        masked["words"] = SourcedArray("uint64", words.shape, "flead.raw", words.data.cast("B"))
        return reply_with(RecordDict({self.NAME: self.record(), "masked": masked}), message)


def masked_words(reply: Message) -> Source:
    return source_of(reply.content.array_records["masked"]["words"])


@dataclass(frozen=True)
class SeedRequest(_Record):
    """The receipt for an upload that is stored, in a sum that is still open."""

    NAME = "seed_request"
    sum: str
    commitments: list[bytes]
    segments: list[str]


@dataclass(frozen=True)
class Seeds(_Record):
    NAME = STEP
    seeds: list[bytes]
    """One for each segment. It is empty unless it was asked for."""

    def reply_to(self, message: Message) -> Message:
        return reply_with(RecordDict({self.NAME: self.record()}), message)


@dataclass(frozen=True)
class RollCall(_Record):
    """Asks one who is not on the list whether they could send an update."""

    NAME = "roll_call"
    min_labels: int
