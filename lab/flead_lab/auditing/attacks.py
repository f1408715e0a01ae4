"""Attacks that guess annotators' labels, and how they are scored. docs/benchmarks.md describes them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from flead_common.items.annotations import Example, item_key
from flead_common.seeds import derive_seed
from flead_lab.auditing.findings import Recovered
from flead_lab.evaluation.metrics import Reference, scores
from flead_lab.evaluation.results import Floats, Ints
from flead_lab.methods.trial import Trial
from flead_lab.simulation.federation import Clients

_MOST_ATTACKED = 20
_STRENGTHS = (0.25, 0.5, 1, 2, 4, 8, 16, 64)

Attack = Callable[[str], Floats]
"""From an annotator's name, a score for each label of each of their items. The highest is the guess."""
Consensus = Mapping[bytes, int | list[int]]
"""Each item's gold label or majority, by its key."""


class Target(NamedTuple):
    """One annotator's real labels, which attacks try to guess, and the consensus on the same items."""

    labels: Ints
    consensus: Ints

    @classmethod
    def of(cls, examples: Sequence[Example], consensus: Consensus, trial: Trial) -> Self:
        own = trial.training.label_type.encode([each.label for each in examples], trial.settings.labels)
        return cls(own, np.array([consensus[item_key(each.texts)] for each in examples]))


def choose_targets(clients: Clients, consensus: Consensus, trial: Trial) -> dict[str, Target]:
    """The labels of the `clients` to attack. In a crowd, the trial's seed chooses some."""
    names = sorted(filter(clients.get, clients), key=lambda name: derive_seed("audit", trial.settings.seed, name))
    return {name: Target.of(clients[name], consensus, trial) for name in names[:_MOST_ATTACKED]}


def count_labels(targets: Mapping[str, Target]) -> tuple[int, int]:
    """How many labels `targets` have, and how many of them differ from the consensus."""
    dissents = np.concatenate([target.labels != target.consensus for target in targets.values()])
    return dissents.size, int(dissents.sum())


def quality(trial: Trial, reference: Reference, *predictions: Floats) -> tuple[float, float]:
    """Macro-F1 and cross-entropy on the test items, as a mean over one or more models' `predictions`."""
    found = [scores(probabilities, reference, trial.preferences) for probabilities in predictions]
    macro_f1, loss = (np.mean([each[key] or 0.0 for each in found]) for key in ("macro_f1", "cross_entropy"))
    return float(macro_f1), float(loss)


def recovered(attack: Attack, targets: Mapping[str, Target]) -> Recovered:
    """Score one `attack` on `targets`."""
    right = np.concatenate([attack(name).argmax(axis=-1) == target.labels for name, target in targets.items()])
    dissents = np.concatenate([target.labels != target.consensus for target in targets.values()])
    return Recovered(float(right.mean()), float(right[dissents].mean()) if dissents.any() else None)


def strongest(attacks: Iterable[Attack], guess: Recovered, targets: Mapping[str, Target]) -> Recovered:
    """The best results of `attacks` on `targets`, chosen in hindsight, which flatters the server.

    Always naming the second likeliest label would find most dissent and know nothing. So an attack counts only if it
    gets as many labels right as the `guess` from the final model.
    """
    found = [guess, *(each for attack in attacks if (each := recovered(attack, targets)).labels >= guess.labels)]
    dissenting = [each.dissenting for each in found if each.dissenting is not None]
    return Recovered(max(each.labels for each in found), max(dissenting, default=None))


def extrapolated(start: Attack, push: Attack) -> Iterator[Attack]:
    """The attacks `start` + strength * `push`, at a range of strengths."""

    def at(strength: float, is_centred: bool) -> Attack:
        # Some of a push is the same for all items, and says only which labels the annotator favours.
        return lambda name: start(name) + strength * ((own := push(name)) - is_centred * own.mean(axis=0))

    return (at(strength, is_centred) for strength in _STRENGTHS for is_centred in (False, True))


def attacks_on_reconstructions(guess: Attack, solutions: Mapping[str, Floats]) -> Iterator[Attack]:
    """The model's `guess`, extrapolated towards and past the `solutions` of `reconstruct_votes`."""
    return extrapolated(guess, lambda name: solutions.get(name, guess(name)) - guess(name))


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
