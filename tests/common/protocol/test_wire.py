"""Pieces of an envelope, as the bytes that travel."""

import random

import numpy as np
import pytest
from flwr.proto.transport_pb2 import ClientMessage, Parameters, Scalar

from flead_common.protocol import frames
from flead_common.protocol.codes import PIECE, Malformed
from flead_common.protocol.envelope import Assembly, Envelope, MemoryAssembly, open_envelope
from flead_common.protocol.messages import Instruction
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Weights

WAYS = [(frames.encode_for_server, frames.decode_from_client), (frames.encode_for_client, frames.decode_from_server)]


def piece(size):
    return frames.Piece("round1-2", 2**33, 7, random.Random(size).randbytes(size))


@pytest.mark.parametrize(("encode", "decode"), WAYS)
@pytest.mark.parametrize("size", [0, 1, PIECE])
def test_a_piece_arrives_as_it_was_sent(encode, decode, size):
    assert decode(encode(piece(size))) == piece(size)


def test_a_piece_in_several_tensors_is_joined():
    message = frames.encode_for_server(piece(5))
    more = ClientMessage(fit_res=ClientMessage.FitRes(parameters=Parameters(tensors=[b"more"])))
    assert frames.decode_from_client(message + more.SerializeToString()).data.endswith(b"more")


@pytest.mark.parametrize(("encode", "decode"), WAYS)
def test_a_truncated_frame_is_malformed(encode, decode):
    with pytest.raises(Malformed):
        decode(encode(piece(200))[:100])


def fetch_with(**scalars):
    message = ClientMessage.FromString(frames.encode_for_server(frames.Fetch("id")))
    for key, scalar in scalars.items():
        message.get_properties_res.properties[key].CopyFrom(scalar)
    return frames.decode_from_client(message.SerializeToString())


def test_a_frame_may_have_fields_of_a_later_release():
    assert fetch_with(later=Scalar(bytes=b"\xff")) == frames.Fetch("id")


@pytest.mark.parametrize("scalar", [Scalar(sint64=1), Scalar(bytes=b"id"), Scalar(string="x" * 201), Scalar()])
def test_a_field_of_another_type_or_too_long_is_named(scalar):
    with pytest.raises(Malformed, match="message_id"):
        fetch_with(message_id=scalar)


@pytest.mark.parametrize("kind", ["piece", "notice", "other"])
def test_a_frame_that_a_client_cannot_send_this_way_is_malformed(kind):
    with pytest.raises(Malformed):
        fetch_with(frame=Scalar(string=kind), size=Scalar(sint64=1), offset=Scalar(sint64=0))


def test_an_envelope_survives_a_piece_that_ends_anywhere_near_its_checksum(tmp_path):
    def envelope(name):
        values = np.arange(PIECE // 4 - 300, dtype=np.float32)
        return Envelope(
            Instruction(1, name, "", TrainingConfig(), Weights.of({"a": values, "b": values[:3]})).message(2)
        )

    spare = PIECE - envelope("x" * 200).size
    sizes = set()
    for extra in range(-5, 7):
        sent = envelope("x" * (200 + spare + extra))
        assembly = Assembly(tmp_path, sent.size)
        assert [assembly.add(*each) for each in sent.pieces()] == [False] * (sent.size > PIECE) + [True]
        assert assembly.is_intact and max(map(len, sent.chunks())) <= PIECE
        again = Envelope(open_envelope(assembly.finish(durable=False)))
        assert list(again.pieces()) == list(sent.pieces())
        held = MemoryAssembly(sent.size)
        assert [held.add(*each) for each in sent.pieces()][-1]
        assert list(Envelope(open_envelope(held.finish())).pieces()) == list(sent.pieces())
        sizes.add(sent.size - PIECE)
    assert sizes >= {0, 1, 2, 3, 4, 5}
