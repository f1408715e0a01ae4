"""Two ways to give `tuning: linear` label privacy, on development data: cross-entropy, as the mean of 20 draws.

Randomised response is what `label_epsilon` does. The other adds Gaussian noise to each annotator's sums. Along
orthonormal directions of the items, one label moves them by at most sqrt(2 * the largest leverage). The noise is the
least that gives (epsilon, 1e-5) for that (Balle and Wang 2018).

python -m benchmarks.sum_noise
"""

import math
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.stats import norm

from benchmarks.choosing import SETS
from benchmarks.public_sets import ONE_THREAD
from flead_common.algorithms.item_sums import ItemSums
from flead_common.algorithms.solvers import solver_of
from flead_common.learning.fitting import projections_of
from flead_common.study.label_noise import LabelNoise
from flead_common.study.presets import settings_from
from flead_lab.evaluation.metrics import cross_entropy, soft_targets
from flead_lab.evaluation.results import Corpus
from flead_lab.simulation.runtime import Runtime

DELTA, DRAWS, EPSILONS = 1e-5, 20, (1, 2, 4, 8)


def _gaussian(vectors: np.ndarray, epsilon: float) -> float:
    def delta(spread: float) -> float:
        near, far = (norm.cdf(sign / (2 * spread) - epsilon * spread) for sign in (1, -1))
        return near - math.exp(epsilon) * far

    leverage = np.square(np.linalg.qr(np.column_stack([np.ones(len(vectors)), vectors])).Q).sum(1).max()
    return math.sqrt(2 * leverage) * brentq(lambda spread: delta(spread) - DELTA, 0.01, 100)


def rows(name: str, runtime: Runtime) -> Iterator[str]:
    """Every fifth item is scored."""
    corpus = Corpus.of(SETS[name].files()[0])
    values = {"labels": corpus.labels, "preset": "one-visit", "question": SETS[name].question}
    settings, rng = settings_from({**values, "ordered": len(corpus.labels) > 2}), np.random.default_rng(0)
    network = runtime.load(settings, corpus.texts).network
    vectors, classes = projections_of(network, corpus.texts).double().numpy(), len(corpus.labels)
    training = corpus.votes[corpus.votes[:, 0] % 5 > 0]
    files = [training[training[:, 1] == who] for who in range(len(corpus.annotators))]

    def loss(noise: LabelNoise | None = None, epsilon: float = 0) -> float:
        solver, sums = solver_of(settings.task, corpus.labels, settings, noise), []
        for own, targets in ((vectors[file[:, 0]], np.eye(classes)[file[:, 2]]) for file in files):
            given = rng.multinomial(1, targets @ noise.channel).astype(float) if noise else targets
            sums.append(astuple(ItemSums.of(own, given, epsilon and _gaussian(own, epsilon), rng, solver.codes)))
        mean = ItemSums(*(np.mean(part, 0) for part in zip(*sums, strict=True)))
        weight, bias, scale, prior = solver.solve(mean, len(files)).head.values()
        found = torch.tensor(np.tanh(vectors[::5] @ weight.T + bias) @ scale.T + prior).softmax(1).numpy()
        return float(cross_entropy(found, soft_targets(corpus.counts()[::5])).mean())

    yield f"{name}, with no noise: {loss():.3f}"
    for epsilon in EPSILONS:
        draws = [(loss(LabelNoise(corpus.labels, epsilon)), loss(epsilon=epsilon)) for _ in range(DRAWS)]
        yield "  epsilon {}: randomised response {:.3f}, Gaussian {:.3f}".format(epsilon, *np.mean(draws, 0))


if __name__ == "__main__":
    for name in ("dev-brexit", "dev-paraphrase"):
        print(*rows(name, Runtime(ONE_THREAD)), sep="\n", flush=True)
