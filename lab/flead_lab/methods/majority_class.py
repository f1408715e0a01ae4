"""Majority class (Rodríguez-Barroso et al. 2024, section 4.2): p_k = (items whose vote is k + 1) / (items + K)."""

import numpy as np

from flead_lab.trial import Fitted, Method, Trial


def run(trial: Trial) -> Fitted:
    counts = np.bincount(trial.leaders(trial.training.counts()), minlength=len(trial.training.labels)) + 1
    return Fitted(np.tile(counts / counts.sum(), (len(trial.test), 1)))


METHOD = Method(
    "majority-class",
    "No model: always the commonest label. The paper gives it no probabilities; here they are the labels' shares.",
    run,
)
