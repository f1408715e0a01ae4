"""Attacks that guess annotators' labels, and how they are scored. docs/benchmarks.md describes them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from typing import Self

import numpy as np
import torch

from flead_common.items.annotations import Texts, item_key
from flead_common.seeds import derive_seed
from flead_lab.auditing.findings import Recovered
from flead_lab.evaluation.label_types import Floats, Ints
from flead_lab.evaluation.metrics import Flags, Reference, scores
from flead_lab.methods.trial import Trial
from flead_lab.simulation.federation import Clients

_MOST_ATTACKED = 20
_STRENGTHS = (0.25, 0.5, 1, 2, 4, 8, 16, 64)

Guess = Floats
"""A score for each choice of each attacked label. The highest is the guess."""
Consensus = Mapping[bytes, int | list[int]]
"""Each item's gold label or majority, by its key."""


@dataclass(frozen=True, eq=False)
class Targets:
    """The real labels that attacks try to guess, one annotator's after another's."""

    labels: Ints
    dissents: Flags
    """Whether each label differs from the consensus on its item."""
    rows: dict[str, slice]
    """Where each annotator's labels lie."""
    items: Sequence[Texts] = ()

    @classmethod
    def of(cls, clients: Clients, consensus: Consensus, trial: Trial) -> Self:
        """All the labels of `clients`."""
        examples = [each for own in clients.values() for each in own]
        labels = trial.training.label_type.encode([each.label for each in examples], trial.settings.labels)
        edges = pairwise(accumulate(map(len, clients.values()), initial=0))
        rows, items = dict(zip(clients, starmap(slice, edges), strict=True)), [each.texts for each in examples]
        return cls(labels, labels != np.array([consensus[item_key(texts)] for texts in items]), rows, items)

    @classmethod
    def among(cls, clients: Clients, consensus: Consensus, trial: Trial) -> Self:
        """The labels of those `clients` who have any. In a crowd, the trial's seed chooses some of them."""
        names = sorted(filter(clients.get, clients), key=lambda name: derive_seed("audit", trial.settings.seed, name))
        return cls.of({name: clients[name] for name in names[:_MOST_ATTACKED]}, consensus, trial)

    @property
    def sizes(self) -> tuple[int, int]:
        """How many labels there are, and how many of them dissent."""
        return self.dissents.size, int(self.dissents.sum())

    def recovered(self, guess: Guess) -> Recovered:
        """Score one `guess`."""
        right = guess.argmax(axis=-1) == self.labels
        return Recovered(float(right.mean()), float(right[self.dissents].mean()) if self.dissents.any() else None)

    def strongest(self, final: Guess, attacks: Iterable[Guess]) -> tuple[Recovered, Recovered]:
        """The best results of `attacks`, chosen in hindsight, and the result of the `final` model's guess.

        Always naming the second likeliest label would find most dissent and know nothing. So an attack counts only if
        it gets as many labels right as the final model.
        """
        baseline = self.recovered(final)
        found = [baseline, *(each for each in map(self.recovered, attacks) if each.labels >= baseline.labels)]
        dissenting = [each.dissenting for each in found if each.dissenting is not None]
        return Recovered(max(each.labels for each in found), max(dissenting, default=None)), baseline

    def extrapolated(self, start: Guess, push: Guess) -> Iterator[Guess]:
        """The guesses `start` + strength * `push`, at a range of strengths."""
        # Some of a push is the same for all of an annotator's items, and says only which labels they favour.
        centred = np.concatenate([push[own] - push[own].mean(axis=0) for own in self.rows.values()])
        return (start + strength * each for strength in _STRENGTHS for each in (push, centred))


def quality(trial: Trial, reference: Reference, *predictions: Floats) -> tuple[float, float]:
    """Macro-F1 and cross-entropy on the test items, as a mean over one or more models' `predictions`."""
    found = [scores(probabilities, reference, trial.preferences) for probabilities in predictions]
    macro_f1, loss = (np.mean([each[key] or 0.0 for each in found]) for key in ("macro_f1", "cross_entropy"))
    return float(macro_f1), float(loss)


_STEPS = 300
_LEAST_NOISE = 1e-9
"""A variance, as a share of the mean of sum_i x_i^2. It keeps L finite for an exact sum."""


def reconstruct_votes(
    vectors: Floats, total: Floats, prior: Floats, codes: Floats, covariance: Floats | float = 0.0
) -> Floats:
    """Reconstruct the votes in a one-visit sum, and return each vote's ln q.

    The server has S = sum_i x_i y_i' + noise, where y_i is the row of Y that vote i chose. It knows each x_i, since it
    knows the texts, and has a guess p_i from the model. The distribution nearest to that guess which accounts for S is
    q_i = softmax(ln p_i + x_i' L Y'), where L minimises

        sum_i logsumexp(ln p_i + x_i' L Y') - <L, S> + <L, C L> / 2

    (maximum entropy with Gaussian errors: Dudík et al. 2007). Where only one set of votes has the sum S, q is that set.

    Args:
        vectors: x, with a row for each vote.
        total: S.
        prior: ln p, with a row for each vote.
        codes: Y, with a row for each possible answer.
        covariance: C, the covariance of the noise.
    """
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
