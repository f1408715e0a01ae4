"""An annotator's page: reached by its requests, or in a browser."""

import json
import re
import shutil
import urllib.error
import urllib.request
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import pytest

from flead_client.state import StateFolder
from flead_common.texts.assignment import AssignedItem, Assignment, key_of
from tests.support.processes import PATIENCE, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# The page is empty when it has loaded, and is filled by several replies: its label buttons exist before they show.
_FIRST_VIEW = "#consent-view .terms h2, #work, #end, #waiting, #message-view"
_TEXT = """selector => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility())
    .map((each) => `${each.innerText} `).join("")"""
LAPTOP, PHONE = {"width": 1200, "height": 720}, {"width": 375, "height": 667}


def give_share(kit, root, items, *, guidelines="", opened=(), edition=1):
    """As if it had been fetched. An item is a text, or its parts."""
    parts = [(item,) if isinstance(item, str) else item for item in items]
    share = [AssignedItem(key_of(each), each, place in opened) for place, each in enumerate(parts)]
    path = StateFolder(kit, root).path / "texts" / "share.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_bytes(Assignment(edition, guidelines, tuple(share)).to_bytes())
    path.with_suffix(".new").replace(path)
    return path.parent


def address_of(process):
    process.wait_for("Your page is at")
    return re.search(r"http://\S+", process.output)[0]


class Requests:
    """Asks as the page's own script does."""

    def __init__(self, address):
        self.address = str(address)
        self.origin = "/".join(self.address.split("/")[:3])

    def raw(self, path, body=None, **headers):
        """The status, headers and body."""
        request = urllib.request.Request(self.address + path, body, headers)
        try:
            with _DIRECT.open(request, timeout=PATIENCE) as reply:
                return reply.status, reply.headers, reply.read()
        except urllib.error.HTTPError as refusal:
            return refusal.status, refusal.headers, refusal.read()

    def _json(self, *arguments, status=200, **headers):
        actual, _, body = self.raw(*arguments, **headers)
        assert actual == status, body
        return json.loads(body) if status == 200 else body.decode()

    def get(self, path, **query):
        return self._json(f"{path}?{urlencode(query)}")

    def post(self, path, status=200, **content):
        return self._json(path, json.dumps(content).encode(), status=status, Origin=self.origin)

    def read_sheet(self, name, data, status=200):
        return self._json(f"sheet?{urlencode({'name': name})}", data, status=status, Origin=self.origin)

    def upload(self, name, data):
        """Brings a sheet in, and applies the rows that the page would tick."""
        offers = self.read_sheet(name, data)["offers"]
        changes = [(offer["id"], offer["answer"]) for offer in offers if not offer["is_stale"]]
        self.post("answers", changes=changes, is_from_a_sheet=True)

    def ids(self):
        return [item["id"] for item in self.get("items")["items"]]

    def answer(self, place, answer):
        """`answer` is a label, a list of labels, "unsure", "skipped" or None."""
        labels = [answer] if isinstance(answer, str) else answer
        given = (
            {"kind": answer, "labels": []} if answer in ("unsure", "skipped") else {"kind": "label", "labels": labels}
        )
        self.post("answers", changes=[(self.ids()[place], None if answer is None else given)])

    def label(self, *answers):
        """Gives these to the next items."""
        left = [place for place, answer in enumerate(self.answers()) if answer is None]
        for place, answer in zip(left[: len(answers)], answers, strict=True):
            self.answer(place, answer)

    def answers(self):
        answers = map(dict(self.get("answers")["answers"]).get, self.ids())
        return [each and ("+".join(each["labels"]) if each["kind"] == "label" else each["kind"]) for each in answers]

    def wait_for(self, condition):
        return wait_until(lambda: condition(state := self.get("state")) and state, lambda: self.get("state"))


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or pytest.skip("chromium is not installed")
    playwright.expect.set_options(timeout=1000 * PATIENCE)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


def text_of(page, selector):
    """The text of the elements that show, in either browser."""
    return page.evaluate(_TEXT, selector)


def sees(page, selector, words=" "):
    """Waits until an element shows, with these words."""
    wait_until(lambda: words in text_of(page, selector), lambda: text_of(page, "body"))


@contextmanager
def tab_in(context, address):
    """Opens the page and waits until its first view is drawn, so that it can be measured and takes keys.

    Afterwards, it must have thrown nothing, and asked for nothing but what its own server has.
    """
    page, faults, own = context.new_page(), [], re.split("[?#]", str(address))[0]
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith((own, "blob:", "data:")) or faults.append(request.url))
    try:
        page.goto(str(address))
        wait_until(lambda: faults or text_of(page, _FIRST_VIEW), lambda: text_of(page, "body"))
        assert not faults, faults
        yield page
    finally:
        page.close()
    assert not faults, faults


@contextmanager
def profile(browser, **options):
    """A browser's storage, which its tabs share."""
    with closing(browser.new_context(**{"viewport": LAPTOP} | options)) as context:
        if hasattr(context, "set_default_timeout"):
            context.set_default_timeout(1000 * PATIENCE)
        yield context


@contextmanager
def tab(browser, address, **options):
    """A tab with storage of its own."""
    with profile(browser, **options) as context, tab_in(context, address) as page:
        yield page


def press(page, *keys):
    """Returns once the page has shown what the keys lead to."""
    for key in keys:
        page.keyboard.press(key)
        wait_until(lambda: page.evaluate("document.getElementById('desk').ariaBusy !== 'true'"))
