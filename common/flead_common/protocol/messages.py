"""What a round's two messages hold: the server's instruction and the annotator's answer."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, TypeVar

from flwr.app import ArrayRecord, ConfigRecord, Error, Message, MessageType, Metadata, MetricRecord, RecordDict
from flwr.app.message.message import make_message
from pydantic import Field, StrictInt, ValidationError

from flead_common.errors import OutsideTerms, UserError
from flead_common.one_visit.sums import SumLayout
from flead_common.protocol.codes import Outcome, attempt_group, group_id, message_id, sum_group
from flead_common.protocol.envelope import SourcedArray, source_of
from flead_common.scoring.sums import Sums
from flead_common.study import records
from flead_common.study.kit import Terms
from flead_common.study.schema import build, choice, flag, number, optional, text, texts, whole
from flead_common.study.settings import Settings
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Source, Weights, byte_size

T = TypeVar("T")
RAW = "flead.raw"
"""The arrays' serialisation type: bare little-endian values, so that reading them parses nothing."""
UPLOAD, OPENED = "upload", "opened"
"""The names of the records that identify a reply as a masked upload, or as a key holder's opening."""
ITEM_SUM = "item_sum"
"""The record with the counts of a one-visit upload, which travel in clear."""
KEY_SIZE = 16
"""How many bytes of an item's hash identify it in a one-visit instruction."""
_Count = Annotated[StrictInt, Field(ge=0, lt=2**31)]
_ERROR_CODE = 1000
_NEVER_EXPIRES = 1e10


class Unusable(Exception):
    """A well-formed message that cannot be used, and the fixed code that says why."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.meaning)
        self.outcome = outcome


def allowed(kind: type[T], record: ConfigRecord) -> T:
    """Validate a config record from the server against the schema `kind`. Raises `OutsideTerms` if it fails."""
    try:
        return build(kind, dict(record))
    except UserError as error:
        raise OutsideTerms(str(error)) from None


def message_to(node: int, group: str, kind: str, content: RecordDict) -> Message:
    """The server's message to the client `node`, in the exchange `group`. `kind` is Flower's message type."""
    return make_message(Metadata(0, message_id(group, node), 1, node, "", group, 0.0, _NEVER_EXPIRES, kind), content)


def reply_with(content: RecordDict | Error, message: Message) -> Message:
    """A reply to `message`, made without the Flower runtime that `Message(reply_to=...)` needs."""
    asked = message.metadata
    metadata = Metadata(
        asked.run_id,
        "",
        asked.dst_node_id,
        asked.src_node_id,
        asked.message_id,
        asked.group_id,
        asked.created_at,
        asked.ttl,
        asked.message_type,
    )
    return make_message(metadata, error=content) if isinstance(content, Error) else make_message(metadata, content)


@dataclass(frozen=True)
class SecureConfig:
    """What a secure round adds to an instruction."""

    holders: Annotated[tuple[str, ...], texts]
    """The names of the key holders."""
    keys: Annotated[tuple[str, ...], texts]
    """Their public keys, in hexadecimal."""
    run: Annotated[int, whole(0, 2**31)]
    """How many sums of this round have been sent to key holders before."""
    weighting: Annotated[str, choice("equal", "examples")]
    max_update_norm: Annotated[float | None, optional(number(1e-9, 1e9))] = None
    """The client applies this limit itself, since the server cannot see its update."""
    ballot: Annotated[str | None, optional(text)] = None
    """The id of the open sample, in a study that has one."""
    ballot_length: Annotated[int, whole(0, 2**31)] = 0
    """How many values a ballot has."""
    wants_ballot: Annotated[bool, flag] = False
    """Whether the open sample's totals are still unknown."""


@dataclass(frozen=True)
class Visit:
    """What a one-visit study asks of one annotator."""

    sum: int
    """The number of the sum that is being collected."""
    upload: int = 0
    """The first part of the annotator's answers that no opened sum has. Parts are numbered from 0."""
    sent_before: int = 0
    """How many of the listed items this annotator's earlier uploads covered."""
    labelled: int = 0
    """0 until the annotator reports being done, then one more than their count of answers.

    The upload echoes it, so that the server can tell when the upload is out of date.
    """
    keys: bytes | None = None
    """The items to sum over. None where annotators bring their own."""
    queries: bytes = b""
    """The query vector of each item in `keys`, as 16-bit integers."""


@dataclass(frozen=True)
class OneVisitUpload:
    """A one-visit upload. Only `words` depends on which answers were given."""

    words: Source
    answers: int
    covered: int
    """How many items the upload sums over."""
    labelled: int
    listed: int = 0
    """How many items the instruction listed. It can exceed `covered` if an opened upload was asked for again."""
    parts: int = 1
    """How many parts of the sender's answers the upload holds, counted from `Visit.upload`."""
    basis: str = ""
    """A hash of the items, query vectors and answers. It is never sent."""

    def counts(self) -> ConfigRecord:
        return ConfigRecord({key: getattr(self, key) for key in ("answers", "covered", "labelled", "listed", "parts")})


def bytes_record(parts: Mapping[str, Source]) -> ArrayRecord:
    """A record with an array of bytes for each of `parts`."""
    record = ArrayRecord()
    for name, data in parts.items():
        record[str(name)] = SourcedArray("uint8", (len(data),), RAW, data)
    return record


def _whole_numbers(record: ConfigRecord) -> dict[str, Any]:
    return records.load(dict[str, _Count], dict(record))


@dataclass(frozen=True)
class Instruction:
    """What a round asks of an annotator: to train or to score `weights`, or in one visit to sum their answers."""

    round: int
    checkpoint: str
    """The hash of `weights`. Empty in a one-visit study."""
    terms: str
    """The fingerprint of the study's terms."""
    training_config: TrainingConfig
    weights: Weights
    is_final: bool = False
    """The study is over, and these weights are only to be scored."""
    secure: SecureConfig | None = None
    visit: Visit | None = None

    @property
    def group(self) -> str:
        """Names this exchange, so that an answer to another round or another checkpoint cannot be taken for its own."""
        group = sum_group(self.visit.sum) if self.visit else group_id(self.round, self.checkpoint, self.is_final)
        run = 0 if self.visit or not self.secure else self.secure.run
        return attempt_group(group, run, self.secure.keys) if self.secure else group

    def layout(self, study: Settings | Terms) -> SumLayout:
        """The layout of a one-visit upload's vector."""
        if study.has_texts:
            return SumLayout(study.labels, study.task)
        if len(shape := self.weights.layout.get("head.projection.weight", ())) != 2 or shape[0] > 1024:
            raise OutsideTerms("its weights are not those of the kit's model.")
        return SumLayout(study.labels, study.task, shape[0])

    @property
    def kind(self) -> str:
        return MessageType.EVALUATE if self.is_final else MessageType.TRAIN

    def message(self, node: int) -> Message:
        return message_to(node, self.group, self.kind, self.content())

    def content(self) -> RecordDict:
        content = RecordDict(
            {
                "round": ConfigRecord({"number": self.round, "checkpoint": self.checkpoint, "terms": self.terms}),
                "recipe": ConfigRecord(dict(self.training_config.resolved())),
                "weights": _record(self.weights),
            }
        )
        if self.secure:
            given = {key: value for key, value in asdict(self.secure).items() if value is not None}
            content["secure"] = ConfigRecord(given | {key: list(given[key]) for key in ("holders", "keys")})
        if self.visit:
            content["visit"] = ConfigRecord(
                {key: value for key, value in vars(self.visit).items() if isinstance(value, int)}
            )
            if self.visit.keys is not None:
                content["items"] = bytes_record({"keys": self.visit.keys, "queries": self.visit.queries})
        return content

    @classmethod
    def read(cls, message: Message) -> "Instruction":
        """Raises `OutsideTerms` for settings that the schema does not allow."""
        try:
            head = message.content.config_records["round"]
            named = head["number"], head["checkpoint"], head["terms"]
            number, checkpoint, terms = records.load(tuple[StrictInt, str, str], named)
            training_config = allowed(TrainingConfig, message.content.config_records["recipe"])
            weights = _weights(message.content.array_records["weights"])
            is_final = {MessageType.TRAIN: False, MessageType.EVALUATE: True}[message.metadata.message_type]
            counts, items = message.content.config_records.get("visit"), message.content.array_records.get("items")
            visit = None if counts is None else Visit(**_whole_numbers(counts))
            if visit and items is not None:
                visit = replace(visit, keys=items["keys"].data, queries=items["queries"].data)
        except (KeyError, ValueError, TypeError, Unusable):
            raise OutsideTerms("the server's message is not a round of this version of FLEAD.") from None
        secure = message.content.config_records.get("secure")
        secure_config = None if secure is None else allowed(SecureConfig, secure)
        return cls(number, checkpoint, terms, training_config, weights, is_final, secure_config, visit)


@dataclass(frozen=True)
class Answer:
    """A client's result. Under `plain` it is sent as it is, and under `secure` the `Uploader` masks it."""

    outcome: Outcome
    sums: Sums = field(default_factory=Sums)
    examples: int = 0
    weights: Weights | None = None
    item_sum: OneVisitUpload | None = None

    def reply_to(self, message: Message) -> Message:
        """This answer as a reply to `message`. One that is not final travels as a fixed code alone."""
        if not self.outcome.is_accepted:
            return reply_with(Error(_ERROR_CODE, self.outcome.value), message)
        if self.item_sum:
            words = bytes_record({"words": self.item_sum.words})
            return reply_with(RecordDict({ITEM_SUM: self.item_sum.counts(), "in_clear": words}), message)
        content = RecordDict({"sums": MetricRecord({**self.sums.to_wire(), "examples": self.examples})})
        if self.weights is not None:
            content["weights"] = _record(self.weights)
        return reply_with(content, message)

    @classmethod
    def read(cls, reply: Message) -> "Answer":
        """Parse a reply. An unusable one gives an outcome that says why. `screen_answer` checks the values."""
        try:
            if reply.has_error():
                outcome = Outcome(reply.error.reason or "")
                return cls(Outcome.MALFORMED if outcome.is_accepted else outcome)
            if OPENED in reply.content:
                return cls(Outcome.OPENED)
            if (given := reply.content.config_records.get(ITEM_SUM)) is not None:
                words = b"" if UPLOAD in reply.content else source_of(reply.content.array_records["in_clear"]["words"])
                return cls(Outcome.UPDATE, item_sum=OneVisitUpload(words, **_whole_numbers(given)))
            if UPLOAD in reply.content:
                return cls(Outcome.SCORES if reply.metadata.message_type == MessageType.EVALUATE else Outcome.UPDATE)
            counts, record = reply.content.metric_records["sums"], reply.content.array_records.get("weights")
            weights = None if record is None else _weights(record)
            sums, examples = Sums.from_wire(counts), records.load(StrictInt, counts["examples"])
        except (ValidationError, TypeError):
            return cls(Outcome.IMPOSSIBLE_COUNT)
        except (KeyError, ValueError):
            return cls(Outcome.MALFORMED)
        except Unusable as unusable:
            return cls(unusable.outcome)
        return cls(Outcome.SCORES if weights is None else Outcome.UPDATE, sums, examples, weights)


def _record(weights: Weights) -> ArrayRecord:
    record = ArrayRecord()
    for name, shape in weights.layout.items():
        record[name] = SourcedArray("float32", shape, RAW, weights.sources[name])
    return record


def _weights(record: ArrayRecord) -> Weights:
    for array in record.values():
        if (array.dtype, array.stype) != ("float32", RAW):
            raise Unusable(Outcome.WRONG_TYPE)
        if len(array.shape) > 8 or min(array.shape, default=0) < 0 or len(source_of(array)) != byte_size(array.shape):
            raise Unusable(Outcome.WRONG_SHAPE)
    layout = {name: tuple(array.shape) for name, array in record.items()}
    return Weights(layout, {name: source_of(array) for name, array in record.items()})
