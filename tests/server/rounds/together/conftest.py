import pytest


@pytest.fixture
def secure_study(scripted_study):
    """Makes a secure study of a few zeros, which gives up at once on an annotator who has gone."""
    defaults = {"privacy": "secure", "secure_sum": "together", "rounds": 1, "secure_wait": "1s", "final_wait": "1s"}
    return lambda *names, **settings: scripted_study(*names, class_counts=False, **defaults | settings)
