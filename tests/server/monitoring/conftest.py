from urllib.parse import urlsplit

import pytest

from tests.server.monitoring.watching import drawn
from tests.support.page import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page. After the test, it must have thrown nothing and asked no other server for anything."""
    page, faults, hosts = browser.new_page(viewport={"width": 1200, "height": 800}), [], set()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: hosts.add((urlsplit(request.url).hostname, urlsplit(request.url).port)))
    yield lambda url: drawn(page, url)
    page.screenshot(path=tmp_path / "page.png", full_page=True)
    page.close()
    assert (faults, len(hosts)) == ([], 1)
