import os

import pytest

from tests.support.chaos import NAMES, Chaos, run_to_the_end


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="freezes processes with SIGSTOP")
def test_kills_freezes_and_cuts_leave_the_model_as_it_would_have_been(tiny_study):
    settings = {"rounds": 50, "server_optimizer": "fedavgm", "server_momentum": 0.5, "local_epochs": 2}
    chaos = Chaos(tiny_study(*NAMES, **settings), seed=1)
    disturbed, calm = chaos.run(12), run_to_the_end(tiny_study(*NAMES, **settings))
    assert chaos.faults["kill server"] and chaos.faults["kill client"]
    assert disturbed.record.hashes == calm.record.hashes
    # The key holders add fresh noise to the scores, so only who gave them can be compared.
    scorers = ([(point.round, point.annotators) for point in each.record.curve[:50]] for each in (disturbed, calm))
    assert next(scorers) == next(scorers) == [(number, len(NAMES)) for number in range(50)]
