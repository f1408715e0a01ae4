"""What the operator's page describes: a study that follows a settings file, backup and restore, and systemd."""

import shutil
import signal
import sys
from pathlib import Path

import pytest

from flead.cli.provision import provision
from flead_common.errors import UserError
from flead_server.storage.folder import StudyFolder
from tests.deploy.containers import DEPLOY
from tests.server.monitoring.watching import run, tool


def test_a_settings_file_creates_the_study_once_and_then_updates_it(tmp_path, unloadable_model):
    folder, source = StudyFolder(tmp_path / "study"), tmp_path / "settings.yaml"
    source.write_text(f"labels: [yes, no]\nmodel: {unloadable_model}\n")
    assert provision(folder, source)
    authority = (folder.certs / "ca.crt").read_bytes()
    source.write_text(source.read_text() + "rounds: 20\n")
    assert not provision(folder, source)
    assert (folder.settings().labels, folder.settings().rounds) == (("yes", "no"), 20)
    assert (folder.certs / "ca.crt").read_bytes() == authority


def test_the_environment_places_the_links_behind_a_proxy(tmp_path, unloadable_model, monkeypatch):
    folder, source = StudyFolder(tmp_path / "study"), tmp_path / "settings.yaml"
    source.write_text(f"labels: [yes, no]\nmodel: {unloadable_model}\nweb_url: https://old.example.org\n")
    monkeypatch.setenv("FLEAD_WEB_BIND", "flead-links:9094")
    provision(folder, source)
    assert (str(folder.settings().web_bind), folder.settings().web_url) == (
        "flead-links:9094",
        "https://old.example.org/",
    )
    monkeypatch.setenv("FLEAD_WEB_URL", "https://new.example.org")
    provision(folder, source)
    monkeypatch.setenv("FLEAD_WEB_URL", "http://plain.example.org")
    with pytest.raises(UserError, match=r"^FLEAD_WEB_URL: .*https://"):
        provision(folder, source)
    assert folder.settings().web_url == "https://new.example.org/"


@pytest.mark.slow
def test_a_change_that_the_study_cannot_take_is_refused_and_not_written(scripted_study):
    study = scripted_study("ana", min_annotators=1)
    server = study.server()
    study.scripted("ana").answer(1)
    study.wait_for_round(1)
    server.kill()
    source, before = study.path / "settings.yaml", study.folder.study_yaml.read_text()
    source.write_text(before.replace("seed: 0", "seed: 1"))
    assert f"{source}: seed cannot change" in study.run("server", study.folder.path, "--settings", source).finish(2)
    assert study.folder.study_yaml.read_text() == before


def test_a_folder_in_place_of_the_settings_is_named(flead, tmp_path):
    assert f"--settings: {tmp_path} " in flead("server", tmp_path / "study", "--settings", tmp_path, status=2)
    assert not (tmp_path / "study").exists()


@pytest.mark.slow
def test_a_backup_restored_elsewhere_goes_on_in_the_middle_of_its_round(scripted_study, tmp_path):
    study = scripted_study("ana", "bo")
    server, ana = study.server(), study.scripted("ana")
    ana.answer(1)
    study.scripted("bo").answer(1)
    ana.answer(2, step=2)
    server.popen.send_signal(signal.SIGTERM)
    server.finish()
    run("tar", "-C", study.path, "-czf", tmp_path / "study.tgz", "study")
    shutil.rmtree(study.folder.path)
    run("tar", "-C", tmp_path, "-xzf", tmp_path / "study.tgz")
    restored = study.run("server", tmp_path / "study")
    restored.wait_for("Listening on")
    study.scripted("bo").answer(2, step=4)
    restored.wait_for("Round 2 is done, with updates from ana, bo")


def test_systemd_finds_no_fault_with_the_unit(tmp_path):
    unit = tmp_path / "flead@sentiment.service"
    installed = str(Path(sys.executable).parent)
    unit.write_text((DEPLOY / "systemd" / "flead@.service").read_text().replace("/opt/flead/bin", installed))
    # A key that systemd does not know is only a warning, on standard error.
    assert run("sh", "-c", '"$@" 2>&1', "-", tool("systemd-analyze"), "verify", unit) == ""
