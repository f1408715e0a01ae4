"""Frames as the bytes of Flower's protobufs.

protobuf copies a piece's data five times on the way out and twice on the way in, which costs more than TLS does. So
the three fields that enclose the data are written and read here, and protobuf has the rest. The bytes are the same.
"""

from dataclasses import replace

from flwr.proto.transport_pb2 import ClientMessage, ServerMessage
from google.protobuf.message import DecodeError

from flead_common.protocol.frames import ClientFrame, Piece, ServerFrame, from_client, from_server, to_client, to_server
from flead_common.protocol.words import Malformed

SERVICE, METHOD = "flwr.proto.FlowerService", "Join"
_FIT, _TENSOR = b"\x22", b"\x0a"
"""The tags of `fit_ins` or `fit_res`, and of `Parameters.tensors`."""
_PARAMETERS_UP, _PARAMETERS_DOWN = b"\x12", b"\x0a"


def _head(tag: bytes, length: int) -> bytes:
    head = bytearray(tag)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length])


def _enclosed(data: bytes | memoryview, parameters_tag: bytes, scalars: bytes) -> bytes:
    heads = _head(_TENSOR, len(data))
    heads = _head(parameters_tag, len(heads) + len(data)) + heads
    return b"".join([_head(_FIT, len(heads) + len(data) + len(scalars)), heads, data, scalars])


def _field(raw: bytes, start: int, tag: bytes) -> tuple[int, int]:
    """Where the content of the field at `start` begins and ends. Both are -1 if it is not the expected one."""
    length = 0
    if start >= 0 and raw[start : start + 1] == tag:
        for index, byte in enumerate(raw[start + 1 : start + 5]):
            length |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return start + index + 2, start + index + 2 + length
    return -1, -1


def _split(raw: bytes, parameters_tag: bytes) -> tuple[bytes, memoryview | None]:
    """The message less its data, and the data. Any other layout than the usual one is left whole, for protobuf."""
    start, fit_end = _field(raw, 0, _FIT)
    start, parameters_end = _field(raw, start, parameters_tag)
    start, end = _field(raw, start, _TENSOR)
    if not 0 < end == parameters_end <= fit_end == len(raw):
        return raw, None
    return _head(_FIT, fit_end - end) + raw[end:], memoryview(raw)[start:end]


def _with_data(piece: Piece, data: memoryview) -> Piece:
    return replace(piece, data=b"".join([data, piece.data]) if piece.data else data)


def encode_for_server(frame: ClientFrame) -> bytes:
    if not isinstance(frame, Piece):
        return to_server(frame).SerializeToString()
    fit = to_server(replace(frame, data=b"")).fit_res
    fit.ClearField("parameters")
    return _enclosed(frame.data, _PARAMETERS_UP, fit.SerializeToString())


def encode_for_client(frame: ServerFrame) -> bytes:
    if not isinstance(frame, Piece):
        return to_client(frame).SerializeToString()
    fit = to_client(replace(frame, data=b"")).fit_ins
    fit.ClearField("parameters")
    return _enclosed(frame.data, _PARAMETERS_DOWN, fit.SerializeToString())


def decode_from_client(raw: bytes) -> ClientFrame:
    rest, data = _split(raw, _PARAMETERS_UP)
    try:
        frame = from_client(ClientMessage.FromString(rest))
    except DecodeError:
        raise Malformed("a frame is not a protobuf") from None
    return _with_data(frame, data) if isinstance(frame, Piece) and data is not None else frame


def decode_from_server(raw: bytes) -> ServerFrame:
    rest, data = _split(raw, _PARAMETERS_DOWN)
    try:
        frame = from_server(ServerMessage.FromString(rest))
    except DecodeError:
        raise Malformed("a frame is not a protobuf") from None
    return _with_data(frame, data) if isinstance(frame, Piece) and data is not None else frame
