"""Solving one visit's sums for the votes in them.

The server has S = sum_i x_i y_i' + noise, where y_i is the row of Y, the labels' codes, that vote i chose. It knows
each x_i, since it knows the texts, and has a guess p_i from the model. The distribution nearest to that guess which
accounts for S is q_i = softmax(ln p_i + x_i' L Y'), where C is the noise's covariance and L minimises

    sum_i logsumexp(ln p_i + x_i' L Y') - <L, S> + <L, C L> / 2

(maximum entropy with Gaussian errors: Dudík et al. 2007). Where only one set of votes has the sum S, q is that set.
"""

import numpy as np
import torch

from flead_lab.evaluation.results import Floats

_STEPS = 300
_LEAST_NOISE = 1e-9
"""A variance, as a share of the mean of sum_i x_i^2. It keeps L finite for an exact sum."""


def solved(vectors: Floats, total: Floats, prior: Floats, codes: Floats, covariance: Floats | float = 0.0) -> Floats:
    """Each vote's ln q, from its ln p. `vectors` and `prior` have a row for each vote, and `codes` is Y."""
    gram = vectors.T @ vectors
    noise = covariance + _LEAST_NOISE * gram.diagonal().mean() * np.eye(len(gram))
    # In these coordinates the loss is about as steep in every direction.
    whiten = np.linalg.inv(np.linalg.cholesky(gram + noise))
    x, s, penalty, start = map(torch.tensor, (vectors @ whiten.T, whiten @ total, whiten @ noise @ whiten.T, prior))
    tilt = torch.zeros_like(s, requires_grad=True)

    def logits() -> torch.Tensor:
        return torch.add(start, torch.tensordot(x @ tilt, torch.tensor(codes), ([1], [-1])))

    def loss() -> float:
        value = logits().logsumexp(-1).sum() + (tilt * (penalty @ tilt / 2 - s)).sum()
        (tilt.grad,) = torch.autograd.grad(value, tilt)
        return value.item()

    torch.optim.LBFGS([tilt], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe").step(loss)
    return np.asarray(logits().detach().log_softmax(-1).numpy())
