"""An annotator's page: reached by its requests, or in Chromium."""

import json
import re
import shutil
import urllib.error
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest

from flead_client.state import StateFolder
from flead_common.texts.assignment import AssignedItem, Assignment, key_of
from tests.support.processes import PATIENCE, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# The page is empty when it has loaded, and is filled by several replies: its label buttons exist before they show.
_FIRST_VIEW = "#consent-view .terms h2, #desk[aria-busy=false], #left-view"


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

    def upload(self, name, data, status=200):
        return self._json(f"sheet?{urlencode({'name': name})}", data, status=status, Origin=self.origin)

    def label(self, *answers):
        """Gives these to the next items, and returns what shows then."""
        reply = self.get("item")
        for answer in answers:
            kind, labels = (answer, []) if answer in ("unsure", "skipped") else ("label", [answer])
            reply = self.post("answer", item=reply["item"]["id"], kind=kind, labels=labels)
        return reply

    def answers(self):
        items = self.get("search", words="", show="all")["items"]
        answers = [item["answer"] for item in items]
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


@contextmanager
def tab(browser, address, **options):
    """Opens the page and waits until its first view is drawn, so that it can be measured and takes keys.

    Afterwards, it must have thrown nothing, and asked for nothing but what its own page serves.
    """
    page, faults = browser.new_page(**{"viewport": {"width": 1200, "height": 720}} | options), []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith((str(address), "blob:")) or faults.append(request.url))
    try:
        page.goto(str(address))
        page.locator(_FIRST_VIEW).filter(visible=True).first.wait_for()
        yield page
    finally:
        page.close()
    assert faults == []


def press(page, key):
    """Returns once the page has shown what the key leads to."""
    page.keyboard.press(key)
    page.wait_for_selector("#desk[aria-busy=false]", state="attached")
