"""What a secure study's commands say to key holders, and to those whom a round went on without."""

import io
import json
import re

import pytest

from flead_client import wording
from flead_client.events import Need
from flead_common.protocol.codes import Place, State
from flead_common.protocol.frames import Notice
from tests.support.processes import wait_until
from tests.support.summing import Summer


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def study(scripted_study):
    study = scripted_study(privacy="secure", rounds=1, final_wait="0s").invite("partner", helper=True)
    study.invite("ana", "bo", "cy", "di").server("--stay")
    return study


@pytest.fixture
def run(flead, study):
    """A command on someone's kit. All that it prints, warnings included, is on one line."""

    def run(command, name, *flags, **options):
        state = ("--state-dir", study.path / "state") * (command != "check")
        flead(command, study.kit(name), *flags, *state, **options)
        return " ".join((flead.stdout + flead.stderr).split())

    return run


def test_someone_whom_the_round_closed_without_is_told_that_their_labels_are_not_in_the_model(study, run, flead):
    run("helper", "partner", "--once")
    for name in ("ana", "bo", "cy"):
        Summer(study, name, once=True).finish()
    flead("close", study.folder.path, "--yes")
    run("helper", "partner")
    late, in_time = (run("client", name, study.labels(name)) for name in ("di", "ana"))
    assert "not in the model" in late and "3 other annotators" in late
    assert "waits" not in late and "3 annotators, yours among them" in in_time


@pytest.mark.parametrize("state", [State.TRAINING, State.SCORING])
def test_a_holder_is_not_done_while_a_sum_needs_their_key(state):
    def need(must_open):
        notice = Notice(state, int(state == State.SCORING), 1, place=Place.DONE, must_open=must_open)
        return wording.next_step(notice).need

    assert need(must_open=False) == Need.NOTHING and need(must_open=True) in (Need.RETURN, Need.PRESENCE)


def test_a_helper_checks_the_connection_with_no_file_and_no_model(study, run):
    assert "flead helper" in run("check", "partner")
    checks = json.loads(run("check", "partner", "--connect", "--json"))["checks"]
    assert [each["step"] for each in checks if each["ok"]] == ["name", "port", "tls", "kit", "clock"]
    assert [each.has_key for each in study.status().holders] == [False]
    assert "without a file" in run("check", "partner", study.labels("ana"), status=2)
    assert re.search(r"flead check \S+ labels\.xlsx", run("check", "ana", status=2))


def test_a_helper_who_leaves_is_warned_first_and_the_operator_hears_of_it(study, run, flead, monkeypatch):
    run("helper", "partner", "--once")
    (key,) = study.path.glob("state/partner-*/holder/private.key")
    monkeypatch.setattr("sys.stdin", Terminal("no\nyes\n"))
    assert "You hold a key" in run("leave", "partner", status=1)
    assert key.exists() and not study.status().leave_requests
    said = run("leave", "partner")
    assert "must replace you" in said and "label" not in said and not key.exists()
    assert study.status().leave_requests == ["partner"]
    flead("withdraw", study.folder.path, "partner", "--yes")
    wait_until(lambda: not (now := study.status()).leave_requests and not now.holders, study.status)


def test_of_the_annotators_who_leave_only_a_holder_is_warned(scripted_study, flead):
    study = scripted_study("ana", "bo", "cy", privacy="secure", holders="ana,bo")
    study.server()
    for name in ("ana", "bo", "cy"):
        Summer(study, name, once=True, examples=0).finish()
    for name, is_holder in (("cy", False), ("ana", True)):
        flead("leave", study.kit(name), "--state-dir", study.path / "state")
        assert ("You hold a key" in flead.stderr) == is_holder
