"""`flead withdraw` and `flead leave` against real servers."""

import json
import urllib.request

import pytest

from flead_client.state import StateFolder
from flead_common.protocol.codes import Refusal, State
from flead_common.study.kit import Kit
from flead_server.membership.administration import find_annotator, revoke
from flead_server.withdrawal.erasure import begin
from tests.server.monitoring.watching import page_url
from tests.support.processes import wait_until


def answer(study, steps, numbers):
    annotators = {name: study.scripted(name) for name in steps}
    for number in numbers:
        for name, annotator in annotators.items():
            annotator.answer(number, steps[name])
    return annotators


def test_a_running_server_withdraws_mid_round_and_again_once_it_is_finished(scripted_study, flead):
    study = scripted_study("ana", "bo", "xia", "yan", rounds=2)
    server = study.server("--stay")
    connected = answer(study, {"ana": 1, "bo": 2, "xia": 30, "yan": 6}, [1])
    connected["xia"].answer(2)
    flead("withdraw", study.folder.path, "xia", "--yes")
    assert (study.store.rounds(), list(study.folder.spool.glob("*.update"))) == ([0], [])
    # A client sends an answer once for each connection, and round 1 is asked for under the id that it had before.
    assert connected["ana"].refusal() is None
    server.wait_for("Round 1 of", times=2)
    assert study.scripted("xia").refusal() == Refusal.WITHDRAWN
    answer(study, {"ana": 1, "bo": 2, "yan": 6}, [1, 2, 3])
    server.wait_for("The study is finished")
    assert study.store.open(2).weights["bias"].tolist() == [6.0] * 3

    study.invite("late")
    flead("withdraw", study.folder.path, "yan", "--yes")
    server.wait_for("Round 1 of", times=3)
    answer(study, {"ana": 1, "bo": 2}, [1, 2])
    assert study.wait_for_round(2).weights["bias"].tolist() == [3.0] * 3
    assert (len(study.audit("withdrawn")), len(study.audit("started"))) == (2, 1)


def test_a_starting_server_finishes_an_interrupted_withdrawal_and_waits_for_its_quorum(scripted_study):
    study = scripted_study("ana", "xia", rounds=1)
    server = study.server()
    for annotator in answer(study, {"ana": 1, "xia": 9}, [1, 2]).values():
        annotator.close()
    server.finish()
    begin(study.folder, find_annotator(study.folder, "xia"))
    assert "withdrawal-0001.txt" in study.server().output and study.status().withdrawn == ["xia"]
    study.scripted("ana").wait(lambda notice: notice.state == State.WAITING_FOR_ANNOTATORS)
    answer(study.invite("bo"), {"ana": 1, "bo": 3}, [1])
    assert study.wait_for_round(1).weights["bias"].tolist() == [2.0] * 3


@pytest.mark.slow
def test_real_clients_that_had_ended_or_still_run_give_the_study_that_was_never_joined(tiny_study, flead):
    """Both clients run through the first withdrawal. By the second they have ended, and ana is started again."""
    settings = {"privacy": "plain", "rounds": 2, "server_optimizer": "fedavgm", "final_wait": "10m"}
    study, twin = tiny_study("ana", "bo", "xia", **settings), tiny_study("ana", "bo", **settings)
    study.server()
    ana, bo, xia = study.client("ana"), study.client("bo"), study.scripted("xia")
    xia.answer(1, 0.01)
    bo.wait_for("Round 2 of 2: the server has your update")
    flead("withdraw", study.folder.path, "xia", "--yes")
    for process in (ana, bo):
        process.finish()
    twin.server()
    for process in [twin.client(name) for name in ("ana", "bo")]:
        process.finish()
    assert study.store.open(2).record.hashes == twin.store.open(2).record.hashes

    wait_until(lambda: not study.status().server_running)
    study.set(min_annotators=1)
    flead("withdraw", study.folder.path, "bo", "--yes")
    study.server()
    assert "Round 1 of 2: the server has your update" in study.client("ana").finish()
    assert study.store.open(2).record.first_rounds == {"ana": 1}


def with_state(study, name):
    state = StateFolder(Kit.read(study.kit(name)), study.path / "state")
    with state.held():
        state.note("sent")
        state.cache.write_bytes(b"activations")
    return state


@pytest.mark.slow
def test_a_request_to_leave_reaches_the_operator_and_ends_with_the_withdrawal(scripted_study, flead):
    study = scripted_study("ana", "bo", "xia", "yan")
    server = study.server()
    own, other = with_state(study, "xia"), with_state(study, "ana")

    def leave(name, kit=None, **options):
        return flead("leave", kit or study.kit(name), "--state-dir", study.path / "state", **options)

    def page():
        with urllib.request.urlopen(page_url(server) + "status.json") as response:
            return json.load(response)

    with own.held():
        assert "already running" in leave("xia", status=2)
    assert (own.log.exists(), study.status().leave_requests) == (True, [])
    for _ in range(2):
        assert "The server has your request" in leave("xia")
    assert (own.path.exists(), other.log.exists(), len(study.audit("leave_requested"))) == (False, True, 1)
    assert "xia asked to leave" in flead("status", study.folder.path)
    wait_until(lambda: "xia asked to leave" in " ".join(page()["warnings"]))

    revoke(study.folder, "yan")
    leave("yan")
    assert json.loads(flead("status", study.folder.path, "--json"))["leave_requests"] == ["xia", "yan"]
    stolen = study.kit("yan")
    study.invite("yan")
    assert Refusal.REVOKED.meaning in leave("yan", stolen, status=1)

    flead("withdraw", study.folder.path, "xia", "--yes")
    server.wait_for("Round 1 of", times=2)
    assert study.status().leave_requests == []
    assert "receipt" in leave("xia")


def test_with_no_server_leave_clears_the_machine_and_says_that_nobody_was_told(scripted_study, flead):
    study = scripted_study("ana", "x y")
    state = with_state(study, "x y")
    output = flead("leave", study.kit("x y"), "--state-dir", study.path / "state", status=1)
    for words in ("NOT reached the operator", "Nothing is listening", "flead withdraw DIR 'x y'"):
        assert words in output
    assert (state.path.exists(), study.kit("x y").exists()) == (False, True)
