import pytest

from tests.support.summing import Summer


@pytest.fixture
def summer():
    """Starts secure annotators that train nothing, and ends them after the test."""
    started = []
    yield lambda *arguments, **options: started.append(Summer(*arguments, **options)) or started[-1]
    for each in started:
        each.close()
