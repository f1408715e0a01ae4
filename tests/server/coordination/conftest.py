from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flead_server.storage.identity import settle_terms
from tests.server.coordination.world import NAMES, World
from tests.support.study import Study


@pytest.fixture(scope="session")
def template(tmp_path_factory, unloadable_model):
    """A study's folder at round 0, with nobody invited."""
    study = Study(tmp_path_factory.mktemp("template"), unloadable_model, rounds=2, class_counts=False)
    study.start_from({"own": np.zeros(len(NAMES), np.float32)})
    terms = replace(settle_terms(study.folder, study.settings), has_texts=True, open_sample=3)
    return SimpleNamespace(path=study.folder.path, settings=study.settings, terms=terms)


@pytest.fixture
def new_world(template, tmp_path, monkeypatch):
    return lambda **settings: World(template, tmp_path, monkeypatch, **settings)
