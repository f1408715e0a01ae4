"""Dawid and Skene (1979), by crowd-kit.

P(y | votes) is proportional to prior(y) prod_i confusion_i(y, vote_i), fitted by EM. A model learns the likeliest y.
"""

from flead_lab.methods.crowd_kit import aggregated, crowd_kit
from flead_lab.methods.pooled_training import on_targets
from flead_lab.methods.trial import Method

METHOD = Method(
    "dawid-skene",
    "One model, trained on the labels that are likeliest under a confusion matrix for each annotator.",
    lambda trial: on_targets(trial, lambda corpus: trial.leaders(aggregated(corpus, crowd_kit().DawidSkene()))),
    needs_names=True,
)
