"""Multi-agg (Rodríguez-Barroso et al. 2024, section 6.1).

As many multi-task models as annotators each train on all the labels, and after each round w <- mean_i w_i.
"""

import numpy as np

from flead_lab.methods.multi_task import multi_task_loss
from flead_lab.methods.pooled_training import Model
from flead_lab.methods.trial import Fitted, Method, Trial


def run(trial: Trial) -> Fitted:
    model = Model(trial, len(trial.training.annotators))
    loss, members = multi_task_loss(model), trial.training.annotators[: trial.settings.sample]

    def one_round(number: int) -> None:
        shared = model.network.weights()
        mean = {key: np.zeros_like(values) for key, values in shared.items()}
        for name in members:
            model.network.load(shared)
            model.train(trial.training.texts, loss, number, name)
            for key, values in model.network.weights(copy=False).items():
                mean[key] += values / len(members)
        model.network.load(mean)

    return model.at_best_round(one_round)


METHOD = Method(
    "multi-agg",
    "A multi-task model for each annotator, each on all the labels, with their weights averaged after every round.",
    run,
    needs_names=True,
    is_wide=True,
    needs_gradients=True,
)
