"""It trains first, says that it is ready, and then stays to run Flower's SecAgg+ mod."""

from dataclasses import dataclass

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Stage

from flead_client import wording
from flead_client.contributor import Contributor
from flead_client.events import Delivered, Problem, Said
from flead_client.secure.preparing import Marks, screened, summing_of
from flead_client.secure.together.guard import Guard
from flead_client.secure.together.vault import Vault
from flead_client.state import StateFolder
from flead_client.training.annotator import Annotator
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import Answer, Instruction, message_to, reply_with
from flead_common.protocol.words import Outcome, State
from flead_common.secure.fixed_point import OutOfRange, to_digits
from flead_common.secure.masks import adapt_flower
from flead_common.secure.steps import Part, Step, as_fit_result, pack

_SUBJECT = {Part.SCORES: "held-out scores", Part.UPDATE: "update"}
_SENT = {
    Stage.SETUP: "two public keys, for the sum that holds your {}",
    Stage.SHARE_KEYS: "shares of the secrets that mask your {}, each encrypted for another annotator",
    Stage.COLLECT_MASKED_VECTORS: "your {}, masked",
    Stage.UNMASK: "the shares that unmask the sum that holds your {}",
}


@dataclass
class _Sum:
    """Its keys live only in memory, so a client that restarts has dropped out."""

    subject: tuple[str, Part]
    guard: Guard
    context: Context


class MaskedTogether(Contributor):
    def __init__(self, annotator: Annotator, state: StateFolder) -> None:
        self._annotator, self.vault = annotator, Vault(state)
        self.respond = self._respond
        self.step: Step | None = None
        """The last one that was asked for."""
        self._sum: _Sum | None = None
        self._ready_after: int | None = None
        """The last completed round, as it was when this client became ready for a sum."""

    def _respond(self, message: Message) -> Message:
        self.step = Step.read(message)
        if self.step:
            return self._take(self.step, message)
        work = summing_of(asked := Instruction.read(message)).work
        if asked.is_final or not self.vault.holds(work, Part.UPDATE):
            outcome = self._prepare(asked, work)
            if not outcome.is_final:
                return Answer(outcome).reply_to(message)
        return Answer(Outcome.READY, has_scores=self.vault.holds(work, Part.SCORES)).reply_to(message)

    def _prepare(self, asked: Instruction, work: str) -> Outcome:
        self.vault.clear()
        marks = Marks.of(asked)
        answer, update = screened(self._annotator, asked, is_repeat=any(map(self.vault.has_summed, marks.update)))
        # Scores have no randomness to renew, so those of one model enter one sum at most.
        if answer.sums.labels and not self.vault.has_summed(marks.scores):
            scores = answer.sums.to_vector(self._annotator.terms.counted_classes)
            self.vault.keep(work, Part.SCORES, to_digits(scores), [marks.scores])
        if update is not None:
            try:
                self.vault.keep(work, Part.UPDATE, to_digits(update), marks.update)
            except OutOfRange:
                self.vault.clear()
                return Outcome.OUT_OF_RANGE
        return answer.outcome

    def _take(self, step: Step, message: Message) -> Message:
        """Any failure ends this client's part in the sum, so no step can be tried a second time with other names."""
        node, current, self._sum = message.metadata.dst_node_id, self._sum, None
        if step.stage == Stage.SETUP and self.vault.holds(step.work, step.part):
            current = _Sum((step.work, step.part), Guard(node), Context(0, node, {}, RecordDict(), {}))
        elif step.stage == Stage.SETUP or current is None or current.subject != (step.work, step.part):
            self._annotator.problem = "it has restarted, or has nothing to add to this sum"
            return Answer(Outcome.DECLINED).reply_to(message)
        current.guard.check(step)

        def summand(asked: Message, _: Context) -> Message:
            return reply_with(as_fit_result([self.vault.take(step.work, step.part).astype(np.float64)]), asked)

        adapt_flower()
        content = RecordDict({RECORD_KEY_CONFIGS: ConfigRecord(dict(step.configs))})
        try:
            result = secaggplus_mod(message_to(node, "", "train", content), current.context, summand)
        except Exception as error:
            # Flower, its cipher and the disk each raise their own kinds, and none of them is a fault of the training.
            self._annotator.problem = f"{type(error).__name__}: {error}"
            return Answer(Outcome.DECLINED).reply_to(message)
        self._sum = current
        return reply_with(pack(result.content.config_records[RECORD_KEY_CONFIGS]), message)

    def contents(self, answer: Answer) -> str | None:
        step = self.step
        return _SENT[step.stage].format(_SUBJECT[step.part]) if step and answer.outcome == Outcome.STEP else None

    def verdict(self, notice: Notice, answer: Answer, outcome: Outcome) -> Said | None:
        step, occasion = self.step, wording.occasion(notice)
        self._ready_after = notice.round if step or answer.outcome == Outcome.READY else None
        if step is None:
            ready = Said(f"{occasion}: you are ready. The secure sum needs everyone online together.")
            return ready if outcome == Outcome.READY else None
        if outcome != Outcome.STEP:
            why = self._annotator.problem if outcome == Outcome.DECLINED else outcome.meaning
            why = "the sum went on without it" if outcome == Outcome.LATE else why
            again = "It takes part again from the next one."
            return Problem(f"{occasion}: this client has dropped out of a secure sum ({why}). {again}")
        if self._sum and step.stage == Stage.UNMASK:
            summed = self._sum.guard.summed
            return Delivered(f"{occasion}: a sum over {summed} annotators holds your {_SUBJECT[step.part]}.")
        return Said("")

    def must_stay(self, notice: Notice) -> bool:
        is_under_way = notice.state in (State.TRAINING, State.SCORING)
        if self._ready_after is None and is_under_way and not self.vault.is_empty:
            self._ready_after = notice.round
        return self._ready_after == notice.round

    def has_had_its_round(self, notice: Notice) -> bool:
        return self._ready_after not in (None, notice.round)

    def is_over(self, notice: Notice) -> bool:
        return notice.state == State.FINISHED
