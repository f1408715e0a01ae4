"""The upgrade of a study's folder, a settings file and a state folder, on variants of the files in `v1`."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from flead.cli.provision import provision
from flead_client.state import StateFolder
from flead_common.errors import UserError
from flead_common.seeds import digest
from flead_common.study.kit import Kit
from flead_common.study.migration import REMOVED_SETTINGS, SETTINGS_STEPS
from flead_common.study.settings import Settings
from flead_common.study.trained import unpack
from flead_common.study.training_config import TrainingConfig
from flead_server.monitoring.status import read_status
from flead_server.storage import migration
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import frozen_settings
from flead_server.storage.spool import Spool
from flead_server.storage.study_file import read_values
from tests.support.summing import Summer

STORED = Path(__file__).with_name("v1") / "study"
GROUP = "round2-c88d42bf001e9fd8"


def stored_study(path, old="", new=""):
    folder = StudyFolder(shutil.copytree(STORED, path))
    folder.study_yaml.write_text(folder.study_yaml.read_text("utf-8").replace(old, new), "utf-8")
    return folder


def contents(folder):
    files = (path for path in folder.path.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder.path): path.read_bytes() for path in files}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def test_every_value_is_written_out_and_the_old_settings_are_kept(tmp_path):
    folder = stored_study(tmp_path / "study")
    settings = folder.settings()
    assert read_values(folder.study_yaml).keys() == {entry.name for entry in fields(Settings)}
    assert (folder.path / "study.v1.yaml").read_bytes() == (STORED / "study.yaml").read_bytes()
    record = json.loads((folder.checkpoints / "round-000001" / "record.json").read_text())
    assert record["frozen"] == frozen_settings(settings)
    assert record["training"].keys() >= {entry.name for entry in fields(TrainingConfig)}
    assert Checkpoints(folder.checkpoints).open(1).record.sizes == {"1": 2}
    opened = Spool(folder.spool).open_round(GROUP)
    assert (opened.members, opened.labelled_at) == (("ana", "bo"), opened.opened_at)
    assert migration.FOLDER_STEPS.keys() == SETTINGS_STEPS.keys()


def test_the_sizes_of_rounds_that_early_records_lack_come_from_the_audit_log(tmp_path):
    folder = stored_study(tmp_path / "study")
    record = json.loads((folder.checkpoints / "round-000001" / "record.json").read_text())
    del record["version"], record["checksum"]
    record |= {"round": 2, "members": ["ana"]}
    write(folder.checkpoints / "round-000002" / "record.json", {"version": 1, **record, "checksum": digest(record)})
    folder.require()
    assert Checkpoints(folder.checkpoints).record(2).sizes == {"1": 2, "2": 1}


def test_a_study_that_never_named_its_privacy_stays_plain_and_an_ordered_one_trains_as_it_began(tmp_path):
    settings = stored_study(tmp_path / "study", "privacy: plain", "ordered: true").settings()
    assert (settings.privacy, settings.ordered, settings.is_scale) == ("plain", True, False)


@pytest.mark.parametrize("summed", [0, 1])
def test_a_secure_round_asks_again_and_is_a_repeat_if_its_sum_may_have_been_opened(tmp_path, summed):
    keys = "privacy: secure\nsecure_sum: anytime\nsecure_threshold: 4\nsecure_wait: 20s"
    folder = stored_study(tmp_path / "study", "privacy: plain", keys)
    before = json.loads((folder.spool / "round.json").read_text())
    write(folder.spool / "round.json", before | {"group": f"{GROUP}_5a"})
    for name in (f"spool/{GROUP}_5a-3.masked", f"spool/{GROUP}_5a-plan.json", "keys.json"):
        write(folder.path / name, {})
    write(folder.sum_log, {"version": 1, "updates": {"1": 1, "2": summed}, "scored": ["c88d"], "unopened": []})

    assert folder.settings().needed_updates == 4
    opened = Spool(folder.spool).open_round(GROUP)
    assert (opened.run, opened.members, opened.resenders) == (summed, ("ana", "bo"), ("bo",))
    assert opened.opened_at == opened.labelled_at == before["opened_at"]
    assert [path.name for path in folder.spool.iterdir()] == ["round.json"] and not (folder.path / "keys.json").exists()


def test_a_crash_at_any_write_leaves_a_folder_that_upgrades_to_the_same(tmp_path, monkeypatch):
    (whole := stored_study(tmp_path / "whole")).require()
    replace, left = Path.replace, 0

    def crashing(path, target):
        nonlocal left
        if (left := left - 1) == 0:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", crashing)
    # The journal, study.json, two of study.yaml, the roster, the open round and two records.
    for write_number in range(1, 9):
        folder, left = stored_study(tmp_path / str(write_number)), write_number
        with pytest.raises(KeyboardInterrupt):
            folder.require()
        folder.require()
        assert contents(folder) == contents(whole)


def test_a_fault_in_the_settings_is_named_and_nothing_changes(tmp_path):
    before = contents(folder := stored_study(tmp_path / "study", "rounds: 2", "rounds: two"))
    with pytest.raises(UserError, match=r"study\.yaml: rounds: 'two'"):
        folder.require()
    assert contents(folder) == before


def test_a_read_only_study_shows_its_status_as_it_is(scripted_study, tmp_path, monkeypatch):
    shutil.copytree(scripted_study().folder.certs, (folder := stored_study(tmp_path / "study")).certs)
    before = contents(folder)
    # The tests may run as root, whom no permission bit stops.
    monkeypatch.setattr(migration.os, "access", lambda *_: False)
    status = read_status(folder, folder.settings(), None)
    assert (status.round, status.open_round.updates) == (1, 1)
    assert contents(folder) == before and not list(folder.path.glob("*.lock"))


def test_an_old_settings_file_keeps_its_study_and_makes_no_new_one_unmended(tmp_path, unloadable_model):
    old, new = stored_study(tmp_path / "old"), StudyFolder(tmp_path / "new")
    lines = f"version: 1\nlabels: [good, bad, so-so]\nmodel: {unloadable_model}\nserver_optimizer: fedavgm\n"
    (source := tmp_path / "settings.yaml").write_text(lines + "secure_wait: 5s\n")
    assert not provision(old, source, (warnings := []).append)
    assert (old.settings().privacy, old.settings().start, old.settings().rounds) == ("plain", "random", 6)
    assert ["secure_wait:" in each and REMOVED_SETTINGS["secure_wait"] in each for each in warnings] == [True]
    old.study_yaml.write_text("rounds: [")
    assert not provision(old, source) and old.settings().privacy == "plain"

    with pytest.raises(UserError, match=r"settings\.yaml: secure_wait: .* Remove it"):
        provision(new, source)
    source.write_text(lines)
    assert provision(new, source) and new.settings().privacy == "secure"


def test_a_model_that_was_packed_without_its_defaults_unpacks():
    facts = {"version": 1, "recipe": {"tuning": "head"}, "temperature": 1.5, "preferences": [], "card": "A card"}
    _, finish, card = unpack(save({"bias": np.zeros(2, np.float32)}, {"flead": json.dumps(facts)}), 2)
    assert (finish.training_config, finish.temperature, card) == (
        TrainingConfig(tuning="head", order_weight=0),
        1.5,
        "A card",
    )


def entry(mark, **facts):
    return {
        "marks": [f"round-{mark}", f"scores-of-{mark}"],
        "seeds": [],
        "is_revealed": True,
        "is_opened": False,
    } | facts


@pytest.mark.parametrize(
    ("facts", "is_repeat", "is_spent"),
    [
        ({"is_opened": True}, True, True),
        ({"seeds": ["5a"]}, True, True),
        ({}, True, False),
        ({"seeds": ["5a"], "is_revealed": False}, False, False),
    ],
    ids=["opened", "end unknown", "abandoned", "seeds never sent"],
)
def test_what_may_be_in_an_opened_sum_is_spent(scripted_study, tmp_path, facts, is_repeat, is_spent):
    study = scripted_study("ana", privacy="secure", has_texts=True, open_sample=5)
    state = StateFolder(Kit.read(study.kit("ana")), tmp_path)
    write(state.path / "sums-v1" / "a.json", entry(1, **facts))
    write(state.path / "mask-v1.secret", "secret")
    with state.held():
        file = state.path / "sent.json"
        sent = json.loads(file.read_text()) if file.exists() else {"updates": {}, "sealings": {}}
    assert list(sent["updates"]) == ["round-1"] * is_repeat
    assert list(sent["sealings"]) == ["scores-of-1", "ballot"] * is_spent
    assert not {"sums-v1", "mask-v1.secret"} & {path.name for path in state.path.iterdir()}


@pytest.mark.slow
def test_an_update_that_was_in_an_old_sum_is_trained_with_secret_randomness(scripted_study):
    study = scripted_study(*(names := ("ana", "bo", "cy")), privacy="secure", rounds=1)
    states = [StateFolder(Kit.read(study.kit(name)), study.path / "state") for name in names]
    write(states[0].path / "sums-v1" / "a.json", entry(1, is_opened=True))
    write(states[1].path / "summed-v1" / "round-1", "")
    for state in states:
        with state.held():
            pass
    study.server()
    summers = [Summer(study, name) for name in names]
    for summer in summers:
        summer.finish()
    assert [summer.trainings for summer in summers] == [[True], [True], [False]]


def test_a_newer_state_folder_is_refused(scripted_study, tmp_path):
    state = StateFolder(Kit.read(scripted_study("ana").kit("ana")), tmp_path)
    write(state.path / "version", 99)
    with pytest.raises(UserError, match="newer version"), state.held():
        pass
