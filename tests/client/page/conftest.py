from contextlib import ExitStack
from dataclasses import replace

import pytest

from flead_client.context import Options
from flead_client.page import session
from flead_client.page.serve import open_page
from flead_common.study.kit import Kit
from tests.support.page import Requests, give_share
from tests.support.study import Study


class Idle:
    """Stands in for the process that takes part, which tests/e2e/test_texts_to_model.py runs."""

    def __init__(self, *arguments):
        Idle.listen = arguments[-1]

    def send(self, command):
        pass

    def stop(self, at_once=False):
        pass


@pytest.fixture(scope="module")
def kit(tmp_path_factory, unloadable_model):
    """Of a study with texts, whose server is not running. It trains in rounds."""
    settings = {"labels": ["no", "yes"], "has_texts": True, "tuning": "lora"}
    with Study(tmp_path_factory.mktemp("study"), unloadable_model, **settings) as study:
        return Kit.read(study.start_from().invite("ana").kit("ana"))


@pytest.fixture
def tell():
    """Passes the page an event of the client's."""
    return lambda event: Idle.listen(event)


@pytest.fixture
def page(kit, tmp_path, monkeypatch):
    """Opens the page on a share, in this process. Opening it again closes it first."""
    monkeypatch.setattr(session, "Background", Idle)
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    with ExitStack() as running:

        def start(items=None, *, terms=None, holders=(), agree=True, **share):
            running.close()
            own = replace(kit, terms=replace(kit.terms, **terms or {}), holders=holders)
            if items is not None:
                give_share(own, tmp_path, items, **share)
            address, _ = running.enter_context(open_page(own, Options(state_dir=tmp_path), lambda _: None))
            requests = Requests(address)
            if agree:
                requests.post("consent")
            return requests

        yield start
