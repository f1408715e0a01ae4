"""FLEAD (Rodríguez-Barroso et al. 2024, equations 2 and 3).

LM_i <- train(LM; annotator i's labels) for each i;  LM <- sum_i LM_i / n.
"""

import tempfile
from pathlib import Path

from flead_lab.federation import Clients, Federation
from flead_lab.pooled_training import Model
from flead_lab.results import Point
from flead_lab.trial import Fitted, Method, Trial
from flead_server.checkpoints import Checkpoints


def federated(trial: Trial, clients: Clients) -> Fitted:
    """The round is the one that `flead export` would write."""
    with tempfile.TemporaryDirectory(prefix="flead-") as folder:
        store, model = Checkpoints(Path(folder)), Model(trial)
        record = Federation(clients, trial.settings, trial.bench, trial.progress).run(store).record
        chosen, _ = record.best_round(store.rounds())
        model.network.load(store.open(chosen).weights)
    curve = (Point(point.round, point.sums.cross_entropy, point.sums.accuracy) for point in record.curve if point.round)
    return Fitted(model.probabilities(trial.test), chosen, tuple(curve))


METHOD = Method(
    "flead",
    "Each annotator is a client who trains on their own labels, and the server averages their updates.",
    lambda trial: federated(trial, trial.clients),
    needs_names=True,
)
