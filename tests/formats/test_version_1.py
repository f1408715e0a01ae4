"""What the first version of each format stored must open in every release. The files in `v1` are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from flead_common.study.kit import Kit
from flead_server.membership.administration import invite

STORED = Path(__file__).with_name("v1")


@pytest.fixture
def study(new_study, unloadable_model, flead):
    """Killed in round 2 of 2, with ana's update in the spool. Keys are not committed, so it gets new certificates."""
    study = new_study(unloadable_model)
    address = study.settings.address
    shutil.copytree(STORED / "study", study.folder.path, dirs_exist_ok=True)
    settings = study.folder.study_yaml
    settings.write_text(settings.read_text(encoding="utf-8").replace("localhost:9092", str(address)), encoding="utf-8")
    flead("renew", study.folder.path, "--new-ca")
    return study


def test_a_study_folder_and_a_kit_go_on_where_they_stopped(study, tmp_path):
    status = study.status()
    assert (status.round, status.open_round.updates, status.revoked) == (1, 1, ["cy"])
    assert [point.cross_entropy for point in status.curve] == [0.75]

    renewed = invite(study.folder, "bo", tmp_path / "renewed.kit", renew=True)
    keys = {key: str(getattr(renewed, key)) for key in ("address", "authority", "certificate", "key")}
    (tmp_path / "old.kit").write_text(json.dumps(json.loads((STORED / "kit-without-keys.json").read_text()) | keys))
    study.server()
    study.scripted("bo", Kit.read(tmp_path / "old.kit")).answer(2, step=5)
    # Round 1 moved 2, and round 2's mean moves 3 more, plus 0.9 of the stored momentum.
    assert study.wait_for_round(2).weights["bias"].tolist() == pytest.approx([2 + 3 + 0.9 * 2] * 3)
    assert len(study.audit("invited")) == 4


def test_a_stored_study_keeps_the_defaults_that_it_began_with(study, new_study, unloadable_model):
    def facts(of):
        return of.settings.privacy, of.settings.start, of.settings.class_counts, of.settings.order_weight

    assert facts(study) == ("plain", "random", False, 0)
    assert facts(new_study(unloadable_model)) == ("secure", "frequencies", True, 8)


@pytest.mark.parametrize("name", ["study.json", "annotators.json", "checkpoints/round-000001/record.json"])
def test_a_newer_version_is_refused_and_left_alone(study, flead, name):
    path = study.folder.path / name
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"version": 99}))
    assert "Upgrade FLEAD" in flead("server", study.folder.path, status=2)
    assert path.read_text() == newer
