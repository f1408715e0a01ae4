"""Two rules for choosing the round, on development data. The seed changes the held-out items.

python -m benchmarks.round_choice
"""

import numpy as np

from benchmarks.defaults import development_data
from benchmarks.public_sets import ONE_THREAD
from flead_common.scoring.calibration import calibration
from flead_common.scoring.quality import best_round
from flead_lab.evaluation import splits
from flead_lab.evaluation.metrics import Reference, scores, soft_targets
from flead_lab.evaluation.results import Corpus
from flead_lab.methods.pooled_training import Model, held_out_sums, tempered
from flead_lab.methods.trial import Trial
from flead_lab.simulation.runtime import Runtime, quietly
from flead_lab.simulation.settings import settings_for

SEEDS, SETTINGS = 20, {"tuning": "head", "rounds": 6, "local_epochs": 1}
RULES = "the lowest", "the latest within noise"
FEW_HELD_OUT = {"panel": 0.04, "HS-Brexit": 0.02}
"""Besides the default, each set is tried with this `holdout`, which leaves about 45 and 95 labels."""


def by_rule(trial: Trial, reference: Reference) -> list[list[float]]:
    model, sums, predicted = Model(trial), [], []
    loss = model.towards(soft_targets(trial.training.counts()))
    model.restart(trial.training.texts)
    for number in range(1, trial.rounds + 1):
        model.train(trial.training.texts, loss, number)
        sums.append(held_out_sums(trial, model.probabilities(trial.held_out.texts)))
        predicted.append(tempered(model.probabilities(trial.test), calibration(sums[-1]).temperature))
    lowest = int(np.argmin([calibration(each).cross_entropy for each in sums]))
    found = [
        scores(predicted[place], reference)
        for place in (lowest, best_round(dict(enumerate(sums, 1)), len(sums)).round - 1)
    ]
    return [[each["macro_f1"], each["cross_entropy"]] for each in found]


if __name__ == "__main__":
    runtime = Runtime(ONE_THREAD)
    for name, few in FEW_HELD_OUT.items():
        corpus = Corpus.of(*(files := development_data(name)))
        split = splits.given(corpus, len(files[0].items))[0]
        loaded = runtime.load(usual := settings_for(SETTINGS, corpus.labels, corpus.texts))
        runtime.load = lambda *_, loaded=loaded: loaded
        for holdout in (usual.holdout, few):
            found = []
            for seed in range(SEEDS):
                settings = settings_for(SETTINGS | {"seed": seed, "holdout": holdout}, corpus.labels, corpus.texts)
                trial = Trial.of(corpus, split, settings, runtime, None, quietly)
                found.append(by_rule(trial, Reference.of(corpus).at(split.test)))
            for rule, (f1, loss) in zip(RULES, np.mean(found, axis=0), strict=True):
                print(f"{name}, holdout {holdout:g}, {rule}: macro-F1 {f1:.3f}, cross-entropy {loss:.3f}")
