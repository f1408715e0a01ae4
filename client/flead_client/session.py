"""The client's main loop: answer what is asked, once, and never lose or repeat finished work."""

import time
from collections.abc import Sequence
from contextlib import suppress

from flwr.app import Context, Message, MessageType, RecordDict

from flead_client import wording
from flead_client.annotator import Annotator, Machine
from flead_client.connection import Connection, GaveUp, Line
from flead_client.label_secret import label_secret
from flead_client.label_source import LabelSource
from flead_client.link import Dropped
from flead_client.reporter import Reporter
from flead_client.state import Standing, StateFolder
from flead_client.work import FAILURES, Work, work_key
from flead_common.annotations import Example
from flead_common.certificates import REMIND_EVERY
from flead_common.envelope import Envelope
from flead_common.errors import FleadError, UserError
from flead_common.frames import Notice
from flead_common.kit import Kit
from flead_common.messages import STEP, Answer
from flead_common.protocol import Outcome, State
from flead_common.weights import SMALL

_LOOK_AROUND_EVERY = 1.0
"""At the label file and the clock. News from the server wakes the loop at once."""


class _Overtaken(BaseException):
    """Ends work that is no longer wanted. It is no `Exception`, so that the `ClientApp` does not report it."""


class Session:
    _ENDED: tuple[State, ...] = (State.SCORING, State.FINISHED)
    """The states in which a client that is asked nothing more may leave."""

    def __init__(
        self, kit: Kit, labels: LabelSource, machine: Machine, state: StateFolder, link: Connection, reporter: Reporter
    ) -> None:
        self._kit, self._labels, self._state, self._connection, self._reporter = kit, labels, state, link, reporter
        self._examples: Sequence[Example] = ()
        secret = None if kit.terms.label_epsilon is None else label_secret(state, reporter.warn)
        self._annotator = self._new_annotator(machine, secret)
        self._app = self._annotator.app()
        # A model may be stored in half precision, and a small one is smaller than its adapters and head.
        self._largest = 2 * kit.terms.model.size_in(machine.model_folder) + 2**28
        self._work: Work | None = None
        self._asked: tuple[str, Message] | None = None
        self._working_on = self._last_told = ""
        self._remind_at = 0.0

    def _new_annotator(self, machine: Machine, secret: bytes | None) -> Annotator:
        kit = self._kit
        return Annotator(kit.name, kit.terms, machine, lambda: self._examples, self._progress, label_secret=secret)

    def run(self, *, once: bool) -> None:
        """Until the study ends or, with `once`, until the open round is answered."""
        try:
            while not self._step(once):
                self._connection.news.wait(_LOOK_AROUND_EVERY)
                self._connection.news.clear()
        finally:
            self._annotator.close()
        if self._state.standing == Standing.ENDED:
            self._state.clear_work()

    def _is_server_done(self) -> bool:
        """Raises the connection's failure, if it has one."""
        try:
            self._connection.check()
        except GaveUp:
            if self._state.standing == Standing.OPEN:
                raise
            self._reporter.say("Your part was complete when this client last heard from the server. Thank you.")
            return True
        return False

    def _step(self, once: bool) -> bool:
        """Whether the session is over."""
        self._remind()
        if self._is_server_done():
            return True
        if (line := self._connection.line) is None or line.notice.state == State.STARTING:
            return False
        return self._heed(line, line.notice, once)

    def _heed(self, line: Line, notice: Notice, once: bool) -> bool:
        if (left := notice.rounds - notice.round) != 1 or self._state.standing == Standing.ENDED:
            self._state.set_standing(Standing.OPEN if left > 0 else Standing.ENDED)
        if notice.asked:
            try:
                outcome = self._respond(line, notice)
            except (Dropped, _Overtaken):
                return False
            if outcome == Outcome.UPDATE and left == 1:
                self._state.set_standing(Standing.DELIVERED)
            if outcome == Outcome.LATE or not (once or notice.state in self._ENDED):
                return False
            if once and not (outcome.is_final or outcome in (Outcome.NO_LABELS, Outcome.DUPLICATE)):
                if self._is_outdated():
                    return False
                raise FleadError("This round has no update from you. The lines above say why.")
        if notice.state in self._ENDED:
            self._reporter.say("The study is over. Thank you.")
            return True
        if not notice.asked and (reason := wording.idle(notice)) and (once or reason != self._last_told):
            self._last_told = reason
            self._reporter.say(reason if once else f"{reason} Waiting; you can stop with Ctrl-C and come back later.")
        return once and bool(notice.asked or wording.idle(notice))

    def _is_outdated(self) -> bool:
        return self._work is not None and self._work.is_outdated(self._labels.examples)

    def _respond(self, line: Line, notice: Notice) -> Outcome:
        key = work_key(notice)
        if self._work is None or self._work.key != key:
            kept = self._state.answer(key)
            self._work = self._do(line, notice) if kept is None else Work(key, Envelope(kept), None, time.monotonic())
        elif self._work.sent_on is line and self._is_outdated():
            self._work = self._do(line, notice)
        work = self._work
        if work.sent_on is not line or work.outcome is None:
            with work.guarded(self._save):
                work.outcome, work.sent_on = self._send(line, notice, work.reply), line
        return work.outcome

    def _instruction(self, line: Line, notice: Notice) -> Message:
        key = work_key(notice)
        if self._asked and self._asked[0] == key:
            return self._asked[1]
        self._asked = self._work = None
        self._state.make_way(key)
        file = self._state.instruction_file(key)
        message = self._state.instruction(key) or line.fetch(notice.asked, file, self._largest, self._reporter)
        if message is None:
            raise _Overtaken
        if message.metadata.message_type not in (MessageType.TRAIN, MessageType.EVALUATE):
            line.link.close()
            raise Dropped
        self._asked = key, message
        return message

    def _do(self, line: Line, notice: Notice) -> Work:
        key = self._working_on = work_key(notice)
        message = self._instruction(line, notice)
        self._examples = self._labels.examples()
        if message.has_content() and STEP not in message.content.config_records:
            self._reporter.say(f"{wording.occasion(notice)}: working with your {len(self._examples)} labels.")
        reply = self._app(message, Context(0, message.metadata.dst_node_id, {}, RecordDict(), {}))
        is_update = not reply.has_error() and self._kit.terms.privacy == "plain"
        work = Work(key, Envelope(reply), self._examples, time.monotonic(), needs_saving=is_update)
        if is_update and work.reply.size > SMALL:
            self._save(work)
        return work

    def _save(self, work: Work) -> None:
        work.needs_saving = False
        try:
            work.reply = self._state.keep_answer(work.key, work.reply)
        except OSError as error:
            self._reporter.warn(f"Your update could not be saved in {self._state.path} ({error.strerror}).")

    def _progress(self, stage: str, done: int, total: int) -> None:
        line = self._connection.line
        if self._connection.failure:
            raise _Overtaken
        if line and line.notice.state != State.STARTING and work_key(line.notice) != self._working_on:
            self._reporter.say("The round no longer needs this work, so it is left unfinished.")
            raise _Overtaken
        self._reporter.progress(stage, done, total)

    def _send(self, line: Line, notice: Notice, reply: Envelope) -> Outcome:
        answer, occasion, problem = Answer.read(reply.message), wording.occasion(notice), self._annotator.problem
        if line.link.is_closed:
            raise Dropped
        self._note(f"{occasion}: sending {self._contents(answer)}.")
        if answer.outcome == Outcome.OUTSIDE_TERMS:
            with suppress(Dropped):
                line.answer(notice.asked, reply, self._reporter)
            raise UserError(f"The server's request is outside your kit's terms, so ask the operator why: {problem}")
        outcome = line.answer(notice.asked, reply, self._reporter)
        self._tell(notice, answer, outcome)
        return outcome

    def _contents(self, answer: Answer) -> str:
        return wording.contents(answer)

    def _tell(self, notice: Notice, answer: Answer, outcome: Outcome) -> None:
        told, problem = (
            f"{wording.occasion(notice)}: {wording.verdict(answer.outcome, outcome)}",
            self._annotator.problem,
        )
        self._note(told)
        if answer.outcome == Outcome.NO_LABELS:
            self._reporter.say(f"{problem} Go on labelling and save the file; the client will notice.")
        elif answer.outcome in FAILURES:
            remedy = "Close other programs, or use" if answer.outcome == Outcome.OUT_OF_MEMORY else "It may help to use"
            self._reporter.warn(f"Training failed ({problem}). {remedy} --device cpu. Only a fixed code was sent.")
        else:
            (self._reporter.say if outcome.is_final else self._reporter.warn)(told)

    def _note(self, text: str) -> None:
        try:
            self._state.note(text)
        except OSError as error:
            self._reporter.warn(f"{self._state.log} cannot be written ({error.strerror}). It lacks: {text}")

    def _remind(self) -> None:
        if time.time() >= self._remind_at:
            self._remind_at = time.time() + REMIND_EVERY
            if warning := self._kit.expiry_warning:
                self._reporter.warn(warning)
