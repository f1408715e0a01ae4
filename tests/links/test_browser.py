"""Links in real browsers, with a real server and helper, behind a proxy that records every request."""

import json
import re
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest

import flead
from flead_server.storage.link_records import read_link_records
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.assignments import current_plan
from flead_server.texts.files import all_items
from flead_server.texts.vectors import TextVectors
from tests.support.firefox import firefox
from tests.support.links import Sender, by_rows
from tests.support.page import PHONE, chromium, press, profile, sees, tab, tab_in, text_of
from tests.support.processes import wait_until
from tests.support.served import texts
from tests.support.tiny import LABELS

ROWS = texts(70)
TRUTH = {row["text"]: row["label"] for row in ROWS}
ONLINE = "dispatchEvent(new Event('online'))"


class Proxy(ThreadingHTTPServer):
    """Serves the study under a prefix. It drops a request if `is_cut`, and the reply to one in `unanswered`."""

    def __init__(self, link):
        super().__init__(("127.0.0.1", 0), Forwarding)
        self.target, self.requests, self.is_cut, self.unanswered = urlsplit(link).netloc, [], False, ()

    def address(self, link):
        return link.replace(self.target, f"127.0.0.1:{self.server_port}/study")

    def bodies(self, path):
        return [body for asked, body in self.requests if asked == path]


class Forwarding(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy, path = self.server, self.path.removeprefix("/study")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append((path, body))
        if proxy.is_cut:
            return
        with closing(HTTPConnection(proxy.target)) as connection:
            connection.request(self.command, path, body, dict(self.headers))
            content = (reply := connection.getresponse()).read()
        if path not in proxy.unanswered:
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_GET


@contextmanager
def behind_a_proxy(link):
    Sender(link).patiently("terms")
    with Proxy(link) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def either(request):
    if request.param == "chromium":
        yield request.getfixturevalue("browser")
    else:
        with firefox() as browser:
            yield browser


def invited(served, name):
    link = served.operator.invite_by_link(name)
    wait_until(lambda: Sender(link).state()["holders"])
    return link


def agree(page):
    page.click("#agree")
    sees(page, "#position", "Item 1 of")


def label(page, count):
    for _ in range(count):
        press(page, str(LABELS.index(TRUTH[text_of(page, "#content").strip()]) + 1))


def test_a_reload_two_tabs_and_a_lost_connection_lose_nothing_and_no_label_leaves(links, either):
    served = links(ROWS[:12], open_sample=0, epsilon=100, completion_code="C0DE")
    link, *others = (invited(served, name) for name in ("ana", "bo", "cy"))
    with behind_a_proxy(link) as proxy, profile(either, viewport=PHONE) as storage:
        with tab_in(storage, proxy.address(link)) as page:
            sees(page, "#consent-view", "code comes from the operator at each visit")
            agree(page)
            before = list(proxy.requests)
            label(page, 3)
            press(page, "u", "z", "ArrowLeft", "ArrowRight")
            label(page, 1)
            # The state is asked for once a minute, whatever the annotator does.
            assert [path for path, _ in proxy.requests[len(before) :]] in ([], ["/api/state"])
            page.reload()
            sees(page, "#position", "Item 5 of")
            with tab_in(storage, proxy.address(link)) as second:
                sees(second, "#position", "Item 5 of")
                label(second, 2)
            sees(page, "#counts", "6 of 12 done")
            press(page, "ArrowRight", "ArrowRight")
            proxy.is_cut = True
            label(page, 6)
            page.click("#end-finish")
            sees(page, "#end-title", "has not confirmed")
            proxy.is_cut, proxy.unanswered = False, ["/api/upload"]
            page.evaluate(ONLINE)
            wait_until(lambda: Sender(link).state()["uploads"])
        proxy.unanswered = ()
        with tab_in(storage, proxy.address(link)) as page:
            sees(page, "#end-title", "Your part is done")
            (upload,) = Sender(link).state()["uploads"]
            assert text_of(page, "#end code").split() == ["C0DE", upload["receipt"]] and upload["answers"] == 12

    routes = r"/|/\w+\.(js|css)|/api/(terms|state|consent|items\?start=0|instruction|upload)"
    assert all(re.fullmatch(routes, path) for path, _ in proxy.requests)
    assert {path for path, body in proxy.requests if body} == {"/api/consent", "/api/upload"}
    assert [list(json.loads(body)) for body in proxy.bodies("/api/consent")] == [["version"]]
    first, *retries = [body for body in proxy.bodies("/api/upload") if json.loads(body)["part"]]
    assert set(retries) <= {first}
    sent = json.loads(first)
    words = np.frombuffer(bytes.fromhex(sent["part"].pop("words")), "<i8")
    assert np.abs(words).min() > 2**32 and len(sent["part"].pop("sealed")) == len(sent.pop("holder_keys")) == 1
    counts = {"number": 0, "covered": 12, "answers": 12}
    assert sent == {"edition": sent["edition"], "part": counts, "ballot": None, "labelled": 12, "passed_checks": None}

    for other in others:
        Sender(other).join().send(by_rows(ROWS))
    assert served.settle(1) == {"ana": 12, "bo": 12, "cy": 12}
    settings, items = served.study.settings, all_items(served.files)
    numbers = current_plan(served.files, settings).offered("ana")
    answers = np.eye(len(LABELS) + 1)[[LABELS.index(TRUTH[items[each].texts[0]]) for each in numbers]]
    exact = 3 * TextVectors(served.files, settings).queries()[numbers].T @ answers
    (opened,) = read_sums(served.study.folder)
    assert np.abs(opened.total - exact.ravel()).max() < 6 * opened.variance**0.5


@pytest.mark.slow
def test_a_worker_signs_up_once_passes_the_checks_and_takes_their_part_back(links, either):
    served = links(ROWS[:40], items_each=10)
    served.operator.set_checks(ROWS[60:])
    url = served.operator.signup(cap=1).url
    wait_until(lambda: not Sender(url).patiently("terms")["closed"])
    with profile(either) as storage:
        with tab_in(storage, f"{url}&assignmentId=ASSIGNMENT_ID_NOT_AVAILABLE") as page:
            sees(page, "#consent-view", "Accept the task first")
            assert not text_of(page, "#agree")
        with tab_in(storage, f"{url}?PROLIFIC_PID=5f3a&STUDY_ID=1") as page:
            for words in ("worker id", "sign up, also twice", "passed or failed", "100 times", "network address"):
                sees(page, "#consent-view", words)
            agree(page)
            own = page.evaluate("location.href")
        with tab(either, url) as latecomer:
            sees(latecomer, "#message-view", "as many people as it can take")
        with tab_in(storage, f"{url}&PROLIFIC_PID=5f3a") as page:
            sees(page, "#position", "Item 1 of")
            assert page.evaluate("location.href") == own
            label(page, int(text_of(page, "#position").split()[-1]))
            page.click("#end-finish")
            sees(page, "#end-title", "Your part is done")
        (record,) = read_link_records(served.study.folder)
        assert (record.name, record.passed_checks, record.parts[0].answers) == ("5f3a", True, 10)
        with tab_in(storage, own) as page:
            page.click("nav [data-view=part]")
            page.click("#part-view [data-leave]")
            page.click("#leave-for-good")
            sees(page, "#message-view", "The operator has your request")
            page.reload()
            sees(page, "#message-view", "You have left the study")
            assert page.evaluate("import('./labelling.js').then(({ answers }) => answers.size)") == 0
    assert served.study.status().leave_requests == ["5f3a"]


@pytest.mark.slow
def test_finishing_before_a_check_fails_nobody_and_a_later_wrong_answer_does(links, browser):
    served = links(ROWS[:40], open_sample=0)
    served.operator.set_checks(ROWS[60:])
    link = invited(served, "ana")
    items = Sender(link).join().items()
    first, second = [place for place, item in enumerate(items) if "check" not in item][:2]
    check = next(place for place, item in enumerate(items) if "check" in item)
    wrong = next(at for at, each in enumerate(LABELS) if [each] != items[check]["check"])
    verdicts = []
    with tab(browser, link) as page:
        for count, answers in enumerate([{first: 0}, {second: 0, check: wrong}], 1):
            for place, key in answers.items():
                sees(page, "#counts", "done")
                page.evaluate(f"import('./label.js').then(({{ open }}) => open({place + 1}))")
                sees(page, "#position", f"Item {place + 1} of")
                press(page, str(key + 1))
            page.evaluate("document.getElementById('finish-early').click()")
            sees(page, "#end-text", f"The server has {count} answer")
            verdicts += [each.passed_checks for each in read_link_records(served.study.folder)]
    assert verdicts == [None, False]


@pytest.mark.slow
def test_a_backup_moves_the_work_to_another_browser_and_no_answer_is_sent_twice(links, browser, tmp_path):
    served = links(ROWS[:60], open_sample=0)
    link, other, _ = (invited(served, name) for name in ("ana", "bo", "cy"))

    def finish_early(page):
        page.get_by_role("link", name="Your part", exact=True).click()
        page.locator("#part-finish").click()

    with tab(browser, link) as page:
        agree(page)
        label(page, 3)
        finish_early(page)
        page.get_by_role("button", name="Finish with what I have").click()
        sees(page, "#end-text", "The server has 3 answers")
        page.get_by_role("link", name="Your labels", exact=True).click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Save a backup").click()
        download.value.save_as(backup := tmp_path / "backup.json")
    (damaged := tmp_path / "damaged.json").write_text(backup.read_text().replace('"skipped"', '"label"'))
    with tab(browser, other) as page:
        agree(page)
        press(page, "/")
        page.locator("#backup").set_input_files(backup)
        sees(page, "#brought", "backup of another person")
    with tab(browser, link) as page:
        sees(page, "#end-text", "Your labels are not in this browser")
        press(page, "/")
        sees(page, "#found", "60 items")
        page.locator("#results a").nth(3).click()
        sees(page, "#late", "from another browser")
        press(page, "/")
        page.locator("#backup").set_input_files(damaged)
        sees(page, "#brought", "damaged.json is not a FLEAD backup, or is damaged")
        page.locator("#backup").set_input_files(backup)
        page.get_by_role("button", name="Apply 60 changes").click()
        page.locator("#results a").nth(3).click()
        sees(page, "#position", "Item 4 of")
        assert "another browser" not in text_of(page, "#late")
        label(page, 2)
        finish_early(page)
        sees(page, "#end-text", "The server has 5 answers")
        assert [each["answers"] for each in Sender(link).state()["uploads"]] == [3, 2]


@pytest.mark.slow
def test_a_browser_without_the_backup_says_that_it_sent_nothing(links, browser):
    link = invited(links(ROWS[:3], open_sample=0), "ana")
    first = (elsewhere := Sender(link).join()).items()[0]
    elsewhere.send(lambda item: item == first and [LABELS[0]])
    with tab(browser, link) as page:
        sees(page, "#end-text", "Your labels are not in this browser")
        press(page, "/")
        sees(page, "#found", "3 items")
        page.locator("#results a").first.click()
        sees(page, "#late", "from another browser")
        label(page, 3)
        page.click("#end-finish")
        sees(page, "#end-title", "Some answers in this browser were not sent")
    assert [each["answers"] for each in Sender(link).state()["uploads"]] == [1]


@pytest.mark.slow
def test_answers_go_to_new_key_holders_only_when_the_annotator_agrees(links, browser):
    served = links(ROWS[:3], open_sample=0)
    link, *_ = (invited(served, name) for name in ("ana", "bo", "cy"))
    with tab(browser, link) as page:
        agree(page)
        label(page, 3)
        page.click("#end-finish")
        sees(page, "#end-title", "Your part is done")
        served.study.invite("hu", helper=True)
        served.operator.revoke("hal")

        def has_new_holder():
            flead.helper(served.study.kit("hu"), once=True, state_dir=served.study.path / "state", on_event=bool)
            return Sender(link).state()["holders"] == ["hu"]

        wait_until(has_new_holder)
        page.reload()
        sees(page, "#end-text", "weakens the limit")
        page.get_by_role("link", name="Your part", exact=True).click()
        sees(page, "#warnings", "they were hal, and are now hu")
        assert Sender(link).state()["uploads"][0]["standing"] == "send_again"
        page.get_by_role("button", name="Send them again").click()
        sees(page, "#part-view", "Your part is done")
        assert [(each["standing"], each["answers"]) for each in Sender(link).state()["uploads"]] == [("waiting", 3)]


@pytest.mark.slow
def test_a_browser_or_a_link_that_cannot_work_says_so_before_any_labelling(links, browser):
    link = invited(links(ROWS[:3], open_sample=0), "ana")
    for address, script, words in [
        (link, "crypto.subtle.generateKey = async () => { throw new Error() }", "X25519"),
        (link, "indexedDB.open = () => { throw new Error() }", "store your labels"),
        (link[:-1], "", "not known"),
        (link.partition("#")[0], "", "not complete"),
    ]:
        with profile(browser) as storage:
            storage.add_init_script(script or ";")
            with tab_in(storage, address) as page:
                sees(page, "#message-view", words)
    assert Sender(link).state()["phase"] == "consent"
