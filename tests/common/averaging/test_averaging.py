"""The mean and the server optimisers, against their papers' formulas and against Flower's own strategies."""

import math

import numpy as np
import pytest
import safetensors.numpy
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.app.message.message import Metadata, make_message
from flwr.serverapp import strategy

from flead_common import weights as weights_module
from flead_common.averaging.fedadam import FedAdam
from flead_common.averaging.fedavg import FedAvg
from flead_common.averaging.fedavgm import FedAvgM
from flead_common.averaging.mean import mean_block
from flead_common.weights import BlockRange, Weights, spans, write_weights


def mean_of(updates, shares):
    stored = {name: Weights.of({"w": values}) for name, values in updates.items()}
    layout = next(iter(stored.values())).layout
    return np.concatenate([mean_block(stored, shares, span) for span in spans(layout)])


@pytest.mark.parametrize("seed", range(30))
def test_the_mean_is_numpys_and_ignores_the_order_of_arrival(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(weights_module, "BLOCK", int(rng.integers(1, 40)))
    shape = tuple(rng.integers(1, 8, size=rng.integers(1, 4)))
    scales = 10.0 ** rng.integers(-8, 8, size=rng.integers(1, 12))
    updates = {f"a{index}": (scale * rng.normal(size=shape)).astype(np.float32) for index, scale in enumerate(scales)}
    shares = {name: int(rng.integers(1, 1000)) for name in updates}
    mean = mean_of(updates, shares)
    expected = np.average(np.array(list(updates.values()), np.float64), axis=0, weights=list(shares.values()))
    np.testing.assert_allclose(mean, expected.ravel(), atol=1e-12 * scales.max())
    assert mean_of({name: updates[name] for name in rng.permutation(list(updates))}, shares).tobytes() == mean.tobytes()


def steps(optimizer, start, means):
    weights, state, path = np.array([start]), {}, []
    for mean in means:
        weights, state = optimizer.step(weights, np.array([mean]), state)
        path.append(weights.item())
    return path


def test_fedavgm_by_hand():
    # v = 1 - 3 = -2, w = 1 + 0.5 * 2 = 2; then v = 0.9 * -2 + (2 - 2.5) = -2.3, w = 2 + 0.5 * 2.3.
    assert steps(FedAvgM(rate=0.5, momentum=0.9), 1.0, [3.0, 2.5]) == pytest.approx([2.0, 3.15])


def test_fedadam_by_hand():
    # d = 2, m = 1, v = 0.75 * 4 + 0.25 * 4 = 4, w = 1 / (2 + 2); then d = -4, m = -1.5, v = 3 + 4.
    optimizer = FedAdam(rate=1.0, beta_1=0.5, beta_2=0.75, tau=2.0)
    assert steps(optimizer, 0.0, [2.0, -3.75]) == pytest.approx([0.25, 0.25 - 1.5 / (math.sqrt(7) + 2)])


def reply(values, examples) -> Message:
    content = RecordDict(
        {"arrays": ArrayRecord({"w": Array(values)}), "metrics": MetricRecord({"num-examples": examples})}
    )
    return make_message(Metadata(0, "", 2, 1, "asked", "", 0.0, 1e9, "train"), content)


def flowers_adam(number):
    """Flower scales the rate by Adam's bias correction, counting rounds from 2."""
    return FedAdam(0.05 * math.sqrt(1 - 0.99 ** (number + 1)) / (1 - 0.9 ** (number + 1)), 0.9)


@pytest.mark.parametrize(
    ("ours", "theirs", "state"),
    [
        (lambda _: FedAvg(), lambda: strategy.FedAvg(), {}),
        (lambda _: FedAvg(), lambda: strategy.FedProx(proximal_mu=0.1), {}),
        (lambda _: FedAvgM(0.7, 0.9), lambda: strategy.FedAvgM(server_learning_rate=0.7, server_momentum=0.9), {}),
        (flowers_adam, lambda: strategy.FedAdam(eta=0.05), {"second_moment": np.zeros(9)}),
    ],
    ids=["fedavg", "fedprox", "fedavgm", "fedadam"],
)
def test_five_rounds_give_flowers_result(ours, theirs, state):
    rng, flower, shares = np.random.default_rng(0), theirs(), {"a": 3, "b": 10, "c": 1}
    own = other = rng.normal(size=9).astype(np.float32)
    for number in range(1, 6):
        updates = {name: (own + rng.normal(size=9)).astype(np.float32) for name in shares}
        # What configure_train would have noted.
        flower.current_arrays = (
            {"w": other} if isinstance(flower, strategy.FedAdam) else ArrayRecord({"w": Array(other)})
        )
        arrays, _ = flower.aggregate_train(number, [reply(updates[name], shares[name]) for name in shares])
        other = arrays["w"].numpy()
        own, state = ours(number).step(own, mean_of(updates, shares), state)
        np.testing.assert_allclose(own, other, atol=1e-5)


def test_our_weights_file_is_safetensors(tmp_path):
    tensors = {"z": np.arange(6, dtype=np.float32).reshape(2, 3), "é": np.ones((), np.float32), "a": np.ones(1, "f4")}
    with (tmp_path / "w").open("wb") as file:
        write_weights(file, tensors)
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "w"), tensors)
    assert Weights.open(tmp_path / "w").block(BlockRange("z", 2, 5)).tolist() == [2, 3, 4]
