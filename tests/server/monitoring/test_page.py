"""The live page, in Chromium. Each test leaves a screenshot in its temporary folder."""

import json
import math
import re
import shutil
import signal
import time
from collections import Counter
from dataclasses import asdict, replace
from urllib.parse import urlsplit

import pytest

from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer
from flead_common.tables import Item
from flead_server.membership.administration import revoke, set_paused
from flead_server.membership.rollback import RollbackDetector
from flead_server.storage import stored
from flead_server.storage.spool import OpenRound
from flead_server.texts.files import TextFiles, write_batch
from flead_server.texts.open_sample import OpenTotals, write_totals
from tests.server.monitoring.past import scored, with_rounds, with_texts
from tests.server.monitoring.watching import drawn, metrics, page_url, request, status_with, visits, words
from tests.support.processes import free_port
from tests.support.scripted import moved

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = ("<b>x</b>", "<img src=x onerror=alert(1)>")


def is_too_wide(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@pytest.mark.slow
def test_the_page_follows_three_annotators_and_keeps_their_names_text(scripted_study, visit):
    names = (*MARKUP, "W" * 64)
    study = scripted_study(*names, labels=["<i>good</i>", "bad & worse"], rounds=4)
    server = study.server()
    page = visit(page_url(server))
    expect(page.locator(".absent li")).to_have_text(sorted(names))
    expect(page.locator("#cross_entropy")).to_have_text("The curve starts once two models have been scored.")
    annotators = [study.scripted(name) for name in names]
    for number, losses in enumerate([(17, 22, 27), (11, 16, 21), (7, 12, 17)], 1):
        for annotator, loss in zip(annotators, losses, strict=True):
            annotator.answer(number, loss=float(loss), correct=20 - loss // 2)
    annotators[0].answer(4, step=math.nan)
    annotators[2].answer(4)
    annotators[1].close()

    expect(page.locator("h1")).to_have_text(f"Round 4 is waiting for {MARKUP[1]} (offline) and {MARKUP[0]} (no update)")
    expect(page.locator("#cross_entropy circle title")).to_have_text(
        [f"Round {number}: {value} on 60 labels" for number, value in enumerate(["1.100", "0.800", "0.600"])]
    )
    expect(page.locator("#tiles .figure")).to_have_text(["3 of 4", "1 of 3", "2 of 3", "0.600 ▼ down 0.200"])
    expect(page.locator(".stuck li")).to_contain_text(f"{MARKUP[0]}dropped: it holds a NaN")
    expect(page.locator("#events .bad")).to_contain_text(f"Did not use the update of {MARKUP[0]}")
    expect(page.locator("#labels li")).to_have_text(["<i>good</i>", "bad & worse"])
    assert page.locator("b, main img, #labels i").count() == 0
    heights = [float(dot.get_attribute("cy")) for dot in page.locator("#cross_entropy circle").all()]
    assert (heights[1] - heights[0]) / (heights[2] - heights[1]) == pytest.approx(1.5)
    page.set_viewport_size({"width": 380, "height": 800})
    assert not is_too_wide(page)


@pytest.mark.slow
def test_with_two_hundred_annotators_the_awaited_come_first(scripted_study, visit):
    names = [f"worker-{number:03}" for number in range(200)]
    study = scripted_study(*names)
    server = study.server()
    server.wait_for("is open for")
    annotators = [study.scripted(name) for name in names[:195]]
    for annotator in annotators[:180]:
        annotator.answer(1)
    message = annotators[180].fetch(1)
    annotators[180].send(Answer(Outcome.NO_LABELS).reply_to(message))
    page = visit(page_url(server))
    expect(page.locator("h1")).to_have_text("Round 1 is waiting for 19 annotators (offline: 5, working: 14)")
    expect(page.locator(".group h3 span")).to_have_text(["1", "5", "14", "180"])
    expect(page.locator(".absent li")).to_have_text(names[195:])
    expect(page.locator(".absent")).to_be_in_viewport()
    assert page.locator("#events li").count() < 10
    assert not is_too_wide(page)
    asked = request(page_url(server) + "page.json").text
    assert (names[15] in asked, names[100] in asked) == (True, False)
    assert len(json.loads(request(page_url(server) + "status.json").text)["annotators"]) == 200
    page.get_by_role("searchbox").fill("WORKER-179")
    expect(page.locator(".group li")).to_have_text(["worker-179"])
    page.get_by_role("searchbox").clear()


@pytest.mark.slow
def test_the_page_takes_a_token_and_says_when_the_server_is_gone(scripted_study, visit):
    study, env = scripted_study("ana"), {"FLEAD_MONITOR_TOKEN": "0123456789abcdef"}
    server = study.server("--monitor", f"127.0.0.1:{free_port()}", env=env)
    url = page_url(server)
    page = visit(url.replace("//", "//anyone:0123456789abcdef@"))
    expect(page.locator("h1")).to_have_text("Round 1 opens once 2 annotators are invited")
    server.kill()
    expect(page).to_have_title("Connection lost: 0 of 6 rounds · FLEAD")
    expect(page.locator("#lost")).to_contain_text("The server does not answer. This is the study as it stood at")
    study.invite("bo").server("--monitor", urlsplit(url).netloc, env=env)
    expect(page.locator("h1")).to_have_text("Round 1 is waiting for ana (offline) and bo (offline)")
    expect(page.locator("#lost")).to_be_hidden()


@pytest.mark.slow
def test_eight_open_pages_end_on_the_final_curve_when_the_server_exits(scripted_study, browser):
    study = scripted_study("ana", "bo", rounds=1)
    server = study.server()
    with browser.new_context() as window:
        pages, failed = [drawn(window.new_page(), page_url(server)) for _ in range(8)], Counter()
        window.on("requestfailed", lambda request: failed.update([request.frame.page]))
        for page in pages:
            expect(page.locator("#state")).to_have_text("training")
        annotators = [study.scripted(name) for name in ("ana", "bo")]
        for number, loss in [(1, 20.0), (2, 10.0)]:
            for annotator in annotators:
                annotator.answer(number, loss=loss)
        for annotator in annotators:
            annotator.close()
        server.finish()
        for page in pages:
            # A page asks again only once it has drawn what the first failure means.
            while failed[page] < 2:
                window.wait_for_event("requestfailed")
            assert (page.title(), page.locator("#lost").is_hidden()) == ("Finished: 1 of 1 rounds · FLEAD", True)
            assert page.locator("#cross_entropy circle title").last.text_content() == "Round 1: 0.500 on 40 labels"


@pytest.mark.slow
def test_the_page_says_how_good_the_model_is_and_why_it_is_that_round(scripted_study, visit, flead):
    study = scripted_study("ana", "bo", "cy", "di", "ed", labels=["no", "<b>maybe</b>", "yes"], rounds=6)
    more = (90, 30, 10)
    with_rounds(study, scored(1.1), scored(0.95), scored(0.7, more), scored(0.9, more), members={1: 2})
    study.invite("left", "shut out")
    revoke(study.folder, "shut out")
    flead("withdraw", study.folder.path, "left", "--yes")
    set_paused(study.folder, True)
    server = study.server()
    page = visit(page_url(server))
    expect(page).to_have_title("Paused: 3 of 6 rounds · FLEAD")
    expect(page.locator("#quality dd")).to_have_text(["0.700", "0.790", "0.336"])
    expect(page.locator("#quality tbody tr")).to_have_text(["yes100.000", "<b>maybe</b>300.500", "no900.600"])
    expect(page.locator("#export")).to_contain_text("writes round 2: the latest that is better than guessing; the held")
    expect(page.locator("#warnings p")).to_contain_text(["1 (2 of 5) closed on a"])
    expect(page.locator("#tiles")).to_contain_text("1 revoked, 1 withdrawn")
    expect(page.locator("#events span").filter(has_text="Revoked")).to_have_text(["Revoked left and shut out."])
    lines = page.locator("#cross_entropy polyline").all()
    assert [len(line.get_attribute("points").split()) for line in lines] == [2, 2]

    page.set_viewport_size({"width": 380, "height": 700})
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#values tbody tr").nth(1).locator("td")).to_contain_text(["2 of 5", "100", "0.950", "0.898"])
    expect(page.locator("#values")).to_be_visible()
    expect(page.locator("h1")).not_to_be_in_viewport()
    expect(page.locator("#state")).to_be_in_viewport()
    assert not is_too_wide(page)
    server.popen.send_signal(signal.SIGTERM)
    expect(page).to_have_title("Stopped: 3 of 6 rounds · FLEAD")


def test_the_page_status_and_the_metrics_show_progress_and_agreement(scripted_study, visit, flead):
    study = scripted_study("ana", "bo", "cy", labels=["no", "yes"], has_texts=True, tuning="lora")
    with_texts(study, "plain", MARKUP[1] + "\x1b[2J", "fine", "one more")
    server = study.server()
    page = visit(page_url(server))
    whom = "bo (offline), cy (never connected) and ana (labelling)"
    expect(page.locator("h1")).to_have_text(f"Round 1 is waiting for {whom}")
    expect(page.locator(".labelling li")).to_have_text(["ana2 of 4 labelled"])
    # Of 8 votes, 4 are for each label, and they coincide twice: alpha is 1 - 7 * 2 / (2 * 4 * 4).
    interval = "{:.2f} to {:.2f}".format(*study.status().agreement.alpha_interval)
    expect(page.locator("#agreement dd")).to_have_text(["0.563", interval, "11%", "0.454", "0.693", "0.667"])
    expect(page.locator("#agreement tbody th")).to_contain_text(MARKUP[1])
    expect(page.locator("#agreement .vote")).to_have_text(["no 1", "yes 1", "unsure 1"])
    metrics(server, items_assigned=12, items_labelled=6, agreement_alpha=0.5625, annotators_absent=3)

    status = json.loads(flead("status", study.folder.path, "--json"))
    assert [(each["labelled"], each["assigned"]) for each in status["annotators"]] == [(2, 4), (4, 4), (0, 4)]
    assert status["agreement"]["krippendorff_alpha"] == 0.5625
    text = flead("status", study.folder.path)
    for phrase in (
        "2 of 4 labelled",
        "alpha  0.562",
        "11% of",
        "cross-entropy 0.454",
        r"\x1b[2J': no 1, yes 1, unsure 1",
    ):
        assert phrase in text


def showing(page, study, flead):
    def shows(headline, advice, **groups):
        expect(page.locator("h1")).to_have_text(headline)
        expect(page.locator("#advice")).to_have_text(advice)
        for standing, members in groups.items():
            expect(page.locator(f"#groups .{standing} bdi")).to_have_text(members)
        status_with(flead, study, re.escape(advice))

    return shows


@pytest.mark.slow
def test_the_page_follows_a_round_whose_helper_comes_late_and_is_then_replaced(scripted_study, visit, flead):
    names = ("ana", "ben", "cy", "dee")
    study = scripted_study(*names, privacy="secure", rounds=2, min_labels=1).invite("hal", helper=True)
    server = study.server()
    shows = showing(page := visit(page_url(server)), study, flead)
    remedy = "Ask hal to run 'flead helper'. If hal cannot, invite another helper, and then use 'flead revoke'."
    shows(
        "Round 1 is waiting for hal (holds a key)",
        f"No update can be sent until every key holder has connected once. {remedy}",
        early=names,
    )
    expect(page.locator("#holders h3")).to_have_text("Key holder: hal (helper)")
    expect(page.locator("#holders li")).to_have_text("halhas not connected yet; awaited")
    metrics(server, round_waiting_for_holders=1)

    visits(study, "hal", *names[:3])
    shows(
        "Round 1 is waiting for dee (offline)",
        "The round has its quorum but no deadline, so it waits for as long as that takes. Ask dee to connect. To go on "
        "without dee, use 'flead close'. In any case hal must connect, to open the sum.",
        done=names[:3],
        absent=["dee"],
    )
    metrics(server, round_waiting_for_holders=0)

    flead("close", study.folder.path, "--yes")
    shows(
        "Round 1 is waiting for hal (holds a key)",
        f"The study has the updates that it needs, but only its key holders can open their sum. {remedy} Everyone must "
        "then send once more.",
        idle=["dee"],
    )
    expect(page.locator("#tiles")).to_contain_text("cut short by 'flead close'")
    metrics(server, round_waiting_for_holders=1)

    study.invite("ivy", helper=True)
    assert "is not opened yet must send once more" in words(flead("revoke", study.folder.path, "hal"))
    visits(study, "ivy", "ana")
    shows(
        "Round 1 is waiting for ben (offline), cy (offline) and dee (offline)",
        "The round has had to start again, so ben and cy must send once more. Ask ben, cy and dee to connect. Once 3 "
        "have sent, 'flead close' can go on without the rest. In any case ivy must connect, to open the sum.",
        done=["ana"],
    )
    visits(study, "ben", "cy", "ivy")
    expect(page.locator("#in-model")).to_have_text(
        "The model of round 1 has the labels of 3 of the 4 invited annotators. Not in it: dee."
    )
    expect(page.locator("#groups li").filter(has_text="not in the model").locator("bdi")).to_have_text(["dee"])
    expect(page.locator("#events")).not_to_contain_text("Did not use")
    page.set_viewport_size({"width": 380, "height": 800})
    assert not is_too_wide(page)


@pytest.mark.slow
def test_a_round_that_has_started_again_is_timed_from_its_opening(scripted_study, visit):
    names = ("ana", "ben", "cy")
    study = scripted_study(*names, privacy="secure", min_labels=1).invite("hal", helper=True)
    server = study.server()
    visits(study, "hal", "ana")
    server.kill()
    opened = stored.read(path := study.folder.spool / "round.json", OpenRound)
    stored.store(path, asdict(replace(opened, opened_at=time.time() - 600)))
    revoke(study.invite("ivy", helper=True).folder, "hal")
    server = study.server()
    visits(study, "ivy", *names, "ivy")
    study.wait_for_round(1)
    assert "Round 1 starts again" in server.output
    page = visit(page_url(server))
    expect(page.locator("#events")).to_contain_text(re.compile(r"Round 1 closed after 1\d minutes, with 3 updates"))


def test_an_update_that_counts_is_never_shown_as_dropped(scripted_study, visit):
    study = scripted_study("ana", "bo")
    server, ana = study.server(), study.scripted("ana")
    message = ana.fetch(1)
    assert [ana.send(moved(message).reply_to(message)) for _ in range(2)] == [Outcome.UPDATE, Outcome.DUPLICATE]
    study.scripted("bo").answer(1)
    page = visit(page_url(server))
    expect(page.locator("#in-model")).to_have_text("The model of round 1 has the labels of every invited annotator.")
    expect(page.locator("#events")).to_contain_text(
        "a second update of ana: this kit had already answered, and that answer counts"
    )
    expect(page.locator("#events .bad")).to_have_count(0)
    expect(page.locator("#holders")).to_be_hidden()


@pytest.mark.slow
def test_a_study_that_is_held_after_a_restore_says_what_to_run(scripted_study, visit, flead, tmp_path):
    study = scripted_study("ana", "ben", "cy", rounds=2)
    roster = shutil.copy(study.folder.roster, tmp_path / "backup")
    revoke(study.folder, "ben")
    remembered = RollbackDetector(study.folder).digests
    shutil.copy(roster, study.folder.roster)
    RollbackDetector(study.folder).check_client(remembered)
    command, text = f"flead revoke {study.folder.path} ben", flead("status", study.folder.path)
    assert ("rounds done. Held" in text, command in text) == (True, True)

    server = study.server()
    page = visit(page_url(server))
    expect(page).to_have_title("Held: 0 of 2 rounds · FLEAD")
    expect(page.locator("#warnings")).to_contain_text(command)
    expect(page.locator("main")).not_to_contain_text("flead resume")
    metrics(server, held=1)
    revoke(study.folder, "ben")
    expect(page).to_have_title("Training: 0 of 2 rounds · FLEAD")


def test_one_score_is_not_drawn_as_a_curve(scripted_study, visit):
    study = with_rounds(scripted_study("ana", "bo", labels=["no", "maybe", "yes"], rounds=1), scored(1.1), scored(0.6))
    record = study.store.newest_record()
    study.store.rewrite(replace(record, curve=record.curve[1:]))
    page = visit(page_url(study.server("--stay")))
    expect(page.locator("#quality dd").first).to_have_text("0.600")
    expect(page.locator(".chart:visible")).to_have_count(0)


def test_each_batch_has_its_alpha_beside_the_others_and_its_contested_texts(scripted_study, visit, flead):
    study = scripted_study("ana", "bo", "cy", labels=["no", "yes"], has_texts=True, tuning="lora")
    files = TextFiles(study.folder)
    for batch, split in [(1, 8), (2, 2)]:
        numbers = list(range(20 * (batch - 1), 20 * batch))
        with files.locked():
            write_batch(files, study.settings.task, [Item(None, (f"text {number}",)) for number in numbers])
        votes = [[2, 1, 0], [1, 2, 0]] * split + [[3, 0, 0], [0, 3, 0]] * (10 - split)
        write_totals(files, study.settings, OpenTotals(3, numbers, votes), batch)
    status = study.status()
    assert [each.batch for each in status.agreements] == [1, 2] and status.agreement == status.agreements[1]
    rows = [
        [str(each.batch), "20", f"{each.krippendorff_alpha:.3f}", "{:.2f} to {:.2f}".format(*each.alpha_interval)]
        for each in status.agreements
    ]
    text = words(flead("status", study.folder.path))
    assert all(f"{batch} {items} 3 {alpha} (95% interval {within})" in text for batch, items, alpha, within in rows)
    contested = [f"text {number}" for number in (*range(20, 24), *range(10))]
    assert re.findall(r"'(text \d+)': no", text) == contested
    page = visit(page_url(study.server()))
    expect(page.locator("#agreement table").first.locator("tbody tr")).to_have_text(list(map("".join, rows)))
    expect(page.locator("#agreement tbody th bdi")).to_have_text(contested)
