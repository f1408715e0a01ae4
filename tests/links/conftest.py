import math
from contextlib import ExitStack

import pytest

from flead_server.links import routes
from tests.support.links import link_study


@pytest.fixture
def links(new_study, tiny_model, monkeypatch):
    """Makes a served study of some rows, for links.

    Tests poll the routes far faster than a page does, so the rate limit is lifted.
    """
    monkeypatch.setattr(routes, "BURST", math.inf)
    with ExitStack() as servers:
        yield lambda rows, **settings: link_study(new_study, tiny_model, servers, monkeypatch, rows, **settings)
