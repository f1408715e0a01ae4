"""The client's main loop: answer what is asked, once, and never lose or repeat finished work."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from flwr.app import Context, Message, MessageType, RecordDict

from flead_client import wording
from flead_client.contributor import Contributor
from flead_client.events import Delivered, Listener, Need, NextStep, Problem, Progress, Said, Working
from flead_client.labelling import Labels, assigned
from flead_client.labels.noise_secret import label_secret
from flead_client.state import LastHeard, StateFolder
from flead_client.training.annotator import Annotator, Machine
from flead_client.transport.connection import Connection, GaveUp, Line
from flead_client.transport.link import Dropped
from flead_client.work import FAILURES, KeptMessages, Work, work_key
from flead_common.errors import FleadError, UserError
from flead_common.items.annotations import Example
from flead_common.protocol.envelope import Envelope
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import Answer
from flead_common.protocol.words import Outcome, Place, State
from flead_common.study.certificates import REMIND_EVERY
from flead_common.study.kit import Kit
from flead_common.weights import SMALL

_LOOK_AROUND_EVERY = 1.0
"""At the label file and the clock. News from the server wakes the loop at once."""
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
        contributor: Callable[[Annotator], Contributor],
    ) -> None:
        self._kit, self._labels, self._state, self._connection, self._listen = kit, labels, state, link, listen
        self._examples: Sequence[Example] = ()
        secret = None if kit.terms.label_epsilon is None else label_secret(state, self._warn)
        self._annotator = Annotator(
            kit.name, kit.terms, machine, lambda: self._examples, self._progress, label_secret=secret
        )
        self._contributor = contributor(self._annotator)
        self._app = self._annotator.app(self._contributor.respond)
        # A model may be stored in half precision, and a small one is smaller than its adapters and head.
        self._largest = 2 * kit.terms.model.size_in(machine.model_folder) + 2**28
        self._kept, self._stop = KeptMessages(state.work), threading.Event()
        self._work: Work | None = None
        self._asked: tuple[str, Message] | None = None
        self._working_on: Notice | None = None
        self._told: NextStep | None = None
        self._remind_at = 0.0

    def run(self, *, once: bool, stop: threading.Event | None = None) -> NextStep | None:
        """Until the study ends or, with `once`, until the open round is answered. Returns what is needed next."""
        self._stop = stop or self._stop
        try:
            while not (self._stop.is_set() or self._step(once)):
                self._connection.news.wait(_LOOK_AROUND_EVERY)
                self._connection.news.clear()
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
            text = "Your part was complete when this client last heard from the server. Thank you."
            return self._tell_next(NextStep(text, Need.ENDED))
        if (line := self._connection.line) is None or line.notice.state == State.STARTING:
            return False
        return self._heed(line, line.notice, once)

    def _heed(self, line: Line, notice: Notice, once: bool) -> bool:
        self._note_standing(notice)
        if once and self._contributor.has_had_its_round(notice):
            return self._tell_next(wording.after_the_round(notice))
        if notice.asked:
            try:
                outcome = self._respond(line, notice)
            except (Dropped, _Overtaken):
                return False
            if outcome == Outcome.LATE or not (outcome.is_final or outcome == Outcome.DUPLICATE):
                return self._after_no_update(notice, outcome, once)
            if self._contributor.respond:
                # The next notice says how the sum goes on.
                return False
            self._note_standing(notice := replace(notice, asked="", place=Place.DONE))
        if self._contributor.is_over(notice):
            return self._tell_next(wording.OVER)
        if self._contributor.must_stay(notice):
            text = f"{wording.occasion(notice)}: waiting for the other annotators. Stay connected."
            self._tell_next(NextStep(text, Need.PRESENCE))
            return False
        step = wording.next_step(notice, self._kit.terms)
        return step is not None and self._tell_next(step) and once

    def _after_no_update(self, notice: Notice, outcome: Outcome, once: bool) -> bool:
        if outcome in (Outcome.LATE, Outcome.DECLINED):
            return False
        if self._contributor.is_over(notice) or notice.state == State.SCORING:
            return self._tell_next(wording.OVER)
        if outcome in _NEEDS_LABELS:
            why = f"{self._annotator.problem} Go on labelling and save your labels; a running client will notice."
            if outcome == Outcome.LABELLING:
                why = f"{wording.occasion(notice)} waits until you say that you are done. Go on labelling."
            return self._tell_next(wording.go_on_labelling(notice, why)) and once
        if once and not self._is_outdated(notice):
            raise FleadError("This round has no update from you. The lines above say why.")
        return False

    def _note_standing(self, notice: Notice) -> None:
        left = notice.rounds - notice.round
        if left <= 0:
            self._state.set_standing(LastHeard.ENDED)
        elif left == 1 and notice.place == Place.DONE:
            self._state.set_standing(LastHeard.DELIVERED)
        elif left > 1 or notice.asked or notice.place != Place.UNKNOWN or self._state.standing == LastHeard.ENDED:
            self._state.set_standing(LastHeard.OPEN)

    def _is_outdated(self, notice: Notice) -> bool:
        if self._work and self._work.outcome == Outcome.LABELLING:
            return not self._is_labelling(notice)
        return self._work is not None and self._work.is_outdated(self._labels.examples)

    def _is_labelling(self, notice: Notice) -> bool:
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
        begins_work = self._contributor.begins_work(message)
        if begins_work and self._is_labelling(notice):
            return Work(key, Envelope(Answer(Outcome.LABELLING).reply_to(message)), None, time.monotonic())
        self._examples = self._labels.examples()
        if begins_work:
            self._told = None
            self._listen(Working(f"{wording.occasion(notice)}: working with your {len(self._examples)} labels."))
        reply = self._app(message, Context(0, message.metadata.dst_node_id, {}, RecordDict(), {}))
        is_update = not reply.has_error() and not self._contributor.respond
        work = Work(key, Envelope(reply), self._examples, time.monotonic(), needs_saving=is_update)
        if is_update and work.reply.size > SMALL:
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
        if now and asked and not self._contributor.is_still_wanted(asked, now):
            self._listen(Said("The round no longer needs this work, so it is left unfinished."))
            raise _Overtaken
        self._listen(Progress(stage, done, total))

    def _send(self, line: Line, notice: Notice, reply: Envelope) -> Outcome:
        answer, occasion, problem = Answer.read(reply.message), wording.occasion(notice), self._annotator.problem
        if line.link.is_closed:
            raise Dropped
        self._note(f"{occasion}: sending {self._contributor.contents(answer) or wording.contents(answer)}.")
        if answer.outcome == Outcome.OUTSIDE_TERMS:
            with suppress(Dropped):
                line.answer(notice.asked, reply, self._listen)
            raise UserError(f"The server's request is outside your kit's terms, so ask the operator why: {problem}")
        outcome = line.answer(notice.asked, reply, self._listen)
        said = self._contributor.verdict(notice, answer, outcome) or self._verdict(notice, answer, outcome)
        if said.text:
            self._note(said.text)
        if answer.outcome in FAILURES:
            self._warn(wording.failure(answer.outcome, problem, self._annotator.is_fixable))
        elif said.text and answer.outcome not in _NEEDS_LABELS:
            self._listen(said)
        return outcome

    def _verdict(self, notice: Notice, answer: Answer, outcome: Outcome) -> Said:
        text = f"{wording.occasion(notice)}: {wording.verdict(answer.outcome, outcome)}"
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
