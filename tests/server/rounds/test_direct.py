from collections import Counter

import numpy as np

from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer, Instruction
from flead_common.study.settings import Settings
from flead_common.weights import Weights, spans
from flead_server.events import Events
from flead_server.rounds.coordinator import RoundCoordinator, RoundPlan
from flead_server.rounds.direct import DirectTransport
from flead_server.server_state import ServerState


def test_topping_a_round_up_trains_nobody_twice():
    settings, trained = Settings(labels=("no", "yes"), sample=20, quorum=20), Counter()

    def ask(_, names):
        trained.update(names)
        for number in map(int, names):
            update = Answer(Outcome.UPDATE, examples=1, weights=Weights.of({"w": np.full(2, number, np.float32)}))
            yield update if number % 2 else Answer(Outcome.NO_LABELS)

    start = Weights.of({"w": np.zeros(2, np.float32)})
    transport, events = DirectTransport(settings, list(map(str, range(100))), ask), Events()
    coordinator = RoundCoordinator(transport, ServerState(events), events)
    _, collected = coordinator.run(RoundPlan(Instruction(1, "0" * 64, "", settings, start), None))
    assert len(collected.members) == 20 < len(trained)
    assert set(trained.values()) == {1}
    assert collected.mean(next(iter(spans(start.layout)))).tolist() == [np.mean(list(map(int, collected.members)))] * 2
