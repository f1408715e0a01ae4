"""MACE (Hovy et al. 2013), by crowd-kit.

P(annotator i says a | the label is y) = theta_i [a = y] + (1 - theta_i) xi_i(a). A model learns the likeliest y.
"""

from flead_lab.evaluation.results import Corpus, Floats
from flead_lab.methods.crowd_kit import aggregated, crowd_kit
from flead_lab.methods.pooled_training import on_targets
from flead_lab.methods.trial import Method, Trial


def posteriors(trial: Trial, corpus: Corpus) -> Floats:
    return aggregated(corpus, crowd_kit().MACE(n_restarts=3, random_state=trial.settings.seed % 2**32))


METHOD = Method(
    "mace",
    "One model, trained on the labels that MACE finds likeliest once it has weighed each annotator's competence.",
    lambda trial: on_targets(trial, lambda corpus: trial.leaders(posteriors(trial, corpus))),
    needs_names=True,
)
