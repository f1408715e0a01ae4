import pytest

from tests.support.summing import Summer


@pytest.fixture
def secure_study(scripted_study):
    """Makes a secure study of a few zeros, which gives up at once on an annotator who has gone."""
    defaults = {"privacy": "secure", "rounds": 1, "secure_wait": "1s", "final_wait": "1s"}
    return lambda *names, **settings: scripted_study(*names, **defaults | settings)


@pytest.fixture
def summer():
    """Starts secure annotators that train nothing, and ends them after the test."""
    started = []
    yield lambda *arguments, **options: started.append(Summer(*arguments, **options)) or started[-1]
    for each in started:
        each.close()
