"""Solving the closed form's sums for the votes in them.

The server has S = sum_i x_i y_i' + noise, where y_i is the row of Y, the labels' codes, that vote i chose. It knows
each x_i, since it knows the texts, and has a guess p_i from the model. The distribution nearest to that guess which
accounts for S is q_i = softmax(ln p_i + x_i' L Y'), where C is the noise's covariance and L minimises

    sum_i logsumexp(ln p_i + x_i' L Y') - <L, S> + <L, C L> / 2

(maximum entropy with Gaussian errors: Dudík et al. 2007). Where only one set of votes has the sum S, q is that set.
Several sums are one longer sum, so their difference needs no attack of its own.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from flead_common.algorithms.solvers import solver_of
from flead_common.items.annotations import Texts
from flead_common.learning.fitting import projections_of
from flead_lab.auditing.evidence import Evidence, SeenModel, SeenRound
from flead_lab.evaluation.results import Floats

_STEPS = 300
_ROUNDING = 1 / 16**2 / 12
"""The variance of a client's rounding, as if it were noise on each vote."""
_FLOAT32 = 1e-9
"""The variance of its rounding, and more, as a share of the mean of sum_i x_i^2. It keeps L finite."""


def solved(vectors: Floats, total: Floats, prior: Floats, codes: Floats, covariance: Floats | float = 0.0) -> Floats:
    """Each vote's ln q, from its ln p. `vectors` and `prior` have a row for each vote, and `codes` is Y."""
    gram = vectors.T @ vectors
    noise = covariance + _FLOAT32 * gram.diagonal().mean() * np.eye(len(gram))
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


class SeenSum(NamedTuple):
    exchange: SeenRound
    members: Collection[str]
    """Those whose updates it adds up."""


@dataclass(frozen=True)
class Solver:
    seen: Evidence
    places: dict[Texts, int]
    vectors: Floats
    prior: Floats

    @classmethod
    def of(cls, seen: Evidence, exchange: SeenRound, model: SeenModel) -> Self:
        """For sums of the items in `exchange`, or of some of them. `model` gives the guess."""
        training = exchange.federation.training
        items = list(dict.fromkeys(example.texts for name in exchange.shares for example in training(name)))
        vectors = projections_of(seen.network(exchange.asked.weights), items).double().numpy()
        places = {texts: place for place, texts in enumerate(items)}
        return cls(seen, places, np.column_stack([np.ones(len(items)), vectors]), seen.run(model, items))

    def guesses(self, *sums: SeenSum) -> dict[str, Floats]:
        """For each attacked annotator who is in the first of the sums, on their items."""
        votes: dict[tuple[str, Texts], int] = {}
        numbered = [
            {
                name: [votes.setdefault((name, each.texts), len(votes)) for each in exchange.federation.training(name)]
                for name in members
            }
            for exchange, members in sums
        ]
        places, width = [self.places[texts] for _, texts in votes], self.vectors.shape[1]
        vectors, totals = np.zeros((len(votes), width * len(sums))), []
        covariance = np.zeros((width * len(sums),) * 2)
        for at, ((exchange, members), numbers) in enumerate(zip(sums, numbered, strict=True)):
            part, updates = slice(at * width, (at + 1) * width), exchange.item_sums
            totals.append(sum(exchange.shares[name] * updates[name]["cross"].astype(np.float64) for name in members))
            for name, own in numbers.items():
                vectors[own, part] = rows = self._rows(places, own) * exchange.shares[name] / len(own)
                covariance[part, part] += (updates[name]["variances"][1] * len(own) + _ROUNDING) * rows.T @ rows
        settings = self.seen.federation.settings
        codes = solver_of(settings.task, settings.labels, settings).codes
        # A label of a set adds its code for a yes, and nothing for a no.
        answers = np.stack([0 * codes, codes], axis=1) if self.prior.ndim == 3 else codes
        found = solved(vectors, np.vstack(totals) @ codes, self.prior[places], answers, covariance)
        attacked = (name for name in sums[0].members if name in self.seen.rows)
        return {name: found[[votes[name, texts] for texts in self.seen.items_of(name)]] for name in attacked}

    def _rows(self, places: Sequence[int], votes: Sequence[int]) -> Floats:
        return self.vectors[[places[vote] for vote in votes]]
