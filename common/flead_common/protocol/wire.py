"""Frames as bytes."""

from flwr.proto.transport_pb2 import ClientMessage, ServerMessage
from google.protobuf.message import DecodeError

from flead_common.protocol.frames import ClientFrame, ServerFrame, from_client, from_server, to_client, to_server
from flead_common.protocol.words import Malformed

SERVICE, METHOD = "flwr.proto.FlowerService", "Join"


def encode_for_server(frame: ClientFrame) -> bytes:
    return to_server(frame).SerializeToString()


def encode_for_client(frame: ServerFrame) -> bytes:
    return to_client(frame).SerializeToString()


def decode_from_client(raw: bytes) -> ClientFrame:
    try:
        return from_client(ClientMessage.FromString(raw))
    except DecodeError:
        raise Malformed("a frame is not a protobuf") from None


def decode_from_server(raw: bytes) -> ServerFrame:
    try:
        return from_server(ServerMessage.FromString(raw))
    except DecodeError:
        raise Malformed("a frame is not a protobuf") from None
