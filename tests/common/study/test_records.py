import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import pytest

from flead_common.protocol.codes import State
from flead_common.study.records import load


@dataclass(frozen=True)
class Inner:
    state: State
    pair: tuple[float, str]


@dataclass(frozen=True)
class Outer:
    inner: Inner | None
    names: tuple[str, ...] = ()
    by_round: Mapping[int, list[Inner]] = field(default_factory=dict)


def test_a_dataclass_comes_back_from_its_json():
    inner = Inner(State.PAUSED, (1, "a"))
    value = Outer(inner, ("ana", "bo"), {3: [inner]})
    assert load(Outer, json.loads(json.dumps(asdict(value)))) == value
    assert load(Outer, {"inner": None}) == Outer(None)


def test_text_stays_as_it_is_and_bytes_are_hexadecimal():
    texts = ["yes", "01", " a\n", "caf\udce9"]
    assert load(list[str], texts) == texts
    assert load(dict[int, bytes], {"1": "00ff"}) == {1: b"\x00\xff"}


@pytest.mark.parametrize(
    "raw",
    [
        [],
        {},
        {"inner": None, "other": 1},
        {"inner": None, "names": "ana"},
        {"inner": None, "names": [1]},
        {"inner": None, "by_round": {"first": []}},
        {"inner": {"state": "asleep", "pair": [1, "a"]}},
        {"inner": {"state": "paused", "pair": [1]}},
    ],
)
def test_another_shape_is_refused(raw):
    with pytest.raises(ValueError):
        load(Outer, raw)
