"""`flead join`, as a command."""

import os
import webbrowser
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import psutil
import pytest

from flead_client.page.folder import LabelFolder
from flead_common import files
from tests.support.page import Requests, address_of, give_share
from tests.support.processes import Process, wait_until


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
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
        own.label("no")
        assert own.get("state")["headline"] == "Say when you have finished"
        own.post("quit")
        second.finish()
    finally:
        second.kill()
    assert children and wait_until(lambda: all(map(has_ended, children)))
    (folder,) = LabelFolder.all_in(tmp_path)
    assert folder.enrolment().flags == {"threads": "1"}
    if os.name == "posix":
        assert folder.path.stat().st_mode & 0o077 == 0


def test_the_browser_is_given_a_private_file_and_not_the_secret(page, kit, tmp_path, flead, monkeypatch):
    own, opened = page(["one"]), []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    flead("join", "--state-dir", tmp_path)
    (address,) = opened
    opener = Path(url2pathname(urlsplit(address).path))
    assert own.address.split("/")[3] not in address and f"url={own.address}" in opener.read_text()
    assert os.name != "posix" or opener.stat().st_mode & 0o077 == 0


def test_a_file_is_replaced_once_the_other_process_has_closed_it(tmp_path, monkeypatch):
    """As on Windows, which refuses until then."""
    refusals, real = [PermissionError(13, "Access is denied")] * 5, Path.replace

    def replace_unless_open(source, target):
        if refusals:
            raise refusals.pop()
        return real(source, target)

    monkeypatch.setattr(files, "_PAUSES", [0] * 3)
    monkeypatch.setattr(Path, "replace", replace_unless_open)
    (path := tmp_path / "share.json").write_bytes(b"old")
    with pytest.raises(PermissionError):
        files.write_file(path, b"new")
    assert path.read_bytes() == b"old"
    files.write_file(path, b"new")
    assert path.read_bytes() == b"new" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("with_kit", "words"), [(True, "flead client"), (False, "flead join ana.kit")])
def test_with_nothing_to_show_it_says_what_to_type(kit, tmp_path, flead, with_kit, words):
    replace(kit, terms=replace(kit.terms, has_texts=False)).write(path := tmp_path / "a.kit")
    assert words in " ".join(flead("join", *[path] * with_kit, "--state-dir", tmp_path, status=2).split())
