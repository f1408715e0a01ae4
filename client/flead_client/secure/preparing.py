"""What both kinds of secure sum do before they mask: train, screen the result, and name what it came from."""

import hashlib
import random
from dataclasses import dataclass

from flead_client.training.annotator import Annotator
from flead_common.averaging.mean import share_of
from flead_common.errors import OutsideTerms
from flead_common.protocol.messages import Answer, Instruction, Summing
from flead_common.protocol.screening import screen_values
from flead_common.secure.fixed_point import Reals
from flead_common.secure.summands import update_summand
from flead_common.weights import spans


@dataclass(frozen=True)
class Marks:
    """Two sums that differ in one member give that member away, if the others added the same to both.

    So a client records these with each sum that it enters, and never adds the same under one of them again.
    """

    update: tuple[str, ...]
    scores: str

    @classmethod
    def of(cls, asked: Instruction) -> "Marks":
        # Worked out here, since the server could give the same weights any name.
        hashed = hashlib.sha256()
        for span in spans(asked.weights.layout):
            hashed.update(asked.weights.block(span).data)
        model = hashed.hexdigest()[:24]
        closed_form = ("closed-form",) * asked.is_closed_form
        return cls((f"round-{asked.round}", f"update-of-{model}", *closed_form), f"scores-of-{model}")


def summing_of(asked: Instruction) -> Summing:
    if asked.secure is None:
        raise OutsideTerms("it asks for your own update or scores, and the kit allows only a secure sum.")
    return asked.secure


def screened(annotator: Annotator, asked: Instruction, *, is_repeat: bool) -> tuple[Answer, Reals | None]:
    """The answer, checked as a plain server would check it, and its update as a summand."""
    secure = summing_of(asked)
    answer = annotator.answer(asked, random.SystemRandom() if is_repeat or secure.is_repeat else None)
    limits = secure.max_update_norm, annotator.terms
    if answer.outcome.is_final and not (outcome := screen_values(answer, asked, *limits)).is_final:
        return Answer(outcome), None
    if answer.weights is None:
        return answer, None
    share = share_of(answer.examples, secure.weighting)
    return answer, update_summand(answer.weights, asked.origin, share)
