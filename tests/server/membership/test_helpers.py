"""`flead invite --helper`, and a secure study that has only two annotators."""

import re

import pytest

from flead import Study
from flead_client.state import StateFolder
from flead_client.texts.assignment import AssignmentClient
from flead_common.errors import FleadError
from flead_common.study.kit import Kit
from tests.server.monitoring.watching import visits, words
from tests.support.summing import Summer

NAMES = ("ana", "bo", "cy")


@pytest.fixture
def invite(flead):
    def run(study, name, *flags, **options):
        return words(flead("invite", study.folder.path, name, "--out", study.path / name, *flags, **options))

    return run


def holders(study):
    return [(each.name, each.is_helper) for each in study.status().holders]


def test_a_helper_holds_the_key_and_is_no_annotator(scripted_study, invite):
    study = scripted_study(*NAMES, privacy="secure")
    assert "flead helper hal" in invite(study, "hal", "--helper")
    invite(study, "di")
    assert [(kit.is_helper, kit.holders) for kit in map(Kit.read, (study.path / "hal", study.path / "di"))] == [
        (True, ("hal",)),
        (False, ("hal",)),
    ]
    assert ([each.name for each in study.status().annotators], holders(study)) == ([*NAMES, "di"], [("hal", True)])


def test_a_plain_study_takes_no_helper(scripted_study, invite):
    study = scripted_study(*NAMES)
    assert "privacy: secure" in invite(study, "hal", "--helper", status=2)
    assert not (study.path / "hal").exists()


def test_a_third_helper_needs_the_place_of_a_revoked_one(scripted_study, invite, flead):
    study = scripted_study(*NAMES, privacy="secure").invite("hal", "ivy", helper=True)
    assert re.search(r"hal and ivy.*Revoke", invite(study, "jo", "--helper", status=2))
    output = words(flead("revoke", study.folder.path, "hal"))
    assert ("hal holds a key" in output, "stays in the model" in output, "once more" in output) == (True, False, False)
    assert "holds a key" not in flead("revoke", study.folder.path, "ana")
    invite(study, "jo", "--helper")
    assert holders(study) == [("ivy", True), ("jo", True)]


def test_a_name_keeps_its_role(scripted_study, invite, flead):
    study = scripted_study(*NAMES, privacy="secure").invite("hal", "ivy", helper=True)
    for flags in (["--renew"], ["--renew", "--helper"]):
        invite(study, "hal", *flags)
        assert Kit.read(study.path / "hal").is_helper
    assert "'ana' is the name of an annotator" in invite(study, "ana", "--renew", "--helper", status=2)
    for name in ("ana", "hal"):
        flead("revoke", study.folder.path, name)
    assert "'ana' is the name of an annotator" in invite(study, "ana", "--helper", status=2)
    assert "'hal' is the name of a helper" in invite(study, "hal", status=2)
    invite(study, "hal", "--helper")


def test_the_withdrawal_of_a_helper_costs_no_round_and_no_score(scripted_study, flead):
    study = scripted_study(*NAMES, privacy="secure", rounds=1, min_labels=1).invite("hal", helper=True)
    server = study.server()
    for each in [Summer(study, name) for name in ("hal", *NAMES)]:
        each.finish()
    server.finish()
    before = study.store.newest_record()
    assert (before.finished, len(before.curve)) == (True, 2)
    flead("withdraw", study.folder.path, "hal", "--yes")
    assert (study.store.newest_record(), study.status().withdrawn) == (before, ["hal"])
    assert "hal" not in study.folder.holders.read_text()


def test_a_helper_gets_no_texts(scripted_study):
    study = scripted_study(*NAMES, privacy="secure", has_texts=True, tuning="lora", overlap=1).invite(
        "hal", helper=True
    )
    (operator := Study(study.folder.path)).add([f"text {number}" for number in range(30)])
    assert [each.assigned for each in study.status().annotators] == [10] * 3
    kit = Kit.read(study.kit("hal"))
    assignment = AssignmentClient(kit, StateFolder(kit, study.path / "state"), dict)
    with operator.serve(), pytest.raises(FleadError, match="could not follow"):
        assignment.sync()
    assert assignment.current is None


@pytest.mark.parametrize("remedy", ["a third", "plain"])
def test_two_annotators_are_told_of_two_remedies_and_each_works(new_study, unloadable_model, invite, flead, remedy):
    study, warning = new_study(unloadable_model, min_labels=1), "Invite a third, or set privacy: plain"
    invite(study, "ana")
    assert warning not in flead.stderr
    invite(study, "bo")
    assert warning in flead.stderr
    assert warning in flead("status", study.folder.path)
    study.invite("ana", "bo", renew=True)
    if remedy == "plain":
        study.set(privacy="plain")
        study.invite("ana", "bo", renew=True).start_from().server()
        visits(study, "ana", "bo")
    else:
        study.start_from().server().wait_for("opens once 3 annotators are invited")
        visits(study.invite("cy"), "ana", "bo", "cy", "ana", "bo", "ana")
    assert study.wait_for_round(1).record.members == NAMES[: 2 if remedy == "plain" else 3]
    assert warning not in flead("status", study.folder.path)
    flead("revoke", study.folder.path, "bo")
    invite(study, "ana", "--renew")
    assert "plain" not in flead.stderr, "it can no longer change"
