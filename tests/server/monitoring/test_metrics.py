"""`/metrics` on a real server."""

import math

import pytest

from flead_common.protocol.codes import Outcome, Refusal
from flead_common.study.kit import Kit
from flead_server.membership.administration import revoke
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.storage.stored import store
from tests.server.monitoring.watching import metrics, page_url, request, run

SINCE_THE_START = ("flead_transfer", "flead_training", "flead_warnings")
SETTLED = {
    "annotators_connected": 3,
    "annotators_invited": 3,
    "annotators_answered": 2,
    "state:training": 1,
    "training_duration_seconds_count": 5,
    "rejections_total:not_finite": 1,
    "refusals_total:revoked": 1,
}
"""What the server counts last in `eventful`. It may answer a client before it has counted that."""
OF_THE_MOMENT = ("flead_process", "flead_disk", "flead_annotators_connected", "flead_annotators_working")


def eventful(scripted_study):
    """Round 1 is done. In round 2, ana has sent an update, bo's was dropped, cy is at work, and di is revoked."""
    study = scripted_study("ana", "bo", "cy", "di", deadline="1d", rounds=5)
    server = study.server()
    ana, bo, cy, di = annotators = [study.scripted(name) for name in ("ana", "bo", "cy", "di")]
    for annotator, loss in zip(annotators, (8.0, 12.0, 16.0, 24.0), strict=True):
        annotator.answer(1, labels=20, correct=15, loss=loss)
    ana.answer(2)
    assert bo.answer(2, step=math.nan) == Outcome.NOT_FINITE
    cy.fetch(2)
    revoke(study.folder, "di")
    assert di.refusal() == Refusal.REVOKED
    return study, server


def test_the_metrics_describe_the_study(scripted_study):
    study, server = eventful(scripted_study)
    found = metrics(server, **SETTLED)
    record = study.store.open(1).record
    expected = {
        "round": 1,
        "rounds_planned": 5,
        "state:paused": 0,
        "annotators_working": 1,
        "annotators_absent": 0,
        "round_updates": 1,
        "round_waiting_for_holders": 0,
        "quorum": 2,
        "round_deadline_timestamp_seconds": found["flead_round_opened_timestamp_seconds"] + 86400,
        "round_duration_seconds_count": 1,
        "round_duration_seconds_sum": record.seconds,
        "last_round_duration_seconds": record.seconds,
        "rejections_total:late": 0,
        "heldout_round": 0,
        "heldout_cross_entropy": 0.75,
        "heldout_accuracy_ratio": 0.75,
        "heldout_labels": 80,
        "checkpoint_timestamp_seconds": record.time,
        "certificate_expiry_timestamp_seconds:kit": Kit.read(study.kit("ana")).expires.timestamp(),
    }
    assert {name: found[f"flead_{name}"] for name in expected} == expected
    weights = study.store.open(1).weights
    size = sum(values.nbytes for values in weights.values())
    assert found["flead_transfer_bytes_total:sent"] > 7 * size
    assert found["flead_transfer_bytes_total:received"] > 6 * size
    assert all(name.startswith("flead_") for name in found)


def test_the_first_scrape_after_a_crash_is_right(scripted_study):
    study, server = eventful(scripted_study)
    before = metrics(server, **SETTLED)
    server.kill()
    server = study.server()
    after = metrics(server)

    def lasting(found):
        changing = (*SINCE_THE_START, *OF_THE_MOMENT, "flead_annotators_absent", "flead_state")
        return {name: value for name, value in found.items() if not name.startswith(changing)}

    assert lasting(after) == lasting(before)
    assert (after["flead_annotators_connected"], after["flead_annotators_absent"]) == (0, 1)
    assert not any(value for name, value in after.items() if name.startswith(SINCE_THE_START))


def test_a_thousand_annotators_have_the_series_of_two(scripted_study):
    study = scripted_study("ana", "bo")
    server = study.server()
    few = metrics(server, annotators_absent=2)
    ana = Roster(study.folder.roster).invited()["ana"]
    crowd = [RosterEntry(f"worker-{node}", node, {f"{node}": ana.expires}, ana.terms) for node in range(2, 1002)]
    server.kill()
    store(study.folder.roster, {"annotators": [vars(annotator) for annotator in crowd]})
    (study.folder.spool / "round.json").unlink()
    assert metrics(study.server(), annotators_absent=1000).keys() == few.keys()
    assert len(few) < 120


def test_promtool_finds_no_fault_with_the_names(scripted_study):
    _, server = eventful(scripted_study)
    metrics(server, heldout_labels=80)
    run("promtool", "check", "metrics", input=request(page_url(server) + "metrics").text)


def test_one_annotator_alone_has_no_scores_anywhere(scripted_study):
    study = scripted_study("ana", min_annotators=1)
    server = study.server("--json")
    study.scripted("ana").answer(1, labels=7351937, correct=4177329, loss=5903417.0, examples=8219653)
    assert not [name for name in metrics(server, round=1) if "heldout" in name]
    page = request(page_url(server) + "status.json").text
    for figure in ("7351937", "4177329", "5903417", "8219653", str(5903417 / 7351937)[:6], str(4177329 / 7351937)[:6]):
        assert not any(f": {figure}" in text or f":{figure}" in text for text in (page, server.output))


@pytest.mark.parametrize("route", ["metrics", "status.json"])
def test_a_damaged_folder_is_reported_and_the_server_stays_live(scripted_study, route):
    study = scripted_study("ana", "bo")
    server = study.server()
    study.scripted("ana").wait(lambda notice: notice.asked)
    study.folder.roster.write_text("{")
    reply = request(page_url(server) + route)
    assert (reply.status, "annotators.json" in reply.text) == (503, True)
    assert request(page_url(server) + "healthz").status == 200
    assert "Traceback" not in server.output
