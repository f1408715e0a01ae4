"""FLEAD (Rodríguez-Barroso et al. 2024, equations 2 and 3).

LM_i <- train(LM; annotator i's labels) for each i;  LM <- sum_i LM_i / n.
"""

import tempfile
from pathlib import Path

from flead_common.averaging.rounds import mean_model
from flead_lab.methods.pooled_training import Model, calibrated
from flead_lab.methods.trial import Fitted, Method, Trial
from flead_lab.simulation.federation import Clients, Federation
from flead_server.storage.checkpoints import Checkpoint, Checkpoints


def outcome_of(trial: Trial, store: Checkpoints, last: Checkpoint) -> Fitted:
    """The round is the one that `flead export` would write."""
    exported, model = last.record.export(store.rounds(), trial.settings.averaged_rounds), Model(trial)
    assert exported
    model.network.load(mean_model([store.open(number).weights for number in exported.rounds]))
    return calibrated(model.probabilities(trial.test), exported.rounds, last.record.scores)


def federated(trial: Trial, clients: Clients) -> Fitted:
    with tempfile.TemporaryDirectory(prefix="flead-") as folder:
        store = Checkpoints(Path(folder))
        return outcome_of(trial, store, Federation(clients, trial.settings, trial.runtime, trial.progress).run(store))


METHOD = Method(
    "flead",
    "Each annotator is a client who trains on their own labels, and the server averages their updates.",
    lambda trial: federated(trial, trial.clients),
    needs_names=True,
)
