"""An annotator under `privacy: secure`. It trains first, says that it is ready, and then runs Flower's SecAgg+ mod."""

import hashlib
import random
from dataclasses import dataclass, field

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Stage

from flead_client.annotator import Annotator
from flead_client.secure.guard import Guard
from flead_client.secure.vault import Vault
from flead_common.averaging.mean import share_of
from flead_common.errors import UserError
from flead_common.messages import Answer, Instruction, Summing, message_to, reply_with
from flead_common.protocol import Outcome
from flead_common.screening import screen_values
from flead_common.secure.fixed_point import OutOfRange, to_digits
from flead_common.secure.masks import adapt_flower
from flead_common.secure.steps import Part, Step, as_fit_result, pack
from flead_common.secure.summands import scores_summand, update_summand
from flead_common.weights import Weights, spans


def _fingerprint(weights: Weights) -> str:
    """Worked out here, since the server could give the same weights any name."""
    hashed = hashlib.sha256()
    for span in spans(weights.layout):
        hashed.update(weights.block(span).data)
    return hashed.hexdigest()[:24]


@dataclass
class _Sum:
    """Its keys live only in memory, so a client that restarts has dropped out."""

    subject: tuple[str, Part]
    guard: Guard
    context: Context


@dataclass
class SecureAnnotator(Annotator):
    vault: Vault = field(kw_only=True)
    step: Step | None = field(default=None, init=False)
    """The last one that was asked for."""
    sum: _Sum | None = field(default=None, init=False, repr=False)

    def _respond(self, message: Message) -> Message:
        self.step = Step.read(message)
        if self.step:
            return self._take(self.step, message)
        asked = Instruction.read(message)
        if asked.secure is None:
            raise UserError("it asks for your own update or scores, and the kit allows only a secure sum.")
        if asked.is_final or not self.vault.holds(asked.secure.work, Part.UPDATE):
            outcome = self._prepare(asked, asked.secure)
            if not outcome.is_final:
                return Answer(outcome).reply_to(message)
        return Answer(Outcome.READY, has_scores=self.vault.holds(asked.secure.work, Part.SCORES)).reply_to(message)

    def _prepare(self, asked: Instruction, secure: Summing) -> Outcome:
        """Train, screen the result as a plain server would, and put it in the vault."""
        self.vault.clear()
        model = _fingerprint(asked.weights)
        trained, scored = [f"round-{asked.round}", f"update-of-{model}"], f"scores-of-{model}"
        is_repeat = secure.is_repeat or any(map(self.vault.has_summed, trained))
        answer = self.answer(asked, random.SystemRandom() if is_repeat else None)
        outcome = screen_values(answer, asked, secure.max_update_norm) if answer.outcome.is_final else answer.outcome
        if not outcome.is_final:
            return outcome
        # Scores have no randomness to renew, so those of one model enter one sum at most.
        if answer.sums.labels and not self.vault.has_summed(scored):
            self.vault.keep(secure.work, Part.SCORES, to_digits(scores_summand(answer.sums)), [scored])
        if answer.weights is not None:
            share = share_of(answer.examples, secure.weighting)
            try:
                digits = to_digits(update_summand(answer.weights, asked.weights, share))
            except OutOfRange:
                self.vault.clear()
                return Outcome.OUT_OF_RANGE
            self.vault.keep(secure.work, Part.UPDATE, digits, trained)
        return outcome

    def _take(self, step: Step, message: Message) -> Message:
        """Any failure ends this client's part in the sum, so no step can be tried a second time with other names."""
        node, current, self.sum = message.metadata.dst_node_id, self.sum, None
        if step.stage == Stage.SETUP and self.vault.holds(step.work, step.part):
            current = _Sum((step.work, step.part), Guard(node), Context(0, node, {}, RecordDict(), {}))
        elif step.stage == Stage.SETUP or current is None or current.subject != (step.work, step.part):
            self.problem = "it has restarted, or has nothing to add to this sum"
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
            self.problem = f"{type(error).__name__}: {error}"
            return Answer(Outcome.DECLINED).reply_to(message)
        self.sum = current
        return reply_with(pack(result.content.config_records[RECORD_KEY_CONFIGS]), message)
