"""The client's main loop: answer what is asked, once, and never lose or repeat finished work."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from flwr.app import Context, Message, MessageType, RecordDict

from flead_client import wording
from flead_client.events import Delivered, Listener, Need, NextStep, Problem, Progress, Said, Working
from flead_client.labelling import Labels, assigned, finishing
from flead_client.labels.noise_secret import label_secret
from flead_client.secure.holder import KeyDuties
from flead_client.secure.uploader import Uploader
from flead_client.state import LastHeard, StateFolder
from flead_client.training.annotator import Annotator, Machine
from flead_client.training.one_visit import SentAnswers
from flead_client.transport.connection import Connection, GaveUp, Line
from flead_client.transport.link import Dropped
from flead_client.work import FAILURES, KeptMessages, Work, work_key
from flead_common.errors import FleadError, UserError
from flead_common.items.annotations import Example
from flead_common.protocol.codes import Outcome, Place, State
from flead_common.protocol.envelope import Envelope
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import Answer
from flead_common.study.certificates import REMIND_EVERY
from flead_common.study.kit import Kit
from flead_common.weights import SMALL

_NEEDS_LABELS = (Outcome.NO_LABELS, Outcome.LABELLING)


class _Overtaken(BaseException):
    """Ends work that is no longer wanted. It is no `Exception`, so that the `ClientApp` does not report it."""


class Session:
    def __init__(
        self,
        kit: Kit,
        labels: Labels,
        machine: Machine,
        state: StateFolder,
        link: Connection,
        listen: Listener,
        duties: KeyDuties | None,
    ) -> None:
        """`duties` are those of a secure study's client."""
        self._kit, self._labels, self._state, self._connection, self._listen = kit, labels, state, link, listen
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
        self._kept, self._stop = KeptMessages(state.work), threading.Event()
        self._work: Work | None = None
        self._asked: tuple[str, Message] | None = None
        self._working_on: Notice | None = None
        self._told: NextStep | None = None
        self._remind_at = 0.0
        self._sent_after: int | None = None
        """The last completed round, as it was when this visit last delivered its work."""

    def run(self, *, once: bool, stop: threading.Event | None = None) -> NextStep | None:
        """Until the study ends or, with `once`, until the open round is answered. Returns what is needed next."""
        self._stop = stop or self._stop
        try:
            while not (self._stop.is_set() or self._step(once)):
                self._connection.wait_for_news()
        finally:
            self._annotator.close()
        need = self._told.need if self._told else None
        if self._state.standing == LastHeard.ENDED or need in (Need.ENDED, Need.NOTHING):
            self._state.clear_work()
        elif need == Need.CHECK:
            self._state.clear_cache()
        return self._told

    def _step(self, once: bool) -> bool:
        """Whether the session is over."""
        self._remind()
        try:
            self._connection.check()
        except GaveUp as error:
            if self._state.standing == LastHeard.OPEN:
                raise GaveUp(
                    f"{error} If the study is over, delete {self._state.work}, a cache of your texts."
                ) from None
            return self._tell_next(wording.WAS_COMPLETE)
        if (line := self._connection.line) is None or line.notice.state == State.STARTING:
            return False
        return self._handle_notice(line, line.notice, once)

    def _handle_notice(self, line: Line, notice: Notice, once: bool) -> bool:
        # In one visit, someone who is late can still send when the study is finished.
        if not (notice.one_visit and notice.asked and not notice.in_model):
            self._state.note_standing(notice, is_done=notice.place == Place.DONE and not notice.must_open)
        if notice.one_visit and notice.is_provisional:
            # It may ask for the items of an earlier batch than the one that this client has just labelled.
            return False
        if self._duties:
            self._duties.tell_holders(notice.holders.splitlines())
        try:
            if self._duties and notice.place == Place.OPENING:
                self._duties.open(line, notice)
                return False
            if once and not notice.one_visit and self._sent_after not in (None, notice.round):
                return self._tell_next(wording.after_the_round(notice))
            if notice.is_labelling and notice.asked and not self._is_labelling(notice):
                # The server is about to hear that they are done, and will then ask anew.
                return False
            outcome = self._respond(line, notice) if notice.asked else None
        except (Dropped, _Overtaken):
            return False
        if outcome and (outcome.is_final or outcome == Outcome.DUPLICATE):
            self._sent_after = notice.round
            if notice.must_open or notice.one_visit:
                # The notice that came with the receipt says whether the sum is ready to be opened.
                return False
            self._state.note_standing(notice := replace(notice, asked="", place=Place.DONE), is_done=True)
        elif outcome and not self._has_sent_all(notice, outcome):
            is_needed = notice.must_open and (line.notice.stay or line.notice.asked != notice.asked)
            return not is_needed and self._after_no_update(notice, outcome, once)
        elif notice.is_provisional and notice.state != State.FINISHED:
            return False
        if notice.state == State.FINISHED or (notice.state == State.SCORING and not notice.must_open):
            return self._tell_next(wording.over(notice))
        if notice.place == Place.READING and self._is_labelling(notice):
            return self._after_no_update(notice, Outcome.LABELLING, once)
        step = wording.next_step(notice)
        return step is not None and self._tell_next(step) and once and not notice.stay

    def _has_sent_all(self, notice: Notice, outcome: Outcome) -> bool:
        """One visit asks everyone, in case they have labelled more. Usually they have not."""
        is_nothing_new = outcome == Outcome.NO_LABELS or (
            outcome == Outcome.LABELLING and notice.state == State.FINISHED
        )
        return notice.one_visit and notice.in_model and is_nothing_new

    def _after_no_update(self, notice: Notice, outcome: Outcome, once: bool) -> bool:
        if outcome == Outcome.LATE:
            return False
        if notice.state == State.SCORING and (once or not notice.must_open):
            return self._tell_next(wording.over(notice))
        if outcome in _NEEDS_LABELS:
            why = f"{self._annotator.problem} Go on labelling and save your labels; a running client will notice."
            if outcome == Outcome.LABELLING:
                why = wording.until_done(notice, is_assigned=bool(assigned(self._labels)))
            return self._tell_next(wording.go_on_labelling(notice, why)) and once
        if once and not self._is_outdated(notice):
            raise FleadError("This round has no update from you. The lines above say why.")
        return False

    def _is_outdated(self, notice: Notice) -> bool:
        if self._work and self._work.outcome == Outcome.LABELLING:
            return not self._is_labelling(notice)
        return self._work is not None and self._work.is_outdated(self._labels.examples)

    def _is_labelling(self, notice: Notice) -> bool:
        if notice.one_visit or self._kit.terms.one_visit:
            return bool((finished := finishing(self._labels)) and not finished.is_complete)
        share = assigned(self._labels)
        return bool(share and notice.round < notice.rounds and not notice.is_last_call and not share.is_complete)

    def _respond(self, line: Line, notice: Notice) -> Outcome:
        key = work_key(notice)
        if self._work is None or self._work.key != key:
            kept = self._kept.read(key, "answer")
            self._work = self._do(line, notice) if kept is None else Work(key, Envelope(kept), None, time.monotonic())
        elif self._work.sent_on is line and self._is_outdated(notice):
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
            raise _Overtaken
        if message.metadata.message_type not in (MessageType.TRAIN, MessageType.EVALUATE):
            line.link.close()
            raise Dropped
        self._asked = key, message
        return message

    def _do(self, line: Line, notice: Notice) -> Work:
        key, message, self._working_on = work_key(notice), self._instruction(line, notice), notice
        if self._is_labelling(notice):
            return Work(key, Envelope(Answer(Outcome.LABELLING).reply_to(message)), None, time.monotonic())
        self._examples, self._told = self._labels.examples(), None
        self._listen(Working(wording.headed(notice, f"working with your {len(self._examples)} labels.")))
        reply = self._app(message, Context(0, message.metadata.dst_node_id, {}, RecordDict(), {}))
        # One visit's record gives the same bytes again, or new ones if there are new answers.
        is_update = not (reply.has_error() or notice.one_visit)
        work = Work(key, Envelope(reply), self._examples, time.monotonic(), needs_saving=is_update)
        # A masked upload cannot be made again: other seeds would make it another upload.
        if work.needs_saving and (self._duties or work.reply.size > SMALL):
            self._save(work)
        return work

    def _save(self, work: Work) -> None:
        work.needs_saving = False
        try:
            work.reply = self._kept.keep_answer(work.key, work.reply)
        except OSError as error:
            self._warn(f"Your update could not be saved in {self._state.path} ({error.strerror}).")

    def _progress(self, stage: str, done: int, total: int) -> None:
        line, asked = self._connection.line, self._working_on
        if self._connection.failure or self._stop.is_set():
            raise _Overtaken
        now = line.notice if line and line.notice.state != State.STARTING else None
        if now and asked and work_key(now) != work_key(asked):
            self._listen(Said("The round no longer needs this work, so it is left unfinished."))
            raise _Overtaken
        self._listen(Progress(stage, done, total))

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
        elif answer.outcome not in _NEEDS_LABELS:
            self._listen(said)
        return outcome

    def _verdict(self, notice: Notice, answer: Answer, outcome: Outcome) -> Said:
        text = wording.headed(notice, wording.verdict(answer.outcome, outcome, one_visit=notice.one_visit))
        return Delivered(text) if outcome.is_final else Problem(text)

    def _tell_next(self, step: NextStep) -> bool:
        if step != self._told:
            self._listen(step)
            self._told = step
        return True

    def _warn(self, text: str) -> None:
        self._listen(Problem(text))

    def _note(self, text: str) -> None:
        try:
            self._state.note(text)
        except OSError as error:
            self._warn(f"{self._state.log} cannot be written ({error.strerror}). It lacks: {text}")

    def _remind(self) -> None:
        if time.time() >= self._remind_at:
            self._remind_at = time.time() + REMIND_EVERY
            if warning := self._kit.expiry_warning:
                self._warn(warning)
