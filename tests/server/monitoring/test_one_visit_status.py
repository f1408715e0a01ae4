"""What the operator of a one-visit study is told, by commands and by the live page."""

import io
import re

import pytest

import flead
from flead_client import wording
from flead_common.errors import UserError
from flead_common.protocol.codes import State
from flead_server.storage.identity import settle_terms
from flead_server.texts.vectors import Reading, TextVectors
from tests.server.monitoring.watching import status_with, words
from tests.support.processes import PATIENCE, free_port, wait_until
from tests.support.served import FOUR, texts
from tests.support.tiny import labelled, write_labels

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
ROWS = texts(60)


@pytest.fixture
def said(flead):
    """Both streams, since an unconfirmed command has its forecast on one and its error on the other."""

    def run(*arguments, **options):
        flead(*arguments, **options)
        return words(flead.stdout + flead.stderr)

    return run


@pytest.fixture
def shows(flead):
    """The words of `flead status`, once it has all of these phrases."""
    return lambda served, *phrases: status_with(flead, served.study, *map(re.escape, phrases))


@pytest.fixture
def sent(one_visit):
    """Makes a study in which these have sent the answers to 40 texts, and the model is fitted."""

    def make(*names, **settings):
        served = one_visit(*names, overlap=None, **settings)
        served.add(ROWS[:40])
        served.serve()
        served.send(ROWS[:40], *names)
        served.settle(1)
        return served

    return make


def test_from_the_reading_to_a_late_upload(one_visit, said, shows, visit):
    served = one_visit(*FOUR, "ed", overlap=None)
    path = served.study.folder.path
    served.add(ROWS[:40], is_read=False)
    served.serve()
    assert served.study.status().one_visit.reading == Reading(0, 40)
    assert "read 0 of 40" in said("status", path)
    page = visit(wait_until(lambda: served.study.status().monitor))
    expect(page.locator("#tiles .card").first).to_contain_text("Texts read by the server0 of 40")

    TextVectors(served.files, served.study.settings).read_texts()
    served.send(ROWS[:40], *FOUR[:3])
    served.send(write_labels(served.study.path / "ed.csv", labelled(60)[:25]), "ed", done=False)
    shows(served, "for di (never connected) and ed (labelling).")
    closing = said("close", path, "--yes")
    assert "It would go on without di and ed. They can still send afterwards, but" in closing
    assert served.settle(1) == {**dict.fromkeys(FOUR[:3], 40), "di": 0, "ed": 0}

    served.send(ROWS[:40], "di", "ana")
    status = shows(served, "di offline 40 of 40 labelled; sent late, and waits for 2 more annotators; not in the model")
    assert " 120 answers of 3 annotators." in status and "epsilon 3 and delta 1e-06" in status
    wait_until(lambda: (staying := served.study.status().staying) and "ed" in staying.unfetched)
    assert "What di sent late cannot enter the model before a further 2 annotators have sent" in status
    assert "lacks this many answers that have been given: ed (25)" in status and "own estimate" in status
    assert "round" not in status.lower() and "too few labels" not in status
    assert "Late uploads are opened once 3 have come" in said("close", path, "--yes", status=2)
    expect(page.locator("h1")).to_have_text("Finished: 'flead export' writes the model")
    expect(page.locator(".done li")).to_contain_text("sent late, and waits for 2 more annotators")
    expect(page.locator("#in-model")).to_contain_text("120 answers of 3 annotators. Each answer is protected")
    assert "round" not in page.locator("body").inner_text().lower()


def test_a_withdrawal_waits_for_the_key_holder_alone_and_no_model_is_exported_meanwhile(sent, said, shows, tmp_path):
    served = sent(*FOUR)
    path = served.study.folder.path
    told = said("withdraw", path, "bo", "--yes")
    assert "out of 1 sum and fits the model anew, once hal has connected with the key. Nobody else needs" in told
    assert "round" not in told and "must connect again" not in told
    receipt = " ".join(next(served.study.folder.receipts.iterdir()).read_text().split())
    assert "their answers were still in 1 stored sum" in receipt and "holds none of their updates" not in receipt

    wait_until(lambda: served.study.status().state == State.TRAINING)
    shows(served, "Waiting for hal to take the answers of bo out.", "Ask hal to run 'flead helper'")
    with pytest.raises(UserError, match=r"no model to export .* take the leaver's answers out"):
        served.operator.export(tmp_path / "model")
    assert "cannot go on without that" in said("close", path, "--yes", status=2)

    served.help()
    served.operator.wait(timeout=PATIENCE)
    served.operator.export(tmp_path / "model")
    card = (tmp_path / "model" / "README.md").read_text()
    assert '120 answers ("unsure" included) of 3 annotators' in card and "epsilon 3 and delta 1e-06" in card
    assert not [word for word in ("lora", "averaged", "fine-tuned", "holdout", "| Round") if word in card]
    assert not served.study.status().one_visit.leaving


@pytest.mark.parametrize(
    ("names", "revoked", "why"),
    [(FOUR[:3], [], "too few senders are left in it"), (FOUR, ["hal"], "without the key of hal")],
)
def test_the_loss_of_a_whole_sum_is_foretold(sent, said, monkeypatch, names, revoked, why):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    served = sent(*names)
    path = served.study.folder.path
    for name in revoked:
        assert "a later withdrawal deletes the whole sum" in said("revoke", path, name)
    told = said("withdraw", path, "bo", status=2)
    assert f"{why}. The model then loses {40 * (len(names) - 1)} answers of ana" in told
    assert served.study.status().one_visit.answers == 40 * len(names)

    said("withdraw", path, "bo", "--yes")
    wait_until(lambda: not served.study.status().one_visit.leaving)
    assert served.study.status().one_visit.answers == 0
    status = said("status", path)
    assert "A withdrawal deleted a sum with answers of ana" in status and "privacy: plain" not in status
    receipt = " ".join(next(served.study.folder.receipts.iterdir()).read_text().split())
    assert "never opened alone" in receipt and "twice the noise" not in receipt
    if not revoked:
        assert served.send(ROWS[:40], "ana") == [wording.ANSWERS_DELETED]
        assert served.study.status().one_visit.needs_other_holders
        # With the server down, the round loses its holders before the new one has a key, and cannot open again.
        served.server.stop()
        said("revoke", path, "hal")
        served.study.invite("hu", helper=True)
        with served.operator.serve():
            flead.helper(served.study.kit("hu"), once=True, state_dir=served.study.path / "state")
            wait_until(lambda: not served.study.status().one_visit.needs_other_holders)
    served.study.set(epsilon=50)
    with pytest.raises(UserError, match="epsilon cannot change"):
        settle_terms(served.study.folder, served.study.settings)


def test_a_batch_reopens_the_study_without_rounds_and_a_revoked_annotator_stays_in_the_model(sent, said, tmp_path):
    served = sent(*FOUR)
    path = served.study.folder.path
    assert "Their answers in opened sums stay in the model" in said("revoke", path, "bo")
    (tmp_path / "more.txt").write_text("\n".join(row["text"] for row in ROWS[40:]))
    assert "rounds" not in said("add", path, tmp_path / "more.txt") and served.study.settings.rounds == 1
    TextVectors(served.files, served.study.settings).read_texts()
    wait_until(lambda: served.study.status().state == State.TRAINING)
    served.send(ROWS, *(staying := ("ana", "cy", "di")))
    assert served.settle(2) == dict.fromkeys(staying, 60)
    assert " 220 answers of 4 annotators." in said("status", path)


def test_those_who_never_came_groups_and_why_the_server_stays_up(one_visit, said, shows, visit):
    served = one_visit("alone", overlap=None, web_bind=f"127.0.0.1:{free_port()}")
    path = served.study.folder.path
    served.study.invite("m1", "m2", "m3", group="mild").invite("s1", group="stern")
    served.operator.invite_by_link("s2", group="stern")
    served.add(ROWS[:40])
    served.serve()
    served.send(ROWS[:40], "m1", "m2", "m3", "s1")
    status = shows(served, "waiting for alone (never connected) and s2 (link not used)")
    assert "labelling" not in status
    assert "Ask alone to connect. Ask s2 to open their link." in status
    assert "mild m1, m2 and m3; 3 of 3 have sent; no model stern s1 and s2; 1 of 2 have sent; no model" in status
    assert "The group stern has 2 annotators, and a model of its own needs three" in status
    page = visit(wait_until(lambda: served.study.status().monitor))
    expect(page.locator(".absent li")).to_contain_text(["has not connected yet", "has not used their link yet"])

    said("close", path, "--yes")
    served.settle(1)
    status = shows(served, "The server stays up", "to answer links")
    assert "sent late" not in status
    assert "What s1 sent cannot enter the model" in status and "even if they came in time" in status
    expect(page.locator("#group-lines li")).to_contain_text(["m3; 3 of 3 have sent; has a model", "s2; 1 of 2"])
    expect(page.locator("#advice")).to_contain_text("to answer links")
