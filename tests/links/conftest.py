from contextlib import ExitStack

import pytest

from tests.support.links import link_study


@pytest.fixture
def links(new_study, tiny_model, monkeypatch):
    """Makes a served study of some rows, for links."""
    with ExitStack() as servers:
        yield lambda rows, **settings: link_study(new_study, tiny_model, servers, monkeypatch, rows, **settings)
