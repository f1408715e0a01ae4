"""MACE (Hovy et al. 2013), by crowd-kit.

P(annotator i says a | the label is y) = theta_i [a = y] + (1 - theta_i) xi_i(a). A model learns the likeliest y.
"""

from flead_lab.aggregation import aggregated, crowd_kit
from flead_lab.pooled_training import on_targets
from flead_lab.results import Floats
from flead_lab.trial import Method, Trial


def posteriors(trial: Trial) -> Floats:
    return aggregated(trial.training, crowd_kit().MACE(n_restarts=3, random_state=trial.settings.seed % 2**32))


METHOD = Method(
    "mace",
    "One model, trained on the labels that MACE finds likeliest once it has weighed each annotator's competence.",
    lambda trial: on_targets(trial, trial.leaders(posteriors(trial))),
    needs_names=True,
)
