"""An `init` that is refused, at whatever point, leaves nothing behind, so that the retry works."""

import errno
import os
from itertools import count
from pathlib import Path

import pytest

from flead import Study
from flead.cli.provision import provision
from flead_common.errors import UserError
from flead_server.storage.folder import StudyFolder
from flead_server.texts import adding


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def failing_at(number, function):
    calls = count()

    def call(*arguments):
        if next(calls) == number:
            raise OSError(errno.ENOSPC, "No space left on device")
        return function(*arguments)

    return call


@pytest.mark.parametrize("step", [(os, "fsync"), (Path, "rename")], ids=["writing", "moving"])
@pytest.mark.parametrize(("place", "from_settings"), [("new/study", False), (".", False), ("empty", True)])
def test_a_disk_that_fills_up_at_any_write_leaves_all_as_it_was(
    tmp_path, monkeypatch, unloadable_model, step, place, from_settings
):
    for name in ("empty", "texts"):
        (tmp_path / name).mkdir()
    (guidelines := tmp_path / "texts" / "guidelines.md").write_text("Be kind.")
    (settings := tmp_path / "settings.yaml").write_text("labels: [good, bad]")
    before, mount, path = contents(tmp_path), (tmp_path / "empty").stat().st_ino, tmp_path / place
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for number in count():
        with monkeypatch.context() as patch:
            patch.setattr(*step, failing_at(number, getattr(*step)))
            try:
                if from_settings:
                    provision(StudyFolder(path), settings)
                else:
                    Study.create(
                        path, ["good", "bad"], texts=["one", "two"], guidelines=guidelines, model=unloadable_model
                    )
                break
            except OSError:
                assert contents(tmp_path) == before
    assert number >= 5 and Study(path).settings.labels == ("good", "bad")
    assert (tmp_path / "empty").stat().st_ino == mount and not list(tmp_path.rglob("*.partial"))


def test_a_refusal_of_the_texts_comes_before_the_study(tmp_path, monkeypatch, unloadable_model):
    monkeypatch.setattr(adding, "MOST_ITEMS", 1)
    with pytest.raises(UserError, match="Add fewer"):
        Study.create(tmp_path / "study", ["good", "bad"], texts=["one", "two"])
    assert not contents(tmp_path)
    assert Study.create(tmp_path / "study", ["good", "bad"], texts=["one"], model=unloadable_model).add().total == 1


def test_no_file_of_the_operators_is_replaced(tmp_path):
    (tmp_path / "study.json").write_text("mine")
    with pytest.raises(UserError, match=r"study\.json exists"):
        Study.create(tmp_path, ["good", "bad"])
    assert contents(tmp_path) == {tmp_path / "study.json": b"mine"}
