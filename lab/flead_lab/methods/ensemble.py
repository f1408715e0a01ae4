"""Ensemble (Davani et al. 2022, as in Rodríguez-Barroso et al. 2024, section 4.2): p = mean_i p_i."""

from flead_lab.methods.pooled_training import at_best_of, own_models
from flead_lab.methods.trial import Fitted, Method, Trial


def run(trial: Trial) -> Fitted:
    models, count = own_models(trial), len(trial.training.annotators)
    held_out, test = next(models)
    for more_held_out, more_test in models:
        held_out, test = held_out + more_held_out, test + more_test
    return at_best_of(trial, held_out / count, test / count)


METHOD = Method(
    "ensemble",
    "A model for each annotator. The paper's members vote, which gives no probabilities; here theirs are averaged.",
    run,
    needs_names=True,
)
