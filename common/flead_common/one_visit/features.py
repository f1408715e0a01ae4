"""From an encoder's vectors to the features that the head reads, and to the query vectors that annotators get."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flead_common.one_visit.sums import QUERY_SIZE, Reals, as_queries

Vectors = NDArray[np.floating[Any]]
"""A row for each item. It may be a file that is mapped into memory."""
_FEATURES = 128
_QUERY_POWER = 0.5625
"""A principal component's spread in the queries is its own to this power, so that the weaker ones get some say."""
_ITEMS_A_DIRECTION = 16
"""More directions than a batch can fill would each get less of the bounded length, and the same noise."""
_SAMPLE = 4000
_CHUNK = 2**14
_STAND_INS = 1024


@dataclass(frozen=True)
class FeatureMap:
    """(vector - centre) @ basis. The features are principal components, and a typical row has length 1."""

    centre: Reals
    basis: Reals

    @classmethod
    def of(cls, vectors: Vectors, *, standardise: bool = True) -> "FeatureMap":
        """Fit the map to a sample of `vectors`. With `standardise`, each dimension is first scaled to variance 1."""
        sample = np.asarray(vectors[:: -(-len(vectors) // _SAMPLE)], np.float64)
        centred = sample - sample.mean(axis=0)
        scales = centred.std(axis=0).clip(1e-6) if standardise else np.ones(sample.shape[1])
        _, sizes, directions = np.linalg.svd(centred / scales, full_matrices=False)
        kept = max(1, min(_FEATURES, int((sizes > 1e-6 * sizes[0]).sum())))
        basis = directions[:kept].T / scales[:, None]
        return cls(sample.mean(axis=0), basis / np.sqrt(np.square(centred @ basis).sum(axis=1).mean()).clip(1e-12))

    def __call__(self, vectors: Vectors) -> Reals:
        chunks = (vectors[start : start + _CHUNK] for start in range(0, len(vectors), _CHUNK))
        return np.concatenate(
            [np.empty((0, self.basis.shape[1])), *((each - self.centre) @ self.basis for each in chunks)]
        )


def queries_of(vectors: Vectors) -> NDArray[np.int16]:
    """The query vectors for one batch's `vectors`: their leading principal components, and a constant.

    They are padded to `QUERY_SIZE`, so that any batches can share a sum.
    """
    features = FeatureMap.of(vectors)(vectors)[:, : int(np.clip(len(vectors) // _ITEMS_A_DIRECTION, 3, QUERY_SIZE - 1))]
    directions = features * features.std(axis=0).clip(1e-12) ** (_QUERY_POWER - 1)
    return as_queries(np.pad(directions, ((0, 0), (0, QUERY_SIZE - 1 - directions.shape[1])))).astype(np.int16)


def stand_ins(gram: Reals, column_sums: Reals, count: float, noise: float) -> Reals:
    """Synthetic query vectors with the mean and covariance of the annotators' own, which the server never sees.

    Args:
        gram: The noised ZᵀZ.
        column_sums: Zᵀ1, or an estimate of it.
        count: How many rows Z has.
        noise: The standard deviation of the noise on each value.
    """
    mean = column_sums / count
    variances, axes = np.linalg.eigh(gram[:-1, :-1] / count - np.outer(mean[:-1], mean[:-1]))
    # Noise spreads the eigenvalues out, and can make them negative.
    variances = (variances + np.sqrt(variances**2 + len(variances) * (noise / count) ** 2)) / 2
    drawn = np.random.default_rng(0).normal(size=(max(_STAND_INS, 2 * len(variances)), len(variances)))
    white = np.linalg.qr(drawn - drawn.mean(axis=0)).Q * np.sqrt(len(drawn))
    return np.column_stack([mean[:-1] + (white * np.sqrt(variances)) @ axes.T, np.full(len(drawn), mean[-1])])
