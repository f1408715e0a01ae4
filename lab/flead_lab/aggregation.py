"""Votes to and from crowd-kit's tables."""

import warnings
from typing import Any

import numpy as np

from flead_lab.extras import required
from flead_lab.results import Corpus, Floats


def crowd_kit() -> Any:
    return required("crowdkit.aggregation", "lab", "Dawid-Skene and MACE")


def aggregated(corpus: Corpus, aggregator: Any) -> Floats:
    """Its posterior, with a row for each item and a column for each label."""
    import pandas

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = aggregator.fit_predict_proba(pandas.DataFrame(corpus.votes, columns=["task", "worker", "label"]))
    table = found.reindex(index=range(len(corpus.texts)), columns=range(len(corpus.labels)), fill_value=0.0)
    scores = table.to_numpy(np.float64)
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))
