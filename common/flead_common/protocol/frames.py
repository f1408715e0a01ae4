"""The frames of a connection, and how each travels in the messages of Flower's `FlowerService.Join`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, cast, get_args

from flwr.common import serde
from flwr.proto.transport_pb2 import ClientMessage, Parameters, Scalar, ServerMessage
from google.protobuf.message import DecodeError
from pydantic import ConfigDict, TypeAdapter, ValidationError

from flead_common.protocol.codes import Malformed, Outcome, Place, State

SERVICE, METHOD = "flwr.proto.FlowerService", "Join"
_CONFIG = ConfigDict(strict=True, extra="ignore", str_max_length=200, arbitrary_types_allowed=True)
"""Unknown keys are ignored, which lets a later release add fields."""


@dataclass(frozen=True)
class Hello:
    """A client's first frame. Its fields stay in every version, so that any two versions can tell that they differ."""

    version: int
    study: str
    terms: str
    key: str = ""
    """Under `secure`, the public key of this copy of the client, in hexadecimal."""
    shut_out: str = ""
    """The revocation digests that the client has cached, by which the server detects a rollback."""
    agreed_to: str = ""
    """The version of the study's own consent form that the annotator has agreed to."""


@dataclass(frozen=True)
class Call:
    """A first frame in place of `Hello`. One `Piece` follows with the request, and the reply comes in pieces."""

    version: int
    study: str
    terms: str
    name: str
    agreed_to: str = ""


@dataclass(frozen=True)
class Ping:
    """A liveness check, which the client echoes. gRPC's own pings do not tell the server when a client was heard."""


@dataclass(frozen=True)
class Leave:
    """A first frame in place of `Hello`: the annotator asks to be withdrawn."""

    version: int
    study: str


@dataclass(frozen=True)
class Farewell:
    """The reply to `Leave`: the server has stored the withdrawal request, and ends the call."""

    is_withdrawn: bool


@dataclass(frozen=True)
class Welcome:
    """The server has accepted the kit. `clock` is the server's time."""

    clock: float


@dataclass(frozen=True)
class Notice:
    """Where the study stands, as told to one annotator."""

    state: State
    round: int
    """The last completed round."""
    rounds: int
    asked: str = ""
    """The id of the message that awaits this annotator's answer, if there is one."""
    training_config: str = ""
    """Changes when the client must compute its answer anew: a hash of the training settings, or of what is asked."""
    place: Place = Place.UNKNOWN
    due: float = 0.0
    """The open round's deadline, or when the next round opens. 0 if there is no such time."""
    is_last_call: bool = False
    """The deadline is near, so an annotator who is still labelling should send what they have."""
    stay: bool = False
    """The sum may be ready in a moment, so a key holder that runs with `--once` should not disconnect yet.

    In a one-visit study it also keeps an annotator whose upload can soon be taken.
    """
    is_blocked: bool = False
    """A withdrawal deleted a sum with this annotator's answers, which only other key holders can open again."""
    is_provisional: bool = False
    """The coordinator has not yet registered this connection, so a later notice may still ask something of it."""
    shut_out: str = ""
    """The revocation digests of the kits that are withdrawn or revoked."""
    one_visit: bool = False
    is_labelling: bool = False
    """In a one-visit study that hands out texts: the server has not heard that this annotator is done."""
    holders: str = ""
    """The names of the round's key holders, one a line. Empty until all of them have connected."""
    must_open: bool = False
    """This client is a key holder, and has yet to open the round's sum."""
    contributors: int = 0
    """How many annotators' labels are in the model that the study would export now."""
    in_model: bool = False
    """Whether this annotator is one of them."""


@dataclass(frozen=True)
class Fetch:
    """Asks for the message that a `Notice` has named."""

    message_id: str


@dataclass(frozen=True)
class Piece:
    """Part of the envelope of a message, or of the answer to it."""

    message_id: str
    size: int
    offset: int
    data: bytes | memoryview


@dataclass(frozen=True)
class Receipt:
    """The server has stored an answer, or says why it has not."""

    message_id: str
    outcome: Outcome


ClientFrame = Hello | Call | Leave | Ping | Fetch | Piece
ServerFrame = Welcome | Farewell | Ping | Notice | Receipt | Piece


def _scalars(frame: ClientFrame | ServerFrame) -> dict[str, Scalar]:
    values = {key: value for key, value in vars(frame).items() if key != "data"}
    values["frame"] = type(frame).__name__.lower()
    return {key: serde.scalar_to_proto(value) for key, value in values.items()}


@cache
def _adapters(kinds: UnionType) -> dict[str, TypeAdapter[Any]]:
    return {kind.__name__.lower(): TypeAdapter(tuple[kind], config=_CONFIG) for kind in get_args(kinds)}  # type: ignore[valid-type]


def _frame(kinds: UnionType, scalars: Mapping[str, Scalar], parameters: Parameters | None = None) -> Any:
    """Decode a frame of one of `kinds`. A `Piece`, and no other frame, comes with its data in `parameters`."""
    given = {key: getattr(scalar, scalar.WhichOneof("scalar") or "bool") for key, scalar in scalars.items()}
    adapter = _adapters(kinds).get(given.get("frame", ""))
    if adapter is None or (given["frame"] == "piece") != (parameters is not None):
        raise Malformed("an unknown frame")
    try:
        # Strict validation takes a mapping for a dataclass, and text for an enum, only from JSON.
        (frame,) = adapter.validate_json(json.dumps([given | {"data": ""}], default=lambda _: None))
    except ValidationError as error:
        raise Malformed(f"a frame's {error.errors()[0]['loc'][1]} is missing or of the wrong kind") from None
    return frame if parameters is None else replace(frame, data=b"".join(parameters.tensors))


def _parsed(kind: Any, raw: bytes) -> Any:
    try:
        return kind.FromString(raw)
    except DecodeError:
        raise Malformed("a frame is not a protobuf") from None


def encode_for_server(frame: ClientFrame) -> bytes:
    """`frame` as a serialised `ClientMessage`."""
    if isinstance(frame, Piece):
        piece = ClientMessage.FitRes(parameters=Parameters(tensors=[bytes(frame.data)]), metrics=_scalars(frame))
        return ClientMessage(fit_res=piece).SerializeToString()
    other = ClientMessage.GetPropertiesRes(properties=_scalars(frame))
    return ClientMessage(get_properties_res=other).SerializeToString()


def encode_for_client(frame: ServerFrame) -> bytes:
    """`frame` as a serialised `ServerMessage`."""
    if isinstance(frame, Piece):
        piece = ServerMessage.FitIns(parameters=Parameters(tensors=[bytes(frame.data)]), config=_scalars(frame))
        return ServerMessage(fit_ins=piece).SerializeToString()
    return ServerMessage(get_properties_ins=ServerMessage.GetPropertiesIns(config=_scalars(frame))).SerializeToString()


def decode_from_client(raw: bytes) -> ClientFrame:
    """The frame in `raw`, a serialised `ClientMessage`. Raises `Malformed` if it holds none."""
    message = _parsed(ClientMessage, raw)
    if message.HasField("fit_res"):
        return cast(Piece, _frame(ClientFrame, message.fit_res.metrics, message.fit_res.parameters))
    return cast(ClientFrame, _frame(ClientFrame, message.get_properties_res.properties))


def decode_from_server(raw: bytes) -> ServerFrame:
    """The frame in `raw`, a serialised `ServerMessage`. Raises `Malformed` if it holds none."""
    message = _parsed(ServerMessage, raw)
    if message.HasField("fit_ins"):
        return cast(Piece, _frame(ServerFrame, message.fit_ins.config, message.fit_ins.parameters))
    return cast(ServerFrame, _frame(ServerFrame, message.get_properties_ins.config))
