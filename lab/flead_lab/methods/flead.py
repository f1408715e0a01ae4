"""FLEAD (Rodríguez-Barroso et al. 2024, equations 2 and 3).

LM_i <- train(LM; annotator i's labels) for each i;  LM <- sum_i LM_i / n.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flead_common.averaging.rounds import mean_model, rounds_to_average
from flead_lab.federation import Clients, Federation
from flead_lab.pooled_training import Model, calibrated
from flead_lab.trial import Fitted, Method, Trial
from flead_server.checkpoints import Checkpoints


@contextmanager
def outcome_of(trial: Trial, federation: Federation) -> Iterator[Fitted]:
    """The round is the one that `flead export` would write. The checkpoints last as long as the block."""
    with tempfile.TemporaryDirectory(prefix="flead-") as folder:
        store, model = Checkpoints(Path(folder)), Model(trial)
        record = federation.run(store).record
        chosen, _ = record.best_round(store.rounds())
        averaged = rounds_to_average(chosen, federation.settings.averaged_rounds, store.rounds())
        model.network.load(mean_model([store.open(number).weights for number in averaged]))
        yield calibrated(model.probabilities(trial.test), averaged, {point.round: point.sums for point in record.curve})


def federated(trial: Trial, clients: Clients) -> Fitted:
    with outcome_of(trial, Federation(clients, trial.settings, trial.bench, trial.progress)) as fitted:
        return fitted


METHOD = Method(
    "flead",
    "Each annotator is a client who trains on their own labels, and the server averages their updates.",
    lambda trial: federated(trial, trial.clients),
    needs_names=True,
)
