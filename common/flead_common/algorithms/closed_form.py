"""The closed form: an update is an annotator's `ItemSums`, and their mean is solved for the model's head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flead_common.algorithms.algorithm import Algorithm, Mean, NextModel
from flead_common.algorithms.item_sums import ItemSums
from flead_common.algorithms.solvers import OneLabel, solver_of
from flead_common.averaging.optimizer import MODEL
from flead_common.errors import OutsideTerms
from flead_common.study.recipe import Recipe
from flead_common.weights import Layout, Weights, spans


def sizes_of(model: Layout) -> tuple[int, int]:
    """The dimensions and the classes of a model that has a linear head."""
    shape = model.get("head.evidence.weight", ())
    if len(shape) != 2 or max(shape) > 2**12:
        raise OutsideTerms("its weights are not those of the kit's model.")
    return shape[1], shape[0]


def items_needed(task: str, labels: Sequence[str], recipe: Recipe, dimensions: int | None = None) -> int:
    """The fewest that an annotator may sum over. `dimensions` are the model's, if it has fewer than the recipe asks."""
    return solver_of(task, labels, recipe).fewest_items(dimensions or recipe.dimensions)


def no_sums(model: Layout) -> Weights:
    layout = ItemSums.layout(*sizes_of(model))
    return Weights.of({name: np.zeros(shape, np.float32) for name, shape in layout.items()})


@dataclass(frozen=True)
class ClosedForm(Algorithm):
    solver: OneLabel

    def step(self, stored: Mapping[str, Weights], mean: Mean, annotators: int) -> NextModel:
        model = stored[MODEL]
        parts = {
            name: np.concatenate([mean(span) for span in spans({name: shape})]).reshape(shape)
            for name, shape in no_sums(model.layout).layout.items()
        }
        head, expected = self.solver.solve(ItemSums(**parts), annotators)
        solved = Weights.of({**model, **{name: each.astype(np.float32) for name, each in head.items()}})
        blocks = ({MODEL: solved.block(span).astype(np.float64)} for span in spans(model.layout))
        return NextModel(blocks, expected)
