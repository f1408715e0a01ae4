"""Validates an answer before aggregation. An update far from the others is a viewpoint, and is not rejected."""

import math

import numpy as np

from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer, Instruction, OneVisitUpload
from flead_common.study.kit import Terms
from flead_common.study.settings import Settings
from flead_common.weights import Weights, spans

MOST_ITEMS = 10_000_000
LARGEST_VALUE = 1e9
"""No trained weight comes near this, and below it no average or square can overflow."""


def are_counts_possible(upload: OneVisitUpload, study: Settings | Terms) -> bool:
    """Whether an honest client could have sent the counts that a one-visit upload has in clear."""
    return upload.parts >= 1 and 1 <= upload.answers <= (upload.covered if study.has_texts else MOST_ITEMS)


def screen_answer(answer: Answer, asked: Instruction, max_norm: float | None, study: Settings | Terms) -> Outcome:
    """Validate an unmasked answer. Under `secure` the server cannot see one, so the client calls this itself."""
    if answer.outcome not in (Outcome.UPDATE, Outcome.SCORES):
        return Outcome.MALFORMED if answer.outcome.is_accepted else answer.outcome
    if asked.visit:
        length, own = 8 * asked.layout(study).length, answer.item_sum
        return (
            Outcome.UPDATE
            if own and len(own.words) == length and are_counts_possible(own, study)
            else Outcome.MALFORMED
        )
    if answer.item_sum or (answer.weights is None) != asked.is_final:
        return Outcome.WRONG_NAMES
    sums = answer.sums
    if not math.isfinite(sums.loss):
        return Outcome.NOT_FINITE
    are_possible = sums.for_task(study.task).are_possible(MOST_ITEMS, study.counted_classes)
    if not (are_possible and (0 if asked.is_final else 1) <= answer.examples <= MOST_ITEMS):
        return Outcome.IMPOSSIBLE_COUNT
    if answer.weights is None:
        return Outcome.SCORES
    return _screen_weights(answer.weights, asked.weights, max_norm)


def _screen_weights(update: Weights, origin: Weights, max_norm: float | None) -> Outcome:
    if set(update) != set(origin):
        return Outcome.WRONG_NAMES
    if update.layout != origin.layout:
        return Outcome.WRONG_SHAPE
    squares = 0.0
    for span in spans(origin.layout):
        values = update.block(span)
        if not -LARGEST_VALUE <= values.min() <= values.max() <= LARGEST_VALUE:
            return Outcome.NOT_FINITE
        if max_norm:
            squares += float(np.square(np.subtract(values, origin.block(span), dtype=np.float64)).sum())
    return Outcome.NORM_EXCEEDED if max_norm and math.sqrt(squares) > max_norm else Outcome.UPDATE
