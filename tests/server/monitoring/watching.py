"""Reading a server's monitoring port, as a scraper or a browser does."""

import re
import shutil
import subprocess
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from flead_common.protocol.codes import State
from flead_server.monitoring.live import Live
from tests.support.processes import PATIENCE, wait_until
from tests.support.summing import Summer


class Reply(NamedTuple):
    status: int
    text: str
    headers: dict


def request(url, method="GET", **headers):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=PATIENCE)
    try:
        connection.request(method, f"{parts.path}?{parts.query}".rstrip("?"), headers=headers)
        response = connection.getresponse()
        return Reply(response.status, response.read().decode(), dict(response.getheaders()))
    finally:
        connection.close()


def page_url(server):
    server.wait_for("/metrics are at")
    return re.search(r"/metrics are at (http://[^/]+/)", server.output)[1]


def drawn(page, url):
    """The page is empty when it has loaded, until the server has said how the study stands."""
    page.goto(url)
    page.locator("main").wait_for(state="visible")
    return page


def series(text):
    """By the name and the values of its labels, as in `flead_state:training`."""
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {":".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def metrics(server, **awaited):
    """The first scrape in which these `flead_` series have these values."""
    url, seen = page_url(server) + "metrics", {}

    def scraped():
        seen.clear()
        seen.update(series(request(url).text))
        return all(seen.get(f"flead_{name}") == value for name, value in awaited.items())

    wait_until(scraped, lambda: seen)
    return seen


def visits(study, *names):
    """Each of these annotators or helpers of a secure study comes, does what is asked of them, and goes."""
    for name in names:
        Summer(study, name, once=True).finish()
        wait_until(lambda: not (live := Live.read(study.folder)) or not (live.online or live.state == State.STARTING))


def status_with(flead, study, *patterns):
    """The words of the first `flead status` that matches all `patterns`. It lags a moment behind a running server."""

    def text():
        return words(flead("status", study.folder.path))

    def matching():
        now = text()
        return all(re.search(pattern, now) for pattern in patterns) and now

    return wait_until(matching, text)


def words(output):
    """Without the terminal's line breaks."""
    return " ".join(output.split())


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; .ci/tools installs it")


def run(name, *arguments, status=0, **options):
    """All that a tool printed, once its exit status is checked."""
    done = subprocess.run([tool(name), *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)
