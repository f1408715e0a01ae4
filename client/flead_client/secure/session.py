"""The client's main loop under `privacy: secure`, where it must stay until a round's sums are done."""

from flwr.common.secure_aggregation.secaggplus_constants import Stage

from flead_client import wording
from flead_client.annotator import Annotator, Machine
from flead_client.connection import Line
from flead_client.secure.annotator import SecureAnnotator
from flead_client.secure.vault import Vault
from flead_client.session import Session
from flead_common.frames import Notice
from flead_common.messages import Answer
from flead_common.protocol import Outcome, State
from flead_common.secure.steps import Part

_SUBJECT = {Part.SCORES: "held-out scores", Part.UPDATE: "update"}
_SENT = {
    Stage.SETUP: "two public keys, for the sum that holds your {}",
    Stage.SHARE_KEYS: "shares of the secrets that mask your {}, each encrypted for another annotator",
    Stage.COLLECT_MASKED_VECTORS: "your {}, masked",
    Stage.UNMASK: "the shares that unmask the sum that holds your {}",
}
_UNDER_WAY = (State.TRAINING, State.SCORING)


class SecureSession(Session):
    _ENDED = (State.FINISHED,)
    _ready_after: int | None = None
    """The last completed round, as it was when this client became ready for a sum."""

    def _new_annotator(self, machine: Machine, secret: bytes | None) -> Annotator:
        kit, vault = self._kit, Vault(self._state)
        self._secure = SecureAnnotator(
            kit.name, kit.terms, machine, lambda: self._examples, self._progress, label_secret=secret, vault=vault
        )
        return self._secure

    def _heed(self, line: Line, notice: Notice, once: bool) -> bool:
        was_ready = self._ready_after is not None
        if once and was_ready and notice.round != self._ready_after:
            self._reporter.say("The round has closed.")
            return True
        if not notice.asked and notice.state in _UNDER_WAY and (was_ready or not self._secure.vault.is_empty):
            if not was_ready:
                self._ready_after = notice.round
                self._reporter.say(f"{wording.occasion(notice)}: {wording.verdict(Outcome.READY, Outcome.READY)}")
            return False
        is_over = super()._heed(line, notice, once and not was_ready)
        return is_over and (was_ready or self._ready_after is None)

    def _contents(self, answer: Answer) -> str:
        step = self._secure.step
        if step and answer.outcome == Outcome.STEP:
            return _SENT[step.stage].format(_SUBJECT[step.part])
        return super()._contents(answer)

    def _tell(self, notice: Notice, answer: Answer, outcome: Outcome) -> None:
        step, current, occasion = self._secure.step, self._secure.sum, wording.occasion(notice)
        self._ready_after = notice.round if step or answer.outcome == Outcome.READY else None
        if step is None:
            super()._tell(notice, answer, outcome)
        elif outcome != Outcome.STEP:
            why = self._secure.problem if outcome == Outcome.DECLINED else outcome.meaning
            why = "the sum went on without it" if outcome == Outcome.LATE else why
            self._note(told := f"{occasion}: this client has dropped out of a secure sum ({why}).")
            self._reporter.warn(f"{told} It takes part again from the next one.")
        elif current and step.stage == Stage.UNMASK:
            told = f"{occasion}: a sum over {current.guard.summed} annotators holds your {_SUBJECT[step.part]}."
            self._note(told)
            self._reporter.say(told)
