"""The methods that run a simulated study: FLEAD, and its control FL-random."""

from flead_common.averaging.mean import mean_model
from flead_lab.methods.pooled_training import Model, calibrated
from flead_lab.methods.trial import Fitted, Trial
from flead_lab.simulation.federation import Clients, Federation, deal_votes, temporary_checkpoints
from flead_server.storage.checkpoints import Checkpoint, Checkpoints


def evaluate_export(trial: Trial, store: Checkpoints, last: Checkpoint) -> Fitted:
    """Predict the test items with the model that `flead export` would write from `store`, whose newest is `last`."""
    exported, model = last.record.export(store.rounds(), trial.settings.averaged_rounds), Model(trial)
    assert exported
    model.network.load(mean_model([store.open(number).weights for number in exported.rounds]))
    return calibrated(model.probabilities(trial.test), exported.rounds, last.record.scores)


def federated(trial: Trial, clients: Clients) -> Fitted:
    """Simulate a study of `clients`, and predict the test items with its model."""
    with temporary_checkpoints() as store:
        return evaluate_export(
            trial, store, Federation(clients, trial.settings, trial.runtime, trial.progress).run(store)
        )


def flead(trial: Trial) -> Fitted:
    """FLEAD (Rodríguez-Barroso et al. 2024, equations 2 and 3).

    LM_i <- train(LM; annotator i's labels) for each i;  LM <- sum_i LM_i / n.
    """
    return federated(trial, trial.clients)


def fl_random(trial: Trial) -> Fitted:
    """FL-random (Rodríguez-Barroso et al. 2024, section 6.1): FLEAD, with the votes given to random clients."""
    votes = (vote for votes in trial.clients.values() for vote in votes)
    return federated(trial, deal_votes(votes, trial.dealt_to, trial.settings.seed))
