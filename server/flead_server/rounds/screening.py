"""Whether an answer may enter the round. Under `secure` the server cannot see it, and its sender has screened it."""

from flead_common.protocol.messages import Answer, Instruction
from flead_common.protocol.screening import screen_values
from flead_common.protocol.words import Outcome
from flead_common.study.settings import Settings
from flead_server.transport.outbox import Screen


def screen(answer: Answer, asked: Instruction, settings: Settings) -> Outcome:
    if not answer.outcome.is_final:
        return answer.outcome
    if asked.secure:
        return Outcome.READY if answer.outcome == Outcome.READY else Outcome.MALFORMED
    if answer.outcome not in (Outcome.UPDATE, Outcome.SCORES):
        return Outcome.MALFORMED
    return screen_values(answer, asked, settings.max_update_norm, settings)


def screen_for(asked: Instruction, settings: Settings) -> Screen:
    return lambda reply: screen(Answer.read(reply), asked, settings)
