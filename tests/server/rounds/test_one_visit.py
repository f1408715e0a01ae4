"""One visit with a real server, a helper, real clients and the tiny model."""

import os
import random
import signal
import subprocess
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import Context, RecordDict
from flwr.supercore.task_identity import TaskIdentity

from flead.flower.client import app as client_app
from flead.flower.server import app as server_app
from flead_client.events import Need
from flead_client.state import StateFolder
from flead_client.texts.assignment import AssignmentClient
from flead_common.errors import OutsideTerms
from flead_common.study.kit import Kit
from flead_common.study.label_types import label_set
from flead_server import child_process
from flead_server.rounds.network import NetworkTransport
from flead_server.storage.opened_sums import read_sums
from flead_server.texts import vectors
from flead_server.texts.assignments import current_plan, write_plan
from flead_server.texts.files import read_reports
from tests.support.processes import wait_until
from tests.support.served import FOUR, Served, texts
from tests.support.tiny import CUES, FILLER, LABELS, labelled, write_labels
from tests.support.tiny_tasks import VECTOR_SIZE

RATINGS = {"bad": "1", "so-so": "2", "good": "3"}


def pairs(count):
    return [{"premise": "the film", "hypothesis": text, "label": label} for text, label in labelled(count)]


def ratings(count):
    return [{"text": text, "label": RATINGS[label]} for text, label in labelled(count)]


def label_sets(count):
    draw, rows = random.Random(0), {}
    while len(rows) < count:
        chosen = draw.sample(LABELS, draw.randint(0, 2))
        words = [*draw.choices(FILLER, k=3), *(cue for label in chosen for cue in draw.choices(CUES[label], k=3))]
        rows[" ".join(words)] = label_set(chosen)
    return [{"text": text, "label": label} for text, label in rows.items()]


def features(count):
    rows = np.random.default_rng(0).normal(size=(count, VECTOR_SIZE)) + 3 * np.eye(VECTOR_SIZE)[np.arange(count) % 3]
    return [
        {**{f"f{at}": x for at, x in enumerate(row)}, "label": LABELS[n % 3]} for n, row in enumerate(rows.tolist())
    ]


KINDS = {
    "texts": (texts, {}, 0.75),
    "pairs": (pairs, {}, 0.75),
    "scale": (ratings, {"labels": ("1", "2", "3"), "ordered": True}, 0.7),
    "multi_label": (label_sets, {"task": "multi_label"}, 0.5),
    "vectors": (features, {"task": "features", "model": f"mlp-{VECTOR_SIZE}"}, 0.8),
}
"""Each with the share of unseen items that must be right. The commonest answer gets about a third."""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "has_texts"),
    [
        *((kind, True) for kind in KINDS if kind != "vectors"),
        *((kind, False) for kind in ("texts", "vectors")),
        *(pytest.param(kind, False, marks=pytest.mark.slow) for kind in ("pairs", "scale", "multi_label")),
    ],
)
def test_one_upload_from_each_gives_a_model_that_has_learnt(one_visit, kind, has_texts):
    make_rows, settings, least = KINDS[kind]
    rows, served = make_rows(600), one_visit(*FOUR[:3], has_texts=has_texts, **settings)
    if has_texts:
        served.add(rows[:400])
    served.serve()
    served.send(rows[:400], *FOUR[:3])
    assert served.settle(1) == dict.fromkeys(FOUR[:3], 400)
    logs = served.study.path.glob("state/[abc]*/sent.log")
    assert [log.read_text().lower().count("sending one sum") for log in logs] == [1] * 3
    assert served.right_share(rows[400:]) > least


@pytest.mark.slow
@pytest.mark.parametrize("has_texts", [True, False])
def test_nothing_is_sent_before_done_not_even_after_the_deadline(one_visit, tmp_path, has_texts):
    rows, served = texts(40), one_visit(has_texts=has_texts, overlap=4, deadline="1s")
    if has_texts:
        served.add(rows)
    served.serve()
    served.send(rows, *FOUR[:3])
    wait_until(lambda: served.study.status().open_round.sum_step == "opening")
    sheet = write_labels(tmp_path / "di.csv", labelled(40)[:39])
    assert served.send(sheet, "di", done=False)[0].need == Need.LABELS
    assert served.settle(1) == {**dict.fromkeys(FOUR[:3], 40), "di": 0}
    assert not list(served.study.path.glob("state/di*/answers.json"))


@pytest.mark.slow
def test_a_pilot_of_60_texts_limits_nothing(one_visit):
    rows, served = texts(600), one_visit(*FOUR[:3])
    served.add(rows[:60])
    served.serve()
    served.send(rows[:60], *FOUR[:3])
    served.settle(1)
    served.add(rows[60:400])
    served.send(rows[:400], *FOUR[:3])
    assert served.settle(2) == dict.fromkeys(FOUR[:3], 400)
    assert served.right_share(rows[400:]) > 0.9


@pytest.mark.slow
def test_raising_overlap_after_three_of_four_have_sent_loses_no_label(one_visit):
    rows, served = texts(40), one_visit(overlap=2)
    served.add(rows)
    served.serve()
    served.send(rows, *FOUR[:3])
    served.server.stop()
    served.study.set(overlap=3)
    served.serve()
    served.send(rows, "di")
    served.help()
    assert not read_sums(served.study.folder)
    served.send(rows, *FOUR[:3])
    in_model = served.settle(1)
    assignments = current_plan(served.files, served.study.settings).assignments
    assert in_model == {name: len(each.items) for name, each in assignments.items()} and sum(in_model.values()) == 120


@pytest.mark.slow
def test_revoking_and_then_adding_keeps_the_revoked_annotators_work(one_visit):
    rows, served = texts(60), one_visit(overlap=3)
    served.add(rows[:40])
    served.serve()
    served.send(rows[:40], *FOUR)
    before = served.settle(1)
    served.operator.revoke("di")
    served.add(rows[40:])
    served.send(rows, *FOUR[:3])
    served.settle(2)
    answers = served.study.store.newest_record().answers
    assert answers["di"] == before["di"] == 30 and sum(answers.values()) == 180


@pytest.mark.slow
def test_a_batch_that_is_labelled_before_the_coordinator_has_seen_it_is_sent(one_visit, monkeypatch):
    rows, served = texts(60), one_visit(*FOUR[:3], overlap=3)
    served.add(rows[:40])
    served.serve()
    served.send(rows[:40], *FOUR[:3])
    served.settle(1)
    is_held, noticed, take_events = threading.Event(), threading.Event(), NetworkTransport._take_events

    def late(transport):
        is_held.set()
        noticed.wait()
        return take_events(transport)

    monkeypatch.setattr(NetworkTransport, "_take_events", late)
    wait_until(is_held.is_set)
    served.add(rows[40:])
    threading.Timer(1, noticed.set).start()
    served.send(rows, *FOUR[:3])
    assert set(served.settle(2).values()) == {60}


def test_a_server_cannot_move_a_private_answer_into_the_open_sample(one_visit):
    served, votes = one_visit(open_sample=2, overlap=4), {}
    served.add(texts(10))
    served.serve()
    kit = Kit.read(served.study.kit("ana"))
    own = AssignmentClient(kit, StateFolder(kit, served.study.path / "state"), lambda: votes)
    own.sync()
    votes.update({item.key: LABELS[0] for item in own.current.items})
    before, plan = own.current, current_plan(served.files, served.study.settings)
    others = sorted(set(range(10)).difference(plan.open_items))[:2]
    write_plan(served.files, replace(plan, edition=plan.edition + 1, open_items=others))
    with pytest.raises(OutsideTerms, match="answered in private"):
        own.sync()
    assert own.current == before


@pytest.mark.slow
def test_the_flower_app_runs_a_plain_one_visit(tiny_study, monkeypatch):
    study, rows = tiny_study(*FOUR[:2], tuning="linear", rounds=1, privacy="plain"), texts(300)
    for name in ("run_id", "node_id", "task_id"):
        monkeypatch.setattr(TaskIdentity, f"_{name}", 1)

    def on_node(message):
        name = FOUR[(node := message.metadata.dst_node_id) - 2]
        files = {"kit": str(study.kit(name)), "labels": str(study.labels(name, 200))}
        config = {**files, "flags": f"--threads=1 --state-dir={study.path / 'state'}"}
        return client_app(message, Context(0, node, config, RecordDict(), {}))

    grid = SimpleNamespace(get_node_ids=lambda: [2, 3], send_and_receive=lambda sent, **_: list(map(on_node, sent)))
    server_app(grid, Context(0, 1, {}, RecordDict(), {"study": str(study.folder.path)}))
    assert study.store.record(1).answers == dict.fromkeys(FOUR[:2], 200)
    assert Served(study, None).right_share(rows[200:]) > 0.75


@pytest.mark.slow
def test_the_reading_of_texts_resumes_after_a_kill_and_labelling_goes_on_meanwhile(one_visit, monkeypatch):
    children, popen = [], subprocess.Popen
    monkeypatch.setattr(vectors, "_RETRY_AFTER", 0.0)
    monkeypatch.setattr(child_process, "subprocess", spy := SimpleNamespace(**vars(subprocess)))
    spy.Popen = lambda *command, **pipes: children.append(popen(*command, **pipes)) or children[-1]
    rows, served = texts(200), one_visit(*FOUR[:3], has_child=True)
    served.add(rows, is_read=False)
    (folder := vectors.TextVectors(served.files, served.study.settings).folder).mkdir()
    # A pipe in the place of the second chunk holds the child up, once it has stored the first.
    os.mkfifo(second := folder / "0001-0000128.npy")
    served.serve()
    wait_until((first := folder / "0001-0000000.npy").exists)
    stored_at = first.stat().st_mtime_ns

    served.send(write_labels(served.study.path / "some.csv", labelled(10)), "ana", done=False)
    assert read_reports(served.files)["ana"].labelled == 10 and not list(folder.glob("queries*"))
    children[0].send_signal(signal.SIGSTOP)
    second.unlink()
    children[0].kill()
    served.send(rows, *FOUR[:3])
    assert served.settle(1) == dict.fromkeys(FOUR[:3], 200)
    assert len(children) == 2 and first.stat().st_mtime_ns == stored_at
