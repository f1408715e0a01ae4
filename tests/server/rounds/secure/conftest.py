from contextlib import ExitStack

import pytest

import flead
from tests.support.processes import wait_until


@pytest.fixture
def served(scripted_study, summer):
    """Makes a secure study and serves it from a thread. `visit` runs clients with --once, one after the other."""

    def make(*names, helper=True, study=None, bind=None, **settings):
        study = study or scripted_study(*names, **{"privacy": "secure", "rounds": 1, "final_wait": "1h", **settings})
        study.operator, study.visits = flead.Study(study.folder.path), []

        def visit(*visitors, **options):
            for name in visitors:
                study.visits.append(name)
                said = (client := summer(study, name, once=True, **options)).finish()
                wait_until(lambda: len(study.audit("connected")) - len(study.audit("disconnected")) <= study.staying)
            return client, said

        study.visit, study.staying = visit, 0
        if helper:
            study.invite("hal", helper=True)
        study.server = servers.enter_context(study.operator.serve(bind=bind))
        if helper == "stays":
            study.helper, study.staying = summer(study, "hal"), 1
            wait_until(lambda: study.audit("holders_chosen"))
        return study

    with ExitStack() as servers:
        yield make
