"""`flead close`, and what `flead status` says before and after it."""

import io
import re

import pytest

from flead import Study
from flead_common.errors import UserError
from flead_server.membership.administration import set_paused
from flead_server.monitoring.closing import close_round
from flead_server.monitoring.recent import recent_events
from tests.server.monitoring.watching import status_with, visits, words
from tests.support.processes import wait_until
from tests.support.summing import Summer

NAMES = ("ana", "bo", "cy", "di")


def told(flead, command, study, *flags, **options):
    return words(flead(command, study.folder.path, *flags, **options))


@pytest.mark.slow
def test_it_says_who_would_be_left_out_and_closes_only_after_a_yes(scripted_study, flead, monkeypatch):
    study = scripted_study(*NAMES, quorum=3)
    assert "No round is open" in told(flead, "close", study, "--yes", status=2)
    study.server().wait_for("is open for")
    assert re.search(r" 0 updates.* 1\b", told(flead, "close", study, "--yes", status=2))
    for name in ("ana", "bo"):
        study.scripted(name).answer(1)
    for typed, status in [("no\n", 1), ("", 2), ("yes\n", 0)]:
        assert (study.status().open_round.is_closed, study.audit("cut_short")) == (False, [])
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        told(flead, "close", study, status=status)
        forecast = words(flead.stdout).partition("Stop waiting?")[0]
        assert re.search(r"without cy and di\..*quorum.* 3\b", forecast)
    assert study.wait_for_round(1).record.members == ("ana", "bo")
    assert [each.name for each in study.status().annotators if each.in_model] == ["ana", "bo"]

    study.scripted("cy").answer(2)
    assert (study.status().open_round.is_closed, study.status().quorum) == (False, 3)
    with pytest.raises(UserError, match="Round 1 has closed by itself meanwhile"):
        close_round(study.folder, expected=1)
    closing = Study(study.folder.path).close()
    assert (closing.round, closing.included, closing.left_out) == (2, ["cy"], ["ana", "bo", "di"])
    assert study.wait_for_round(2).record.members == ("cy",)


def test_a_round_that_is_closed_while_paused_and_down_waits_for_both_to_end(scripted_study, flead):
    study = scripted_study(*NAMES[:2])
    server = study.server()
    study.scripted("ana").answer(1)
    server.kill()
    set_paused(study.folder, True)
    output = told(flead, "close", study, "--yes")
    assert all(f"{command} {study.folder.path}" in output for command in ("resume", "server"))
    status = told(flead, "status", study)
    assert re.search(r"Cut short.*'flead close'.*'flead server'", status)
    study.server()
    assert "after 'flead resume'" in status_with(flead, study, "rounds done. Paused")
    assert study.store.rounds() == [0]
    set_paused(study.folder, False)
    assert study.wait_for_round(1).record.members == ("ana",)


@pytest.mark.slow
def test_a_secure_round_needs_three_updates_and_its_key_holders_even_so(scripted_study, flead):
    study = scripted_study(*NAMES, "ed", privacy="secure", holders="ana,bo", min_labels=1)
    study.server()
    visits(study, "bo", "ana", "cy")
    assert re.search(r" 2 updates.* 3\b", told(flead, "close", study, "--yes", status=2))
    visits(study, "di")
    status_with(flead, study, r"without ed\b[^.]*'flead close'", "ana and bo must connect")
    output = told(flead, "close", study, "--yes")
    assert "without ed." in output
    assert "once ana and bo" in output
    assert "only for ana and bo" in told(flead, "close", study, "--yes", status=2)
    visits(study, "bo")
    status_with(flead, study, r"for ana \(holds a key\)\.", r"Ask ana to .*holders in study\.yaml")
    assert [each.name for each in study.status().holders if each.is_awaited] == ["ana"]
    visits(study, "ana")
    assert study.wait_for_round(1).record.members == NAMES


@pytest.mark.slow
@pytest.mark.parametrize("is_helper_there", [True, False])
def test_the_final_scoring_stops_waiting_and_keeps_the_scores_that_can_be_opened(
    scripted_study, flead, is_helper_there
):
    study = scripted_study(*NAMES, privacy="secure", rounds=1, final_wait="1h", min_labels=1).invite("hal", helper=True)
    server = study.server()
    visits(study, "hal", *NAMES, "hal")
    study.wait_for_round(1)
    visits(study, *NAMES[:3])
    if is_helper_there:
        helper = Summer(study, "hal")
        wait_until(lambda: study.status().holders[0].online)
    else:
        visits(study, "di")
        status_with(flead, study, r"hal \(holds a key\).*no score.* hal [^.]*'flead helper'")
    output = told(flead, "close", study, "--yes")
    assert ("without di" in output, "if every key holder (hal) is online now" in output) == (is_helper_there, True)
    if is_helper_there:
        helper.finish()
    server.finish()
    assert [(point.round, point.annotators) for point in study.status().curve] == [(0, 4), (1, 3)][
        : 1 + is_helper_there
    ]
    assert [entry["is_final"] for entry in study.audit("cut_short")] == [True]
    assert any("final scoring" in each.text for each in recent_events(study.folder, None, 20))
    assert "No round is open" in told(flead, "close", study, "--yes", status=2)
