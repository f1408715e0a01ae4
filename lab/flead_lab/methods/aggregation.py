"""Baselines that aggregate each item's votes into one hard or soft target, and train one model on the targets."""

import warnings
from typing import Any

import numpy as np

from flead_lab.evaluation.label_types import Floats
from flead_lab.evaluation.metrics import soft_targets
from flead_lab.evaluation.results import Corpus, SoftTarget
from flead_lab.extras import required
from flead_lab.methods.pooled_training import Model, Targets, target_matrix
from flead_lab.methods.trial import Fitted, Trial


def on_targets(trial: Trial, targets: Targets) -> Fitted:
    """Train one model on the training votes, as `targets` aggregates them."""
    model, shares = Model(trial), target_matrix(trial, targets)
    return model.fitted(model.towards(shares), shares=shares)


def majority(trial: Trial) -> Fitted:
    """Majority vote (Rodríguez-Barroso et al. 2024, section 4.2): -ln p(y), where y = argmax_k votes_k."""
    return on_targets(trial, lambda corpus: trial.top_labels(corpus.counts()))


def soft(trial: Trial, target: SoftTarget = "votes") -> Fitted:
    """Soft loss (Peterson et al. 2019; Uma et al. 2021, sections 2.2 and 3): -sum_k t_k ln p_k.

    t is an item's votes over their sum, or their softmax, as `target` says.
    """
    return on_targets(trial, lambda corpus: soft_targets(corpus.counts(), target))


def majority_class(trial: Trial) -> Fitted:
    """Majority class (Rodríguez-Barroso et al. 2024, section 4.2): p_k = (items whose vote is k + 1) / (items + K)."""

    def rows(corpus: Corpus) -> Floats:
        counts = np.bincount(trial.top_labels(corpus.counts()), minlength=len(corpus.labels)) + 1
        return np.tile(counts / counts.sum(), (len(trial.test), 1))

    return Fitted(trial.training.each(rows))


def crowd_kit() -> Any:
    """crowd-kit's aggregators. Raises `UserError` if it is not installed."""
    return required("crowdkit.aggregation", "lab", "Dawid-Skene and MACE")


def aggregated(corpus: Corpus, aggregator: Any) -> Floats:
    """The posterior of a crowd-kit `aggregator` on `corpus`, with a row for each item and a column for each label."""
    import pandas

    # crowd-kit's MACE takes the order in which workers and labels first appear for their sorted order.
    (workers, _), (labels, appearing) = (pandas.factorize(corpus.votes[:, column]) for column in (1, 2))
    votes = pandas.DataFrame({"task": corpus.votes[:, 0], "worker": workers, "label": labels})
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = aggregator.fit_predict_proba(votes)
    scores = np.zeros((len(corpus.texts), len(corpus.labels)))
    scores[:, appearing] = found.reindex(index=range(len(corpus.texts)), columns=range(len(appearing))).to_numpy()
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))


def dawid_skene(trial: Trial) -> Fitted:
    """Dawid and Skene (1979), by crowd-kit.

    P(y | votes) is proportional to prior(y) prod_i confusion_i(y, vote_i), fitted by EM. The target is argmax y.
    """
    return on_targets(trial, lambda corpus: trial.top_labels(aggregated(corpus, crowd_kit().DawidSkene())))


def _mace_posteriors(trial: Trial, corpus: Corpus) -> Floats:
    return aggregated(corpus, crowd_kit().MACE(n_restarts=3, random_state=trial.settings.seed % 2**32))


def mace(trial: Trial) -> Fitted:
    """MACE (Hovy et al. 2013), by crowd-kit.

    P(annotator i says a | the label is y) = theta_i [a = y] + (1 - theta_i) xi_i(a). A model learns the likeliest y.
    """
    return on_targets(trial, lambda corpus: trial.top_labels(_mace_posteriors(trial, corpus)))


def soft_mace(trial: Trial) -> Fitted:
    """Soft loss, with MACE's posterior as each item's target (Uma et al. 2021, section 2.2)."""
    return on_targets(trial, lambda corpus: _mace_posteriors(trial, corpus))
