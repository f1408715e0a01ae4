"""The numbers, the masks, and what a client refuses, with Flower's workflow and mod in one process."""

import dataclasses

import numpy as np
import pytest
from flwr.app import ConfigRecord
from flwr.common.secure_aggregation import secaggplus_utils
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage

from flead_client.training.annotator import Annotator, Machine
from flead_common.protocol.messages import Answer, Instruction, Summing, reply_with
from flead_common.protocol.words import Outcome
from flead_common.secure import masks
from flead_common.secure.fixed_point import LARGEST, MODULUS, RESOLUTION, OutOfRange, from_digits, to_digits
from flead_common.secure.steps import Part, Step, unpack
from flead_common.secure.summands import mean_of, update_summand
from flead_common.study.kit import Kit
from flead_common.weights import Weights, spans
from flead_server.rounds.together.workflow import Unfinished, secure_sum
from tests.support.summing import Bare

NAMES = {2: "ana", 3: "ben", 4: "cy", 5: "dee"}


class Table:
    """Four ready annotators, and a server that may `change(node, configs)` before each step."""

    def __init__(self, study):
        self.study, self.change, self.replies = study, lambda *_: None, []
        self.clients = {node: Bare(Kit.read(study.kit(name)), study.path, step=node) for node, name in NAMES.items()}
        start, self.terms = study.store.open(0), Kit.read(study.kit("ana")).terms
        summing = Summing("work", "first", False, "equal")
        self.asked = Instruction(1, start.hash, self.terms.fingerprint, study.settings, start.weights, secure=summing)
        assert {answer.outcome for answer in self.ask()} == {Outcome.READY}

    def ask(self, **changes):
        messages = dataclasses.replace(self.asked, **changes).messages(self.clients)
        return [Answer.read(self.clients[message.metadata.dst_node_id](message)) for message in messages]

    def send_and_receive(self, messages, timeout):
        taken = []
        for message in messages:
            node, configs = message.metadata.dst_node_id, dict(message.content[RECORD_KEY_CONFIGS])
            self.change(node, configs)
            step = Step("work", self.part, ConfigRecord(configs))
            self.replies.append(reply := self.clients[node](step.message(node, "group")))
            taken += [] if reply.has_error() else [reply_with(unpack(step.stage, [reply.content])[0], message)]
        return taken

    def sum(self, part=Part.UPDATE, threshold=3):
        self.part = part
        return secure_sum(self, self.clients, threshold, lambda: None).values


@pytest.fixture
def table(secure_study):
    return Table(secure_study(*NAMES.values()))


@pytest.mark.parametrize("seed", range(5))
def test_the_mean_of_any_sizes_and_shares_is_the_plain_one_to_within_half_a_step(seed):
    rng, layout = np.random.default_rng(seed), {"b": (3, 50), "a": (7,), "c": ()}

    def weights():
        return Weights.of({k: np.asarray(rng.normal(size=s) * 10 ** rng.uniform(-9, 1, s)) for k, s in layout.items()})

    shared, updates, shares = weights(), [weights() for _ in range(100)], rng.integers(1, 10 ** (seed + 3), 100)
    digits = [to_digits(update_summand(*pair)) for pair in zip(updates, [shared] * 100, shares, strict=True)]
    assert np.abs(digits).max() <= 2**29
    total = from_digits(np.sum(digits, axis=0, dtype=np.float64))
    mean = mean_of(lambda start, stop: total[start:stop], shared)
    for span in spans(layout):
        plain = np.average([update.block(span).astype(np.float64) for update in updates], axis=0, weights=shares)
        assert np.abs(mean(span) - plain).max() <= RESOLUTION / 2


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1.001 * LARGEST])
def test_a_value_that_does_not_fit_is_refused_and_not_clipped(bad):
    assert from_digits(to_digits(np.array([LARGEST, -LARGEST])).astype(float)).tolist() == [LARGEST, -LARGEST]
    with pytest.raises(OutOfRange):
        to_digits(np.array([0.0, bad]))


def test_every_byte_of_a_secret_counts_where_flowers_generator_folds_them():
    secret = bytes(range(44))
    swapped = secret[4:8] + secret[:4] + secret[8:]

    def mask(key, generator=masks.expand):
        return tuple(np.concatenate(generator(key, 2**32, [(1,), (8,)])).tolist())

    assert mask(secret, secaggplus_utils.pseudo_rand_gen) == mask(swapped, secaggplus_utils.pseudo_rand_gen)
    flipped = [secret[:at] + bytes([secret[at] ^ 1]) + secret[at + 1 :] for at in range(44)]
    assert len({mask(key) for key in [secret, swapped, *flipped]}) == 46
    first, second = masks.expand(secret, MODULUS, [(20_000,), (20_000,)])
    assert [(first >> bit & 1).mean() for bit in range(41)] == pytest.approx([0.5] * 40 + [0], abs=0.02)
    assert not (first == second).any()


def test_flowers_32_bit_generator_is_in_use_on_neither_side(table, monkeypatch):
    """Each side is handed the weak generator before every step, as a new process would have it."""
    weak = secaggplus_utils.pseudo_rand_gen
    mod, workflow = map(masks.import_module, masks._ITS_USERS)
    monkeypatch.setattr(workflow, "pseudo_rand_gen", weak)
    monkeypatch.setattr(np.random, "RandomState", lambda *_: pytest.fail("Flower's generator made a mask"))

    def change(node, configs):
        monkeypatch.setattr(mod, "pseudo_rand_gen", weak)
        if node == 5 and configs[Key.STAGE] == Stage.COLLECT_MASKED_VECTORS:
            configs[Key.SOURCE_LIST] = []

    table.change = change
    assert table.sum().tolist() == [3, *[2 + 3 + 4] * 11]


def test_no_count_or_score_travels_in_clear(table):
    assert table.sum(Part.SCORES).tolist() == [80, 40, *[61] * 4]
    assert table.sum()[0] == 4
    keys = {Key.PUBLIC_KEY_1, Key.PUBLIC_KEY_2, Key.DESTINATION_LIST, Key.CIPHERTEXT_LIST, Key.NODE_ID_LIST}
    assert {key for reply in table.replies for record in reply.content.values() for key in record} == {
        *keys,
        Key.SHARE_LIST,
        "values",
    }
    masked = [reply.content["masked"]["values"].data for reply in table.replies if "masked" in reply.content]
    values = [data[at : at + 5] for data in masked for at in range(0, len(data), 5)]
    assert len(set(values)) == len(values) == 4 * (13 + 25), "equal numbers must look different once masked"


@pytest.mark.parametrize(
    ("stage", "changes"),
    [
        (Stage.SETUP, lambda node: {Key.THRESHOLD: 2}),
        (Stage.SETUP, lambda node: {Key.SHARE_NUMBER: 10**9}),
        (Stage.SETUP, lambda node: {Key.CLIPPING_RANGE: 1.0}),
        (Stage.SETUP, lambda node: {Key.MOD_RANGE: 2**31}),
        (Stage.COLLECT_MASKED_VECTORS, lambda node: {Key.SOURCE_LIST: [node ^ 1] * 3}),
        (Stage.UNMASK, lambda node: {Key.ACTIVE_NODE_ID_LIST: [node] * 3, Key.DEAD_NODE_ID_LIST: [*{*NAMES} - {node}]}),
        (Stage.UNMASK, lambda node: {Key.DEAD_NODE_ID_LIST: [node ^ 1]}),
        (
            Stage.UNMASK,
            lambda node: {Key.ACTIVE_NODE_ID_LIST: [node, node ^ 1], Key.DEAD_NODE_ID_LIST: [node ^ 6, node ^ 7]},
        ),
        (Stage.UNMASK, lambda node: {Key.ACTIVE_NODE_ID_LIST: [*{*NAMES} - {node}], Key.DEAD_NODE_ID_LIST: [node]}),
    ],
)
def test_a_client_refuses_a_step_that_could_open_fewer_than_three(table, stage, changes):
    table.change = lambda node, configs: configs[Key.STAGE] == stage and configs.update(changes(node))
    with pytest.raises(Unfinished):
        table.sum()
    assert [Answer.read(reply).outcome for reply in table.replies[-4:]] == [Outcome.OUTSIDE_TERMS] * 4


def test_nothing_enters_two_sums_whatever_the_server_says(table):
    table.sum(Part.SCORES), table.sum()
    again = Step("work", Part.UPDATE, ConfigRecord({Key.STAGE: Stage.UNMASK}))
    again.configs.update({Key.ACTIVE_NODE_ID_LIST: [2, 3, 4], Key.DEAD_NODE_ID_LIST: [5]})
    assert table.clients[2](again.message(2, "group")).has_error()
    for part in Part:
        with pytest.raises(Unfinished):
            table.sum(part)

    table.clients[2] = ana = Bare(Kit.read(table.study.kit("ana")), table.study.path)
    other = Weights.of({name: values + 1 for name, values in table.asked.weights.items()})
    asks = [{}, {"round": 2, "checkpoint": "renamed"}, {"weights": other}, {"round": 2, "weights": other}]
    has_scores = []
    for number, changes in enumerate(asks):
        has_scores.append(table.ask(secure=Summing(f"work {number}", "x", False, "equal"), **changes)[0].has_scores)
    assert (ana.trainings, has_scores) == ([True, True, True, False], [False, False, True, True])


def test_a_damaged_update_is_trained_again_and_not_summed(table):
    path = next(table.clients[2].state.summands.glob("*.update"))
    data = bytearray(path.read_bytes())
    data[250] ^= 1
    path.write_bytes(data)
    table.ask()
    assert [client.trainings for client in table.clients.values()] == [[False, False], [False], [False], [False]]


@pytest.mark.parametrize("is_final", [False, True])
def test_a_secure_kit_gives_no_plain_answer(table, is_final):
    assert {answer.outcome for answer in table.ask(secure=None, is_final=is_final)} == {Outcome.OUTSIDE_TERMS}
    plain = Annotator("ana", table.terms, Machine(table.study.path), list, print)
    table.clients[2]._app = plain.app()
    assert table.ask(secure=None, is_final=is_final)[0].outcome == Outcome.OUTSIDE_TERMS
