"""Majority vote (Rodríguez-Barroso et al. 2024, section 4.2): -ln p(y), where y = argmax_k votes_k."""

from flead_lab.methods.pooled_training import on_targets
from flead_lab.methods.trial import Method

METHOD = Method(
    "majority",
    "One model, trained on each item's most common label, or for sets on each label's own majority. The seed breaks "
    "ties, and gold labels are not used.",
    lambda trial: on_targets(trial, lambda corpus: trial.leaders(corpus.counts())),
)
