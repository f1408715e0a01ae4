import pytest

from tests.server.rounds.anytime.visiting import STEPS, Visited


@pytest.fixture
def visited(scripted_study, summer):
    """Makes a secure study of a few zeros with a running server. The annotators have yet to register."""

    def make(names=tuple(STEPS), **settings):
        defaults = {"privacy": "secure", "rounds": 1, "secure_wait": "0.01s", "final_wait": "0.01s", "min_labels": 1}
        return Visited(scripted_study(*names, **defaults | settings), summer)

    return make
