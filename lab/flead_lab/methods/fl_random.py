"""FL-random (Rodríguez-Barroso et al. 2024, section 6.1): FLEAD, with the votes dealt out to the clients at random."""

from flead_lab.methods.flead import federated
from flead_lab.methods.trial import Fitted, Method, Trial
from flead_lab.simulation.dealing import dealt


def run(trial: Trial) -> Fitted:
    votes = (vote for votes in trial.clients.values() for vote in votes)
    return federated(trial, dealt(votes, trial.dealt_to, trial.settings.seed))


METHOD = Method("fl-random", "The same federation, with the votes dealt out to its clients at random.", run)
