"""The codes that a client and the server exchange. docs/architecture.md#formats describes the conversation."""

from collections.abc import Sequence
from enum import StrEnum

from flead_common.seeds import digest

WIRE_VERSION = 2
PIECE = 2**20
"""Messages travel in pieces of at most this many bytes."""
REFUSAL_MARK = "flead:"
"""The prefix of a `Refusal` code in the details of the gRPC status that ends a call."""

GRPC_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", PIECE + 4096),
    # A laptop that is shut does not close its connections, so each side pings, and disconnects on silence.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 30_000),
    # On a slow link, the answer to a ping queues behind an upload that is going well.
    ("grpc.http2.ping_timeout_ms", 180_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def group_id(number: int, checkpoint: str, is_final: bool) -> str:
    """The group id of round `number`, or of the final evaluation, which starts from the hash `checkpoint`."""
    return f"{'final' if is_final else 'round'}{number}-{checkpoint[:16]}"


def sum_group(number: int) -> str:
    """The group id of a one-visit sum. It names no checkpoint, since its uploads stay valid when the model changes."""
    return f"sum{number}"


def attempt_group(group: str, run: int, keys: Sequence[str]) -> str:
    """The group id of one attempt at a secure round. A rerun or new key holders change it, and need new uploads."""
    return f"{group}_{digest(run, keys)[:16]}"


def opening_group(group: str, run: int) -> str:
    """The group id of the request that asks the key holders to open a sum."""
    return f"{group}-open-{run}"


def message_id(group: str, node: int) -> str:
    """The id of a group's message to one client. It is stable, so an answer stays valid across a server restart."""
    return f"{group}-{node}"


class Purpose(StrEnum):
    """The vectors in an upload. Each has its own slot and sum, so one can stay masked while the others are opened."""

    UPDATE = "update"
    SCORES = "scores"
    BALLOT = "ballot"

    def key(self, group: str) -> str:
        """The name of a list of uploads: `update:nurses` for the sum of one group, and `update` if `group` is empty."""
        return f"{self}:{group}" if group else self.value

    @classmethod
    def of(cls, key: str) -> "Purpose":
        """The purpose of the list with this `key`. Raises `ValueError` if it names none."""
        return cls(key.partition(":")[0])


class State(StrEnum):
    STARTING = "starting"
    WAITING_FOR_ANNOTATORS = "waiting_for_annotators"
    TRAINING = "training"
    AVERAGING = "averaging"
    BETWEEN_ROUNDS = "between_rounds"
    PAUSED = "paused"
    SCORING = "scoring"
    FINISHED = "finished"
    STOPPED = "stopped"


class Place(StrEnum):
    """Where an annotator stands in the open round."""

    UNKNOWN = "unknown"
    ASKED = "asked"
    DONE = "done"
    EARLY = "early"
    """The annotator is in the round, but cannot mask an upload until the key holders have connected."""
    READING = "reading"
    """The server is still encoding the texts, and cannot take a one-visit upload until it has finished."""
    OPENING = "opening"
    """The client is a key holder, and is asked to open the round's sum."""
    LEFT_OUT = "left_out"


class Outcome(StrEnum):
    """The result of a client's answer: what it delivered, why it has no update, or why the server rejected it."""

    UPDATE = "update"
    SCORES = "scores"
    OPENED = "opened"
    LABELLING = "labelling"
    NO_LABELS = "no_labels"
    FAILED = "failed"
    OUT_OF_MEMORY = "out_of_memory"
    OUTSIDE_TERMS = "outside_terms"
    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    WRONG_NAMES = "wrong_names"
    WRONG_SHAPE = "wrong_shape"
    WRONG_TYPE = "wrong_type"
    NOT_FINITE = "not_finite"
    IMPOSSIBLE_COUNT = "impossible_count"
    NORM_EXCEEDED = "norm_exceeded"
    OUT_OF_RANGE = "out_of_range"
    LATE = "late"
    DUPLICATE = "duplicate"

    @property
    def is_accepted(self) -> bool:
        """Whether the answer is accepted for good. After any other outcome, the client may answer the round again."""
        return self in (Outcome.UPDATE, Outcome.SCORES, Outcome.OPENED)

    @property
    def meaning(self) -> str:
        return {**_ANSWERS, **REJECTIONS}[self]

    def said(self, *, one_visit: bool) -> str:
        """The outcome in words. A one-visit study has no minimum of labels, so there `NO_LABELS` means none is new."""
        return "has no new answers to send" if one_visit and self == Outcome.NO_LABELS else self.meaning

    def rejection(self, answer: str, sender: str) -> str:
        """The operator's log line for a rejection. `answer` names what was dropped, so nobody thinks it counted."""
        return f"Did not use {'a second' if self == Outcome.DUPLICATE else 'the'} {answer} of {sender}: {self.meaning}."


_ANSWERS = {
    Outcome.UPDATE: "sent an update",
    Outcome.SCORES: "scored the final model",
    Outcome.OPENED: "opened the sum",
    Outcome.LABELLING: "is still labelling",
    Outcome.NO_LABELS: "has too few labels yet",
    Outcome.FAILED: "could not train",
    Outcome.OUT_OF_MEMORY: "ran out of memory",
    Outcome.OUTSIDE_TERMS: "refused settings outside the kit's terms",
    Outcome.LATE: "it came after the server had stopped asking for it",
    Outcome.DUPLICATE: "this kit had already answered, and that answer counts",
}
REJECTIONS = {
    Outcome.MALFORMED: "the message could not be read",
    Outcome.TOO_LARGE: "the message is larger than the model",
    Outcome.WRONG_NAMES: "its tensors are not the model's",
    Outcome.WRONG_SHAPE: "a tensor has the wrong shape",
    Outcome.WRONG_TYPE: "a tensor is not float32",
    Outcome.NOT_FINITE: "it holds a NaN, an infinity or an absurdly large value; a lower learning_rate may help",
    Outcome.IMPOSSIBLE_COUNT: "its counts are impossible",
    Outcome.NORM_EXCEEDED: "it is further from the shared model than max_update_norm allows",
    Outcome.OUT_OF_RANGE: "it is too large for the secure sum, which clips nothing; a lower learning_rate may help",
}
"""Why the server drops an answer."""


class Refusal(StrEnum):
    """Why the server ends a connection."""

    REVOKED = "revoked"
    WITHDRAWN = "withdrawn"
    IN_USE = "in_use"
    MOVED = "moved"
    NOT_INVITED = "not_invited"
    EXPIRED = "expired"
    WRONG_STUDY = "wrong_study"
    WRONG_TERMS = "wrong_terms"
    NEEDS_CONSENT = "needs_consent"
    INCOMPATIBLE = "incompatible"
    TOO_OFTEN = "too_often"
    TOO_MANY = "too_many"
    CANNOT_STORE = "cannot_store"
    BAD_FRAME = "bad_frame"

    @property
    def can_heal(self) -> bool:
        """Whether connecting again later may help."""
        return self in (Refusal.TOO_OFTEN, Refusal.TOO_MANY, Refusal.CANNOT_STORE, Refusal.BAD_FRAME)

    @property
    def meaning(self) -> str:
        return _REFUSALS[self]


class Refused(Exception):
    """The server ends, or has ended, a connection for this `refusal`."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.meaning)
        self.refusal = refusal


class Malformed(Exception):
    """Bytes or a message that do not follow the format."""


_REFUSALS = {
    Refusal.REVOKED: "The operator has revoked this kit. Ask them for a new one if that is a mistake.",
    Refusal.WITHDRAWN: "You are withdrawn from this study, and your work is deleted. The operator has your receipt.",
    Refusal.IN_USE: "This kit is in use on another computer at this moment, so stop using it on this one. A kit works "
    "on one computer at a time: to move it here, close FLEAD on the other one first.",
    Refusal.MOVED: "This kit has since been used on another computer, so stop using it on this one. To move it back "
    "here, stop using it there, and start once with --take-over.",
    Refusal.NOT_INVITED: "This kit is not on the study's list. Ask the operator for a new one.",
    Refusal.EXPIRED: "This kit has expired. Ask the operator to renew it.",
    Refusal.WRONG_STUDY: "The server at this address runs another study. Check the kit with the operator.",
    Refusal.WRONG_TERMS: "The study's labels, model or privacy level are not this kit's. Ask for a new kit.",
    Refusal.NEEDS_CONSENT: "You have not agreed to the present version of the study's consent form.",
    Refusal.INCOMPATIBLE: "Install the version of FLEAD that the server runs, which differs from this one.",
    Refusal.TOO_OFTEN: "This kit has connected too often in a short time.",
    Refusal.TOO_MANY: "This kit has too many connections open.",
    Refusal.CANNOT_STORE: "The server cannot use its disk at the moment.",
    Refusal.BAD_FRAME: "The server could not follow the conversation.",
}
