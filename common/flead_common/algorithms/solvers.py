"""The closed form for each kind of label: what of the labels goes into the sums, and how these are solved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flead_common.algorithms.decision import preferences
from flead_common.algorithms.discriminant import Discriminant, contrasts, solve
from flead_common.algorithms.item_sums import ItemSums, Reals, fewest_items
from flead_common.scoring.sums import Sums
from flead_common.study.label_noise import LabelNoise
from flead_common.study.recipe import Recipe
from flead_common.study.scale import positions
from flead_common.study.tasks import MULTI_LABEL

_DEGREE = 3
"""Of a rating, the sums take the first three powers. On Paraphrase's training items, fewer gave a worse spread."""


class Solved(NamedTuple):
    head: dict[str, Reals]
    """The weights of a `LinearHead`, apart from its projection."""
    expected: Sums
    """How it will score on new items."""


@dataclass(frozen=True)
class OneLabel:
    """For a class or a rating."""

    codes: Reals
    """A row of numbers for each label, which is all that the sums set against an item. Its columns are orthonormal."""
    noise: LabelNoise | None
    decision: str

    def fewest_items(self, dimensions: int) -> int:
        return fewest_items(dimensions, self.codes.shape[1] + 1)

    def solve(self, sums: ItemSums, annotators: int = 1) -> Solved:
        found = solve(sums, annotators, self.noise, self.codes)
        return Solved(found.head(), found.expected_scores(self.noise, preferences(self.decision, found.frequencies)))


class EachLabel(OneLabel):
    """For a set of labels. Each is a question of its own, with the answers no and yes."""

    def fewest_items(self, dimensions: int) -> int:
        return fewest_items(dimensions, 2)

    def solve(self, sums: ItemSums, annotators: int = 1) -> Solved:
        # The noise on "no" is that on "yes", so along the one contrast it has twice the variance.
        crosses, variances = (
            (np.column_stack([sums.gram[0] - yes, yes]) for yes in sums.cross.T),
            sums.variances * (1, 2),
        )
        found = [solve(ItemSums(sums.gram, cross, variances), annotators, self.noise) for cross in crosses]
        favour = preferences(self.decision, [each.frequencies[1] for each in found], MULTI_LABEL)
        scores = [each.expected_scores(self.noise, np.array([1, yes])) for each, yes in zip(found, favour, strict=True)]
        return Solved(_side_by_side(found), _of_sets(scores))


def _side_by_side(found: Sequence[Discriminant]) -> dict[str, Reals]:
    """The evidence for "no" is minus that for "yes", so one unit a label gives the logit of its sigmoid."""
    weights, biases, limits, priors = map(np.array, zip(*(each.head().values() for each in found), strict=True))
    values = weights[:, 1], biases[:, 1], np.diag(2 * limits[:, 1, 1]), priors[:, 1] - priors[:, 0]
    return dict(zip(found[0].head(), values, strict=True))


def _of_sets(scores: Sequence[Sums]) -> Sums:
    """A whole set is taken to be right as often as if the labels' errors were independent."""
    labels, scored = max(each.labels for each in scores), [each for each in scores if each.labels]
    correct = round(labels * float(np.prod([each.accuracy for each in scored])))
    loss = labels * sum(each.cross_entropy for each in scored) / len(scores)
    given, chosen, right = zip(*((each.given[1], each.chosen[1], each.right[1]) for each in scores), strict=True)
    return Sums(labels, correct, loss, (), given, chosen, right)


def solver_of(task: str, labels: Sequence[str], recipe: Recipe, noise: LabelNoise | None = None) -> OneLabel:
    if task == MULTI_LABEL:
        return EachLabel(np.eye(len(labels)), noise, recipe.decision)
    if not recipe.is_scale:
        return OneLabel(contrasts(len(labels)), noise, recipe.decision)
    steps = np.array(positions(labels))
    powers = np.vander(steps - steps.mean(), min(_DEGREE + 1, len(labels)), increasing=True)
    return OneLabel(np.linalg.qr(powers).Q[:, 1:], noise, recipe.decision)
