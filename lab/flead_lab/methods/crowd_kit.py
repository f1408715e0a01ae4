"""Votes to and from crowd-kit's tables."""

import warnings
from typing import Any

import numpy as np

from flead_lab.evaluation.results import Corpus, Floats
from flead_lab.extras import required


def crowd_kit() -> Any:
    return required("crowdkit.aggregation", "lab", "Dawid-Skene and MACE")


def aggregated(corpus: Corpus, aggregator: Any) -> Floats:
    """Its posterior, with a row for each item and a column for each label."""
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
