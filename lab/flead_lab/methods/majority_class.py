"""Majority class (Rodríguez-Barroso et al. 2024, section 4.2): p_k = (items whose vote is k + 1) / (items + K)."""

import numpy as np

from flead_lab.evaluation.results import Corpus, Floats
from flead_lab.methods.trial import Fitted, Method, Trial


def run(trial: Trial) -> Fitted:
    def rows(corpus: Corpus) -> Floats:
        counts = np.bincount(trial.leaders(corpus.counts()), minlength=len(corpus.labels)) + 1
        return np.tile(counts / counts.sum(), (len(trial.test), 1))

    return Fitted(trial.training.each(rows))


METHOD = Method(
    "majority-class",
    "No model: always the commonest label. The paper gives it no probabilities; here they are the labels' shares.",
    run,
)
