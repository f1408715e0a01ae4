"""Answers the server's instructions. Finished work is kept until it is delivered, and is never done twice."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from flwr.app import Context, Message, MessageType, RecordDict

from flead_client import wording
from flead_client.events import Delivered, Listener, Problem, Progress, Said, Working
from flead_client.labelling import Labels, assigned, finishing
from flead_client.labels.noise_secret import label_secret
from flead_client.secure.holder import KeyDuties
from flead_client.secure.uploader import Uploader
from flead_client.state import StateFolder
from flead_client.training.annotator import Annotator, Machine
from flead_client.training.one_visit import SentAnswers
from flead_client.transport.connection import Connection, Line
from flead_client.transport.link import Dropped
from flead_client.work import FAILURES, KeptMessages, Work, work_key
from flead_common.errors import UserError
from flead_common.items.annotations import Example
from flead_common.protocol.codes import Outcome, State
from flead_common.protocol.envelope import Envelope
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import Answer
from flead_common.study.kit import Kit
from flead_common.weights import SMALL

NEEDS_LABELS = (Outcome.NO_LABELS, Outcome.LABELLING)


class Overtaken(BaseException):
    """Aborts work that the round no longer needs. Not an `Exception`, so that the `ClientApp` does not report it."""


class Responder:
    def __init__(
        self,
        kit: Kit,
        labels: Labels,
        machine: Machine,
        state: StateFolder,
        link: Connection,
        listen: Listener,
        duties: KeyDuties | None,
        stop: threading.Event,
    ) -> None:
        """`duties` is the client's key-holder role. It is None unless the study uses secure aggregation."""
        self._labels, self._state, self._connection, self._listen = labels, state, link, listen
        self._is_one_visit = kit.terms.one_visit
        self._examples: Sequence[Example] = ()
        secret = None if kit.terms.label_epsilon is None else label_secret(state, self._warn)
        sent, unsure = (
            SentAnswers(state.answers, self._warn),
            finished.unsure if (finished := finishing(labels)) else tuple,
        )
        self._annotator = Annotator(
            kit.name,
            kit.terms,
            machine,
            lambda: self._examples,
            self._progress,
            label_secret=secret,
            unsure=unsure,
            sent=sent,
        )
        self._duties = duties
        uploader = Uploader(self._annotator, labels, duties) if duties else None
        self._app = self._annotator.app(uploader.respond if uploader else None)
        # A model may be stored in half precision, and a small one is smaller than its adapters and head.
        self._largest = 2 * (kit.terms.model.size_in(machine.model_folder) if machine.model_folder else 0) + 2**28
        self._kept, self._stop = KeptMessages(state.work), stop
        self._work: Work | None = None
        self._asked: tuple[str, Message] | None = None
        self._working_on: Notice | None = None

    @property
    def problem(self) -> str:
        """Why the last answer had no update."""
        return self._annotator.problem

    def close(self) -> None:
        self._annotator.close()

    def is_outdated(self, notice: Notice) -> bool:
        """Whether answering again may get a better outcome, as when the labels have changed since a rejection."""
        if self._work and self._work.outcome == Outcome.LABELLING:
            return not self.is_labelling(notice)
        return self._work is not None and self._work.is_outdated(self._labels.examples)

    def is_labelling(self, notice: Notice) -> bool:
        if notice.one_visit or self._is_one_visit:
            return bool((finished := finishing(self._labels)) and not finished.is_complete)
        share = assigned(self._labels)
        return bool(share and notice.round < notice.rounds and not notice.is_last_call and not share.is_complete)

    def respond(self, line: Line, notice: Notice) -> Outcome:
        """Answer the instruction that the notice names, and return the server's verdict."""
        key = work_key(notice)
        if self._work is None or self._work.key != key:
            kept = self._kept.read(key, "answer")
            self._work = self._do(line, notice) if kept is None else Work(key, Envelope(kept), None, time.monotonic())
        elif self._work.sent_on is line and self.is_outdated(notice):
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
        self._kept.make_way(key)
        file = self._kept.instruction_file(key)
        message = self._kept.read(key, "instruction") or line.fetch(notice.asked, file, self._largest, self._listen)
        if message is None:
            raise Overtaken
        if message.metadata.message_type not in (MessageType.TRAIN, MessageType.EVALUATE):
            line.link.close()
            raise Dropped
        self._asked = key, message
        return message

    def _do(self, line: Line, notice: Notice) -> Work:
        key, message, self._working_on = work_key(notice), self._instruction(line, notice), notice
        if self.is_labelling(notice):
            return Work(key, Envelope(Answer(Outcome.LABELLING).reply_to(message)), None, time.monotonic())
        self._examples = self._labels.examples()
        self._listen(Working(wording.headed(notice, f"working with your {len(self._examples)} labels.")))
        reply = self._app(message, Context(0, message.metadata.dst_node_id, {}, RecordDict(), {}))
        # A one-visit upload needs no saving: `SentAnswers` rebuilds the same bytes, or new ones for new answers.
        is_update = not (reply.has_error() or notice.one_visit)
        work = Work(key, Envelope(reply), self._examples, time.monotonic(), needs_saving=is_update)
        # Save a masked upload at once: masking again would draw new seeds, and so make a different upload.
        if work.needs_saving and (self._duties or work.reply.size > SMALL):
            self._save(work)
        return work

    def _save(self, work: Work) -> None:
        work.needs_saving = False
        try:
            work.reply = self._kept.keep_answer(work.key, work.reply)
        except OSError as error:
            self._warn(f"Your update could not be saved in {self._state.path} ({error.strerror}).")

    def _progress(self, step: str, done: int, total: int) -> None:
        line, asked = self._connection.line, self._working_on
        if self._connection.failure or self._stop.is_set():
            raise Overtaken
        now = line.notice if line and line.notice.state != State.STARTING else None
        if now and asked and work_key(now) != work_key(asked):
            self._listen(Said("The round no longer needs this work, so it is left unfinished."))
            raise Overtaken
        self._listen(Progress(step, done, total))

    def _send(self, line: Line, notice: Notice, reply: Envelope) -> Outcome:
        answer, problem = Answer.read(reply.message), self._annotator.problem
        if line.link.is_closed:
            raise Dropped
        self._note(wording.headed(notice, f"sending {wording.contents(reply.message)}."))
        if answer.outcome == Outcome.OUTSIDE_TERMS:
            with suppress(Dropped):
                line.answer(notice.asked, reply, self._listen)
            raise UserError(f"The server's request is outside your kit's terms, so ask the operator why: {problem}")
        outcome = line.answer(notice.asked, reply, self._listen)
        self._note((said := self._verdict(notice, answer, outcome)).text)
        if answer.outcome in FAILURES:
            self._warn(wording.failure(answer.outcome, problem, self._annotator.is_fixable))
        elif answer.outcome not in NEEDS_LABELS:
            self._listen(said)
        return outcome

    def _verdict(self, notice: Notice, answer: Answer, outcome: Outcome) -> Said:
        text = wording.headed(notice, wording.verdict(answer.outcome, outcome, one_visit=notice.one_visit))
        return Delivered(text) if outcome.is_final else Problem(text)

    def _warn(self, text: str) -> None:
        self._listen(Problem(text))

    def _note(self, text: str) -> None:
        try:
            self._state.note(text)
        except OSError as error:
            self._warn(f"{self._state.log} cannot be written ({error.strerror}). It lacks: {text}")
