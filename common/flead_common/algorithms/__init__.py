"""How a study learns. This is the server's half, which needs no torch; `learning.learner` is the client's."""

from flead_common.algorithms.algorithm import Algorithm
from flead_common.algorithms.closed_form import ClosedForm, no_sums
from flead_common.algorithms.federated_averaging import FederatedAveraging
from flead_common.algorithms.solvers import solver_of
from flead_common.averaging import server_optimizer
from flead_common.study.label_noise import noise_of
from flead_common.study.recipe import Recipe
from flead_common.study.settings import Settings
from flead_common.weights import Weights

__all__ = ["Algorithm", "algorithm_of", "origin_of"]


def algorithm_of(settings: Settings, number: int) -> Algorithm:
    """That of the round with this number."""
    if settings.is_closed_form(number):
        noise = noise_of(settings.task, settings.labels, settings.label_epsilon)
        return ClosedForm(solver_of(settings.task, settings.labels, settings, noise))
    return FederatedAveraging(server_optimizer(settings))


def origin_of(recipe: Recipe, shared: Weights, number: int = 0) -> Weights:
    """An update in this round has this layout, and its part of a secure sum is measured from here."""
    return no_sums(shared.layout) if recipe.is_closed_form(number) else shared
