"""Best annotator (Rodríguez-Barroso et al. 2024, section 6.1): p = p_i, for the i with the lowest held-out loss."""

from flead_common.errors import UserError
from flead_lab.methods.pooled_training import at_best_of, own_models
from flead_lab.methods.trial import Fitted, Method, Trial


def run(trial: Trial) -> Fitted:
    if not trial.held_out.texts:
        raise UserError("best-annotator is chosen on held-out items, and there are none. Raise holdout.")
    candidates = (at_best_of(trial, *probabilities) for probabilities in own_models(trial))
    return min(candidates, key=lambda fitted: fitted.curve[(fitted.round or 0) - 1].cross_entropy)


METHOD = Method(
    "best-annotator",
    "The best of the models that one annotator's labels give. It is chosen on held-out items, never on test items.",
    run,
    needs_names=True,
    needs_held_out=True,
)
