"""Secure rounds of a study that hands out its texts."""

import shutil

import pytest

import flead
from flead_client.events import Need
from flead_client.state import StateFolder
from flead_client.texts.assignment import AssignmentClient
from flead_common.protocol.codes import Outcome
from flead_common.study.kit import Kit
from flead_server.monitoring.standings import Standing
from flead_server.texts.files import TextFiles
from tests.support.processes import wait_until

FOUR = ("ana", "bo", "cy", "di")


def with_texts(study):
    flead.Study(study.folder.path).add([f"text {number}" for number in range(20)])
    return study


def assignment_of(study, name, *, is_done=True):
    """With every text labelled."""
    kit, votes = Kit.read(study.kit(name)), {}
    share = AssignmentClient(kit, StateFolder(kit, study.path / "state"), lambda: votes)
    share.sync()
    votes.update({item.key: kit.terms.labels[name == "di"] for item in share.current.items})
    share.say_done(is_done)
    share.sync()
    return share


def send(study, *names):
    for name in names:
        study.visit(name, share=None if name == "hal" else assignment_of(study, name))


@pytest.fixture
def texts_study(scripted_study):
    return lambda *names, **settings: with_texts(
        scripted_study(*names, privacy="secure", has_texts=True, tuning="lora", rounds=1, final_wait="1h", **settings)
    )


def test_the_round_waits_for_a_late_joiner_who_is_still_labelling(served, texts_study):
    study = served(study=texts_study("ana", "bo", "cy"), helper="stays")
    send(study, "ana", "bo")
    study.invite("di")
    wait_until(lambda: "di" in study.audit("round_opened")[-1]["members"])
    client, _ = study.visit("di", share=assignment_of(study, "di", is_done=False))
    assert (client.last.need, study.status().annotators[-1].answer) == (Need.LABELS, Outcome.LABELLING)
    send(study, "cy")
    status = study.status()
    assert (status.open_round.updates, status.open_round.sum_step) == (3, "uploading")
    assert [each.name for each in status.having(Standing.LABELLING)] == ["di"]
    send(study, "di")
    assert study.wait_for_round(1).record.members == FOUR


def test_the_deadline_starts_with_the_first_reported_label(served, texts_study):
    study = served(study=texts_study(*FOUR, deadline="1h"), helper="stays")
    assert study.status().open_round.deadline_at is None
    assignment_of(study, "ana", is_done=False)
    assert wait_until(lambda: study.status().open_round.deadline_at) > study.status().open_round.opened_at + 3600


@pytest.mark.slow
def test_a_restored_backup_gives_no_second_total_of_the_open_sample(served, texts_study):
    study = served(study=texts_study(*FOUR, "ed", open_sample=5))
    totals, backup = TextFiles(study.folder).totals(1), study.path / "backup"
    send(study, "hal", *FOUR)
    study.server.stop()
    shutil.copytree(study.folder.path, backup)
    study.operator.revoke("di")
    served(study=study, helper=False)
    send(study, "ed", "hal")
    study.wait_for_round(1)
    first = totals.read_bytes()
    assert study.status().agreement.annotators == 4

    study.server.stop()
    shutil.rmtree(study.folder.path)
    shutil.copytree(backup, study.folder.path)
    # A client who remembered the revocation would hold the study, so this leaves the holder's record to stand alone.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("flead_server.membership.rollback.RollbackDetector.check_client", lambda *_: False)
        served(study=study, helper=False)
        for _ in range(2):
            if 1 not in study.store.rounds():
                send(study, *FOUR, "ed", "hal")
        study.wait_for_round(1)
    assert study.store.record(1).members == (*FOUR, "ed") and totals.read_bytes() == first
