"""Label differential privacy: the mechanism, its loss, and a client that uses it."""

import math
import stat
from collections import Counter

import pytest
import torch

from flead_common.items.annotations import Choice, Example
from flead_common.learning import learner
from flead_common.learning.objectives import SingleClass
from flead_common.protocol.codes import Refusal
from flead_common.study.kit import Kit
from flead_common.study.label_noise import LabelNoise
from flead_common.tables import ReadOptions, read_labels

NOISE = LabelNoise(("a", "b", "c"), math.log(3))
ITEMS = [Example((f"item {number}",), "a") for number in range(5000)]


def reported(examples=ITEMS, secret=b"one", noise=NOISE):
    return [example.label for example in noise.apply(examples, secret)]


def test_a_label_is_e_to_the_epsilon_times_as_likely_to_stay_as_to_become_any_other():
    shares = {label: count / len(ITEMS) for label, count in Counter(reported()).items()}
    assert shares == pytest.approx({"a": 0.6, "b": 0.2, "c": 0.2}, abs=0.02)
    assert " 40 in 100" in NOISE.explanation


def test_an_item_keeps_its_draw_whatever_its_row_spacing_or_company():
    respaced = [Example((f" {example.texts[0]}  ",), "a") for example in ITEMS[:100]]
    assert reported(respaced[::-1])[::-1] == reported()[:100]


def test_a_choice_shown_both_ways_round_gets_one_draw():
    noise, pairs = LabelNoise(("first", "second"), 0.5), [(f"a{number}", f"b{number}") for number in range(200)]
    one_way = reported([Example(Choice(a, b), "first") for a, b in pairs], noise=noise)
    other_way = reported([Example(Choice(b, a), "second") for a, b in pairs], noise=noise)
    assert set(zip(one_way, other_way, strict=True)) == {("first", "second"), ("second", "first")}


@pytest.mark.parametrize(
    "other",
    [
        {"secret": b"two"},
        {"noise": LabelNoise(NOISE.labels, NOISE.epsilon + 1e-6)},
        {"examples": [Example(example.texts, "b") for example in ITEMS]},
    ],
)
def test_another_secret_epsilon_or_label_draws_afresh(other):
    true = other.get("examples", ITEMS)[0].label
    both_kept = sum(pair == ("a", true) for pair in zip(reported(), reported(**other), strict=True))
    assert both_kept / len(ITEMS) == pytest.approx(0.6 * 0.6, abs=0.02)


def test_the_corrected_loss_is_lowest_at_the_true_distribution():
    truth = torch.tensor([0.7, 0.25, 0.05])
    noisy, logits = 0.2 + 0.4 * truth, torch.zeros(3, requires_grad=True)
    optimizer = torch.optim.LBFGS([logits], max_iter=100, line_search_fn="strong_wolfe")

    def expected_loss():
        optimizer.zero_grad()
        loss = noisy @ SingleClass(NOISE.labels, NOISE).losses(logits.expand(3, 3), torch.arange(3))
        loss.backward()
        return loss

    optimizer.step(expected_loss)
    assert logits.softmax(0).tolist() == pytest.approx(truth.tolist(), abs=0.01)


@pytest.mark.slow
def test_a_client_trains_and_scores_on_the_same_noisy_labels_in_every_run(tiny_study, flead, monkeypatch):
    study = tiny_study("ana", privacy="plain", min_annotators=1, rounds=2, holdout=0.3, label_epsilon=0.5)
    server, seen = study.server(), []
    for function in (learner.score, learner.train):

        def spy(network, examples, *rest, real=function):
            assert rest[0]._noise.epsilon == 0.5, "the loss is not the corrected one"
            seen.append(set(examples))
            return real(network, examples, *rest)

        monkeypatch.setattr(learner, function.__name__, spy)
    command = study.client_command("ana", "--once")
    study.labels("ana").unlink()
    true = set(read_labels(study.labels("ana", 150), Kit.read(study.kit("ana")).terms.rules, ReadOptions()).examples)

    assert LabelNoise.of(Kit.read(study.kit("ana")).terms).explanation in " ".join(flead(*command).split())
    study.wait_for_round(1)
    secret = next(study.path.glob("state/*/label.secret"))
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    whole = secret.read_bytes()
    secret.write_bytes(whole[:30] + b"!" + whole[31:])
    assert "is damaged" in flead(*command, status=2)
    secret.write_bytes(whole)
    flead(*command)

    held_out, training, *again = seen
    assert again == [held_out, training]
    assert held_out - true and training - true and training & true
    assert {each.texts for each in held_out | training} == {each.texts for each in true}

    study.wait_for_round(2)
    server.kill()
    study.set(label_epsilon=None)
    assert "label_epsilon cannot change" in flead("server", study.folder.path, status=2)


def test_a_server_that_asks_for_less_noise_than_the_kit_gets_no_answer(new_study, tiny_model, flead):
    study = new_study(tiny_model, min_annotators=1, label_epsilon=1).invite("ana")
    study.set(label_epsilon=8)
    study.start_from_model().server()
    assert Refusal.WRONG_TERMS.meaning in flead(*study.client_command("ana", "--once"), status=2)
