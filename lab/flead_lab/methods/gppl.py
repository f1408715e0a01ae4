"""Gaussian-process preference learning (Simpson and Gurevych 2020), the base model of Uma et al. 2021 for humour.

A text's score has a Gaussian-process prior over its features. `gaussian_process` has the likelihood and the inference.
"""

from collections.abc import Sequence

import numpy as np

from flead_common.items.annotations import Texts
from flead_lab.evaluation.results import Floats, Ints
from flead_lab.extras import required
from flead_lab.methods.pooled_training import Model
from flead_lab.methods.trial import Fitted, Method, Trial

_AT_ONCE = 16


def _features(model: Model, texts: Sequence[str]) -> Floats:
    network = model.network
    inputs = [network.encode((text,)) for text in texts]
    rows = [network.head_input(inputs[start : start + _AT_ONCE]).cpu() for start in range(0, len(inputs), _AT_ONCE)]
    return np.concatenate(rows, dtype=np.float64)


def run(trial: Trial) -> Fitted:
    gppl, model, corpus = required("flead_lab.methods.gaussian_process", "lab", "GPPL"), Model(trial), trial.training

    def table(pairs: Sequence[Texts]) -> tuple[Floats, Ints]:
        """The texts' features, and each pair as two of their rows."""
        rows = {text: row for row, text in enumerate(sorted({text for pair in pairs for text in pair}))}
        return _features(model, list(rows)), np.array([[rows[text] for text in pair] for pair in pairs])

    model.restart(corpus.texts)
    features, pairs = table(corpus.texts)
    judged = pairs[corpus.votes[:, 0]]
    fitted = gppl.fit_gppl(
        features, np.where(corpus.votes[:, 2:] == 0, judged, judged[:, ::-1]), seed=trial.settings.seed
    )
    features, pairs = table(trial.test)
    first = fitted.probabilities(features[pairs[:, 0]], features[pairs[:, 1]])
    return Fitted(np.stack([first, 1 - first], axis=1))


METHOD = Method(
    "gppl",
    "A Gaussian process on all the judgements. The paper's features are word vectors and counts; here they are the "
    "frozen encoder's.",
    run,
    task="preference",
)
