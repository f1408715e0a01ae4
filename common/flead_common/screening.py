"""Whether an answer may enter the mean. A distance from the consensus is a viewpoint, and is no fault."""

import math

import numpy as np

from flead_common.messages import Answer, Instruction
from flead_common.protocol import Outcome
from flead_common.scores import LARGEST_LOSS, TEMPERATURES, Sums
from flead_common.weights import Weights, spans

MOST_ITEMS = 10_000_000
LARGEST_VALUE = 1e9
"""No trained weight comes near this, and below it no average or square can overflow."""


def are_possible(sums: Sums, annotators: int = 1) -> bool:
    largest_loss = sums.labels * LARGEST_LOSS * (1 + 1e-9)
    are_bounded = all(0 <= loss <= largest_loss for loss in (sums.loss, *sums.tempered))
    is_whole = len(sums.tempered) in (0, len(TEMPERATURES))
    return 0 <= sums.correct <= sums.labels <= annotators * MOST_ITEMS and are_bounded and is_whole


def screen_values(answer: Answer, asked: Instruction, max_norm: float | None) -> Outcome:
    """The verdict on an update, or on scores."""
    if (answer.weights is None) != asked.is_final:
        return Outcome.WRONG_NAMES
    sums = answer.sums
    if not math.isfinite(sums.loss):
        return Outcome.NOT_FINITE
    if not (are_possible(sums) and (0 if asked.is_final else 1) <= answer.examples <= MOST_ITEMS):
        return Outcome.IMPOSSIBLE_COUNT
    return Outcome.SCORES if answer.weights is None else _screen_weights(answer.weights, asked.weights, max_norm)


def _screen_weights(update: Weights, shared: Weights, max_norm: float | None) -> Outcome:
    if set(update) != set(shared):
        return Outcome.WRONG_NAMES
    if update.layout != shared.layout:
        return Outcome.WRONG_SHAPE
    squares = 0.0
    for span in spans(shared.layout):
        values = update.block(span)
        if not -LARGEST_VALUE <= values.min() <= values.max() <= LARGEST_VALUE:
            return Outcome.NOT_FINITE
        if max_norm:
            squares += float(np.square(np.subtract(values, shared.block(span), dtype=np.float64)).sum())
    return Outcome.NORM_EXCEEDED if max_norm and math.sqrt(squares) > max_norm else Outcome.UPDATE
