"""Soft loss (Peterson et al. 2019; Uma et al. 2021, sections 2.2 and 3): -sum_k t_k ln p_k.

t is an item's votes over their sum, their softmax, or MACE's posterior.
"""

from flead_lab.evaluation.metrics import soft_targets
from flead_lab.methods.mace import posteriors
from flead_lab.methods.pooled_training import on_targets
from flead_lab.methods.trial import Method

METHOD = Method(
    "soft",
    "One model, trained on each item's share of the votes.",
    lambda trial: on_targets(trial, lambda corpus: soft_targets(corpus.counts())),
)
ON_SOFTMAX = Method(
    "soft-softmax",
    "One model, trained on the softmax of each item's votes.",
    lambda trial: on_targets(trial, lambda corpus: soft_targets(corpus.counts(), "softmax")),
)
ON_MACE = Method(
    "soft-mace",
    "One model, trained on MACE's posterior for each item.",
    lambda trial: on_targets(trial, lambda corpus: posteriors(trial, corpus)),
    needs_names=True,
)
