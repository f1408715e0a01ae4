"""A backup that is older than a withdrawal or a revocation does not undo it in silence."""

import shutil

import pytest

from flead_client.events import Need
from flead_common.protocol.codes import State
from flead_common.protocol.revocation_digests import REVOKED, WITHDRAWN, digest_of, join_digests
from tests.support.processes import wait_until
from tests.support.summing import Summer


def undone(study, flead, command, witness):
    """Shuts ben out, lets the witness hear of it, and restores the folder. Returns the command that repeats it."""
    folder, backup = study.folder.path, study.path / "backup"
    again = (command, folder, "ben", *["--yes"] * (command == "withdraw"))
    shutil.copytree(folder, backup)
    flead(*again)
    server = study.server()
    Summer(study, witness, once=True).finish()
    server.kill()
    shutil.rmtree(folder)
    shutil.copytree(backup, folder)
    return again


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "witness", "fact"),
    [("withdraw", "ana", "withdrawn"), ("withdraw", "ben", "withdrawn"), ("revoke", "ana", "revoked")],
)
def test_the_study_is_held_until_the_operator_repeats_it(scripted_study, flead, tmp_path, command, witness, fact):
    study = scripted_study("ana", "ben", "cy", rounds=1, final_wait="0.01s")
    folder, again = study.folder.path, undone(study, flead, command, witness)

    server = study.server()
    server.wait_for("Round 1 of 1 is open")
    for name in (witness, "ana", "ben", "cy"):
        Summer(study, name, once=True).finish()
    server.wait_for(f"remembers that ben was {fact}")
    assert f"flead {command} {folder} ben" in flead("export", folder, tmp_path / "model", status=2)
    server.kill()
    server = study.server()
    server.wait_for("The study is held")
    wait_until(lambda: study.status().state == State.PAUSED)
    assert study.store.rounds() == [0]

    flead(*again)
    assert study.wait_for_round(1).record.members == ("ana", "cy")


def test_a_held_study_opens_no_round_and_asks_annotators_to_come_back(scripted_study, flead):
    study = scripted_study("ana", "ben", "cy", rounds=1, final_wait="0.01s")
    again = undone(study, flead, "revoke", "ana")
    # With too few invited, the witness is heard before any round opens.
    study.set(min_annotators=4)
    server = study.server()
    Summer(study, "ana", once=True).finish()
    server.wait_for("remembers that ben was revoked")
    server.kill()

    study.set(min_annotators=2)
    server = study.server()
    early = Summer(study, "cy", once=True)
    early.finish()
    assert (early.last.need, early.last.due, early.trainings) == (Need.RETURN, None, [])

    flead(*again)
    server.wait_for("Round 1 of 1 is open for ana, cy")
    for name in ("ana", "cy"):
        Summer(study, name, once=True).finish()
    assert study.wait_for_round(1).record.members == ("ana", "cy")


def test_one_who_is_invited_again_holds_nothing_up(scripted_study, flead):
    study = scripted_study("ana", "ben", "cy", rounds=1, final_wait="0.01s")
    flead("withdraw", study.folder.path, "ben", "--yes")
    study.set(min_annotators=3)
    server = study.server()
    for name in ("ana", "ben"):
        Summer(study, name, once=True).finish()
    study.invite("ben")
    server.wait_for("Round 1 of 1 is open")
    for name in ("ana", "ben", "cy"):
        Summer(study, name, once=True).finish()
    assert study.wait_for_round(1).record.members == ("ana", "ben", "cy")


def test_the_marks_fit_in_a_frame_and_withdrawals_come_first():
    withdrawn = [digest_of(WITHDRAWN, str(number)) for number in range(5)]
    kept = join_digests([*withdrawn, *(digest_of(REVOKED, str(number)) for number in range(100))])
    assert len(kept) <= 200
    assert kept.split()[-5:] == withdrawn
