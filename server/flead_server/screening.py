"""Whether an answer may enter the round. Under `secure` the server cannot see it, and its sender has screened it."""

from flead_common.messages import Answer, Instruction
from flead_common.protocol import Outcome
from flead_common.screening import LARGEST_VALUE, MOST_ITEMS, screen_values

__all__ = ["LARGEST_VALUE", "MOST_ITEMS", "screen"]


def screen(answer: Answer, asked: Instruction, max_norm: float | None) -> Outcome:
    if not answer.outcome.is_final:
        return answer.outcome
    if asked.secure:
        return Outcome.READY if answer.outcome == Outcome.READY else Outcome.MALFORMED
    if answer.outcome in (Outcome.READY, Outcome.STEP):
        return Outcome.MALFORMED
    return screen_values(answer, asked, max_norm)
