"""Whatever comes from the network or in a kit, the parsers answer with a value or with their own error."""

import json
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flead_common.errors import UserError
from flead_common.protocol import frames
from flead_common.protocol.codes import Malformed, Outcome, State
from flead_common.protocol.envelope import Envelope, open_envelope
from flead_common.protocol.messages import Answer, Instruction
from flead_common.protocol.screening import screen_answer
from flead_common.scoring.sums import Sums
from flead_common.study.kit import Kit
from flead_common.study.settings import Settings
from flead_common.study.training_config import TrainingConfig
from flead_common.weights import Weights
from flead_server.storage.study_file import read_settings
from tests.support.study import Study

fuzz = settings(max_examples=400, derandomize=True, deadline=None, database=None)
# Hypothesis favours small numbers, so they are scattered to reach every part of the input.
PLACES = st.integers(0, 2**32).map(lambda number: number * 2654435761 % 2**32 / 2**32)
EDITS = st.lists(st.tuples(PLACES, st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=4)
FLIPS = st.lists(st.tuples(PLACES, st.just(1), st.binary(min_size=1, max_size=1)), min_size=1, max_size=3)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)
WEIGHTS = Weights.of({"a": np.ones((2, 2), np.float32), "b": np.zeros(3, np.float32)})
ASKED = Instruction(3, "c" * 64, "terms", TrainingConfig(), WEIGHTS)
MESSAGES = [ASKED.message(5)]
MESSAGES += [
    each.reply_to(MESSAGES[0]) for each in (Answer(Outcome.UPDATE, Sums(3, 2, 1.5), 9, WEIGHTS), Answer(Outcome.FAILED))
]
PIECE = frames.Piece("id", 9, 3, b"data")
TO_SERVER = [frames.Hello(1, "study", "terms"), frames.Fetch("id"), PIECE]
TO_CLIENT = [
    frames.Welcome(1.5),
    frames.Notice(State.PAUSED, 1, 2, "id", "r"),
    frames.Receipt("id", Outcome.LATE),
    PIECE,
]


def edited(data, edits):
    for place, removed, added in edits:
        start = int(place * len(data))
        data = data[:start] + added + data[start + removed :]
    return data


def packed(message):
    return b"".join(piece for _, piece in Envelope(message).pieces())


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "input"


@pytest.fixture(scope="module")
def study(tmp_path_factory, unloadable_model):
    return Study(tmp_path_factory.mktemp("study"), unloadable_model).invite("ana")


def test_frames_and_messages_come_back_as_they_went(scratch):
    assert [frames.decode_from_client(frames.encode_for_server(frame)) for frame in TO_SERVER] == TO_SERVER
    assert [frames.decode_from_server(frames.encode_for_client(frame)) for frame in TO_CLIENT] == TO_CLIENT
    scratch.write_bytes(packed(MESSAGES[0]))
    asked = Instruction.read(open_envelope(scratch))
    assert (asked.round, asked.checkpoint, asked.training_config.resolved()) == (
        3,
        ASKED.checkpoint,
        TrainingConfig().resolved(),
    )
    np.testing.assert_equal(dict(asked.weights), dict(WEIGHTS))


@fuzz
@given(st.sampled_from(TO_SERVER), st.sampled_from(TO_CLIENT), EDITS | FLIPS)
def test_an_edited_frame_is_a_frame_or_malformed(upward, downward, edits):
    with suppress(Malformed):
        frame = frames.decode_from_client(edited(frames.encode_for_server(upward), edits))
        assert isinstance(frame, frames.ClientFrame)
    with suppress(Malformed):
        frame = frames.decode_from_server(edited(frames.encode_for_client(downward), edits))
        assert isinstance(frame, frames.ServerFrame)


@fuzz
@given(st.sampled_from(MESSAGES), EDITS)
def test_a_damaged_envelope_is_noticed(scratch, message, edits):
    data = edited(packed(message), edits)
    if data != packed(message):
        scratch.write_bytes(data)
        for envelope in (scratch, data):
            with pytest.raises(Malformed):
                open_envelope(envelope)


@pytest.mark.slow
@settings(fuzz, max_examples=1500)
@given(st.sampled_from(MESSAGES), FLIPS | EDITS, st.booleans())
def test_an_edited_envelope_with_a_true_checksum_gets_a_verdict(scratch, message, edits, is_in_memory):
    body = edited(packed(message)[:-4], edits)
    scratch.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    with suppress(Malformed):
        opened = open_envelope(scratch.read_bytes() if is_in_memory else scratch)
        answer = Answer.read(opened)
        if screen_answer(answer, ASKED, None, Settings(labels=("a", "b"))) == Outcome.UPDATE:
            assert answer.weights.layout == WEIGHTS.layout
            assert all(np.isfinite(values).all() for values in answer.weights.values())
        with suppress(UserError):
            assert Instruction.read(opened).training_config.rate > 0


def read_or_refused(read, path):
    try:
        return read(path)
    except UserError as error:
        assert str(path) in str(error)
        assert "PRIVATE KEY" not in str(error)
        return None


@fuzz
@given(EDITS | FLIPS)
def test_an_edited_kit_or_study_file_is_read_or_refused_by_name(scratch, study, edits):
    for read, original in ((Kit.read, study.kit("ana")), (read_settings, study.folder.study_yaml)):
        scratch.write_bytes(edited(original.read_bytes(), edits))
        read_or_refused(read, scratch)


@fuzz
@given(st.data(), JSON)
def test_a_kit_with_any_value_anywhere_is_read_or_refused_by_name(scratch, study, data, value):
    content = json.loads(study.kit("ana").read_bytes())
    terms = content["terms"]
    place = data.draw(st.sampled_from([content, terms, terms["model"], terms["model"]["files"]]))
    place[data.draw(st.sampled_from(sorted(place)))] = value
    scratch.write_text(json.dumps(content))
    if kit := read_or_refused(Kit.read, scratch):
        assert (kit.name, len(kit.terms.fingerprint)) == ("ana", 64)


def test_a_kit_that_lacks_a_term_does_not_get_a_new_studys_default(scratch, study):
    content = json.loads(study.kit("ana").read_bytes())
    del content["terms"]["privacy"]
    scratch.write_text(json.dumps(content))
    with pytest.raises(UserError, match="lack privacy"):
        Kit.read(scratch)


@pytest.mark.parametrize(
    "data", [b"[" * 200_000, b" " * 2**21, b"", b"text,label\n"], ids=["deep", "big", "empty", "csv"]
)
def test_what_is_no_kit_is_called_so(scratch, data):
    scratch.write_bytes(data)
    with pytest.raises(UserError, match="is not a FLEAD kit"):
        Kit.read(scratch)
