"""Active learning: which texts' labels would most reduce the variance of the model's predictions (I-optimal design).

Scale each text's features x by the root of its labels' Fisher information. The weights' Laplace posterior then has the
covariance S = (I + Σ xxᵀ)⁻¹ over the labelled texts. Labelling x lowers the candidates' total variance by
xᵀSMSx / (1 + xᵀSx), where M = Σ xxᵀ over the candidates.
"""

import numpy as np

from flead_common.one_visit.features import FeatureMap, Vectors
from flead_common.one_visit.fit import LabelModel
from flead_common.one_visit.sums import Integers, Reals

_SPREAD = 1.0
"""The standard deviation of the weights that the fit typically finds, for texts on which people disagree."""
_BIAS_SPREAD = 20**0.5
"""The standard deviation of the fit's prior on the bias."""
_INDEPENDENT_VOTES = 1.5
"""What a text's correlated votes are worth in the fit: 1.5 at an overlap of 3, and from 1 to 2 at any other."""


def select(model: LabelModel, vectors: Vectors, logits: Reals, known: int, count: int) -> Integers:
    """Choose texts one by one. Each counts as labelled from then on, so that texts like it lose their worth.

    Args:
        model: The study's labels and task.
        vectors: A row for each text that the study has, and then one for each candidate.
        logits: The present model's, for each row of `vectors`.
        known: How many of the rows are the study's.
        count: How many to choose.

    Returns:
        The chosen candidates, best first. The first candidate is number 0.
    """
    information = _INDEPENDENT_VOTES * model.likelihood.information(model.probabilities(logits))[:, None]
    features = np.column_stack([FeatureMap.of(vectors)(vectors) * _SPREAD, np.full(len(vectors), _BIAS_SPREAD)])
    labelled, candidates = np.split(features * np.sqrt(information), [known])
    covariance = np.linalg.inv(np.eye(features.shape[1]) + labelled.T @ labelled)
    moments, moves = candidates.T @ candidates, candidates @ covariance
    variances, gains = (moves * candidates).sum(axis=1), (moves @ moments * moves).sum(axis=1)
    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        chosen.append(best := int(np.argmax(gains / (1 + variances))))
        # Sherman-Morrison: S loses step·stepᵀ, and each candidate's xᵀSx and xᵀSMSx follow from that.
        step = covariance @ candidates[best] / np.sqrt(1 + variances[best])
        along, across = candidates @ step, candidates @ (covariance @ (moments @ step))
        gains += along**2 * (step @ moments @ step) - 2 * along * across
        gains[best] = -np.inf
        variances -= along**2
        covariance -= np.outer(step, step)
    return np.array(chosen, np.int64)
