"""`flead join`, as a command."""

import os
from dataclasses import replace

import psutil
import pytest

from flead_client.page.folder import LabelFolder
from tests.support.page import Requests, address_of, give_share
from tests.support.processes import Process, wait_until


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_labels_outlast_a_killed_process_and_join_alone_goes_on_offline(kit, tmp_path, flead, monkeypatch):
    monkeypatch.setenv("FLEAD_STATE_DIR", str(tmp_path))
    kit.write(path := tmp_path / "ana.kit")
    give_share(kit, tmp_path, ["one", "two", "three"])
    first = Process(tmp_path / "first.log", "join", path, "--no-browser", "--threads=1")
    try:
        own = Requests(address_of(first))
        own.post("consent")
        own.label("yes", "unsure")
        assert own.address in flead("join", "--no-browser")
        children = psutil.Process(first.popen.pid).children()
    finally:
        first.kill()
    path.unlink()
    second = Process(tmp_path / "second.log", "join", "--no-browser")
    try:
        own = Requests(address_of(second))
        assert own.answers() == ["yes", "unsure", None]
        own.wait_for(lambda state: "Offline" in state["activity"])
        assert own.label("no")["item"] is None
        own.post("quit")
        second.finish()
    finally:
        second.kill()
    assert children and wait_until(lambda: all(map(has_ended, children)))
    (folder,) = LabelFolder.all_in(tmp_path)
    assert folder.enrolment().flags == {"threads": "1"}
    if os.name == "posix":
        assert folder.path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("with_kit", "words"), [(True, "flead client"), (False, "flead join ana.kit")])
def test_with_nothing_to_show_it_says_what_to_type(kit, tmp_path, flead, with_kit, words):
    replace(kit, terms=replace(kit.terms, has_texts=False)).write(path := tmp_path / "a.kit")
    assert words in " ".join(flead("join", *[path] * with_kit, "--state-dir", tmp_path, status=2).split())
