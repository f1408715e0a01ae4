"""`flead check --connect`, and the web proxy."""

import base64
import json
import shutil
import socket
import sys
import threading
import time
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from flead_client import checkup
from flead_common.protocol.codes import Outcome
from tests.support.processes import free_port
from tests.support.relay import Relay


@pytest.fixture
def check(flead):
    def run(study, *flags, status=0):
        flead("check", study.kit("ana"), study.labels("ana"), "--connect", "--json", *flags, status=status)
        return {each["step"]: None if each["ok"] else each["text"] for each in json.loads(flead.stdout)["checks"]}

    return run


@pytest.mark.slow
def test_a_sound_setup_passes_every_step_and_sends_no_answer(tiny_study, check):
    study = tiny_study("ana", "bo")
    study.server()
    assert check(study) == dict.fromkeys(["name", "port", "tls", "kit", "clock", "model", "memory", "train"])
    assert study.status().annotators[0].answer is None


def test_a_training_step_that_fails_is_reported_with_its_cause(tiny_study, check, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no kernel image is available\nand much more")

    study = tiny_study("ana", "bo")
    monkeypatch.setattr("torch.Tensor.backward", fail)
    assert "(RuntimeError: no kernel image is available)" in check(study, status=2)["train"]


def test_a_torch_that_does_not_load_on_windows_names_the_visual_c_runtime(tiny_study, check, monkeypatch):
    study = tiny_study("ana", "bo")
    for name in [name for name in sys.modules if name.startswith("flead_common.learning")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr("flead_common.install.is_full", lambda: True)
    monkeypatch.setattr(sys, "platform", "win32")
    assert "Visual C++ Redistributable" in check(study, status=2)["train"]


def test_each_fault_is_named_with_its_remedy(tiny_study, check, monkeypatch, tmp_path):
    study = tiny_study("ana", "bo")
    # With no model to try, no check spends time on a training step.
    check = partial(check, study, "--model-dir", tmp_path, status=2)
    found = check()
    assert "not running" in found["port"] and "--model-dir" in found["model"]
    with socket.create_server(("127.0.0.1", 0)) as other:
        threading.Thread(target=lambda: other.accept()[0].close(), daemon=True).start()
        assert "TLS handshake" in check(f"--address=127.0.0.1:{other.getsockname()[1]}")["tls"]
    study.server()
    for drift, is_fault in ((600, False), (7200, True)):
        monkeypatch.setattr(checkup, "time", SimpleNamespace(time=lambda drift=drift: time.time() + drift))
        assert bool(check()["clock"]) == is_fault
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e8))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: (_ for _ in ()).throw(socket.gaierror()))
    found = check()
    assert "Close other programs" in found["memory"] and study.settings.address.host in found["name"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("faketime"), reason="needs faketime")
def test_a_clock_that_is_minutes_off_is_harmless(scripted_study):
    offsets = {"ana": "-20m", "bo": "+20m"}
    study = scripted_study(*offsets)
    study.server()
    for name, offset in offsets.items():
        study.labels(name, count=2)
        study.client(name, "--once", prefix=["faketime", "-f", offset]).finish()
    assert [each.answer for each in study.status().annotators] == [Outcome.NO_LABELS] * 2


@pytest.mark.slow
def test_a_client_works_through_a_web_proxy_that_alone_knows_the_name(scripted_study):
    port = free_port()
    study = scripted_study("ana", "bo", address=f"study.invalid:{port}", bind=f"127.0.0.1:{port}")
    study.server()
    file = study.labels("ana", count=2)
    with Relay(port, is_web_proxy=True, login=base64.b64encode(b"me:p@ss").decode()) as proxy:
        # With no model to try, it is spared the import of torch.
        check = ("check", study.kit("ana"), file, "--connect", "--model-dir", file.parent)
        assert "407" in study.run(*check, env={"HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}"}).finish(2)
        env = {"HTTPS_PROXY": f"http://me:p%40ss@127.0.0.1:{proxy.port}"}
        told = study.run(*check, env=env).finish(2)
        assert "The server accepts your kit" in told and "p%40ss" not in told
        study.client("ana", "--once", env=env).finish()
    assert study.status().annotators[0].answer == Outcome.NO_LABELS
