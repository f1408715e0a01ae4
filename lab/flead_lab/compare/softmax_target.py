"""Scoring against the softmax of the votes, which for a few votes is far flatter than their share.

A model that is calibrated to the share would be judged mostly by how flat its unlikely labels happen to be.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flead_lab.evaluation.metrics import cross_entropy, soft_targets
from flead_lab.methods.pooled_training import tempered
from flead_lab.methods.trial import Fitted, Trial

NOTE = (
    "For the softmax target, every method's temperature is fitted again, on the held-out items' pooled votes. A real "
    "study does not have those, so its export is calibrated to the share of the votes."
)
_TEMPERATURES = np.geomspace(0.25, 16, 121)


def for_softmax(run: Callable[[Trial], Fitted], trial: Trial) -> Fitted:
    if not trial.held_out.texts:
        return run(trial)
    fitted = run(replace(trial, test=[*trial.test, *trial.held_out.texts]))
    test, held_out = np.split(fitted.probabilities, [len(trial.test)])
    targets = soft_targets(trial.held_out_counts, "softmax")
    best = min(_TEMPERATURES, key=lambda temperature: cross_entropy(tempered(held_out, temperature), targets).mean())
    return fitted._replace(probabilities=tempered(test, float(best)))
