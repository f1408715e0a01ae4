from types import SimpleNamespace

import pytest

import flead
from flead_client.state import StateFolder
from flead_client.texts.assignment import AssignmentClient
from flead_common.study.kit import Kit


@pytest.fixture
def texts_study(scripted_study):
    """Makes a study of 40 texts that loads no model, and gives its operator, its files, and each one's assignment."""

    def make(*names, texts=None, **settings):
        made = scripted_study(
            *names, **{"has_texts": True, "tuning": "lora", "overlap": 3, "privacy": "secure", **settings}
        )
        study = flead.Study(made.folder.path)
        study.add(texts or [f"text {number}" for number in range(40)])

        def annotator(name):
            kit, votes = Kit.read(made.kit(name)), {}
            assignment = AssignmentClient(kit, StateFolder(kit, made.path / "state"), lambda: dict(votes))
            assignment.votes = votes
            assignment.sync()
            return assignment

        return SimpleNamespace(operator=study, made=made, folder=made.folder, annotator=annotator)

    return make
