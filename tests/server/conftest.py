from contextlib import ExitStack

import pytest

from flead_server.texts import vectors
from tests.support.served import FOUR, Served


@pytest.fixture
def one_visit(new_study, tiny_model, monkeypatch):
    def make(*names, model=tiny_model, has_child=False, **settings):
        if not has_child:
            monkeypatch.setattr(vectors.Reader, "is_done", lambda self: self._vectors.progress() is None)
        study = new_study(model, **{"tuning": "linear", "rounds": 1, "has_texts": True, **settings})
        return Served(study.start_from_model().invite("hal", helper=True).invite(*names or FOUR), servers)

    with ExitStack() as servers:
        yield make
