"""Answers the server's instructions. Finished work is kept until it is delivered, and is never done twice."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flwr.app import Context, Message, MessageType, RecordDict

from flead_client import wording
from flead_client.context import ClientContext
from flead_client.events import Delivered, Problem, Progress, Said, Working
from flead_client.labelling import Labels
from flead_client.secure.uploader import Uploader
from flead_client.training.annotator import Annotator
from flead_client.training.model_cache import Machine
from flead_client.transport.connection import Line
from flead_client.transport.link import Dropped
from flead_common.errors import UserError
from flead_common.files import replacing
from flead_common.items.annotations import Example, Texts
from flead_common.protocol.codes import Malformed, Outcome, State
from flead_common.protocol.envelope import Envelope, open_envelope
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import Answer
from flead_common.seeds import digest
from flead_common.weights import SMALL

FAILURES = (Outcome.FAILED, Outcome.OUT_OF_MEMORY)
NEEDS_LABELS = (Outcome.NO_LABELS, Outcome.LABELLING)
SAVE_AFTER = 5.0
_RETRY_FAILURE_AFTER = 300.0


def work_key(notice: Notice) -> str:
    """Identify work by its round, base checkpoint and settings. Not by study, since each has its own state folder."""
    return digest(notice.asked, notice.training_config)[:24]


def _read_saved(path: Path) -> Message | None:
    try:
        return open_envelope(path)
    except (FileNotFoundError, Malformed):
        return None


@dataclass
class Work:
    """One instruction on its way to a verdict. Its messages are on disk if they are large or must be sent again."""

    key: str
    instruction: Message | None = None
    reply: Envelope | None = None
    examples: Sequence[Example] | None = None
    """With `unsure`, the labels that the reply was computed from. None if an earlier run left it on disk."""
    unsure: Sequence[Texts] = ()
    made_at: float = 0.0
    needs_saving: bool = False
    sent_on: Line | None = None
    outcome: Outcome | None = None


class Overtaken(BaseException):
    """Aborts work that the round no longer needs. Not an `Exception`, so that the `ClientApp` does not report it."""


class Responder:
    """Fetches an instruction, has `annotator` work on it, and uploads the answer.

    Args:
        client: The running client.
        labels: The annotator's labels, which are read afresh for each instruction.
        machine: Where the pretrained model is, and what to run it on.
    """

    def __init__(self, client: ClientContext, labels: Labels, machine: Machine) -> None:
        self._client, self._state, self.labels = client, client.state, labels
        self._work = Work("")
        self.annotator = Annotator.with_state(
            client.kit,
            client.state,
            machine,
            lambda: self._work.examples or (),
            warn=client.warn,
            progress=self._progress,
            unsure=lambda: self._work.unsure,
        )
        uploader = Uploader(self.annotator, labels, client.duties) if client.duties else None
        self._app = self.annotator.app(uploader.respond if uploader else None)
        # A model may be stored in half precision, and a small one is smaller than its adapters and head.
        model_size = client.kit.terms.model.size_in(machine.model_folder) if machine.model_folder else 0
        self._largest = 2 * model_size + 2**28

    def is_outdated(self, notice: Notice) -> bool:
        """Whether answering again may get a better outcome: the labels have changed, or a failure is due a retry."""
        work = self._work
        if work.outcome == Outcome.LABELLING:
            return not self.is_labelling(notice)
        if not work.outcome or work.outcome.is_accepted or work.outcome in (Outcome.LATE, Outcome.DUPLICATE):
            return False
        is_due = work.outcome in FAILURES and time.monotonic() - work.made_at > _RETRY_FAILURE_AFTER
        return is_due or (self.labels.examples(), self.labels.unsure()) != (work.examples, work.unsure)

    def is_labelling(self, notice: Notice) -> bool:
        """Whether to hold the labels back because the annotator has not finished.

        One visit always waits for them. A round waits only for assigned items, and only until its last call.
        """
        round_waits = self.labels.is_assigned and notice.round < notice.rounds and not notice.is_last_call
        return (notice.one_visit or self._client.kit.terms.one_visit or round_waits) and not self.labels.is_complete

    def respond(self, line: Line, notice: Notice) -> Outcome:
        """Answer the instruction that the notice names, and return the server's verdict."""
        if self._work.key != (key := work_key(notice)):
            self._work = Work(key)
            self._resume()
        elif self._work.sent_on is line and self.is_outdated(notice):
            self._work = Work(key, self._work.instruction)
        work = self._work
        work.reply = work.reply or self._compute(line, notice)
        if work.outcome is None or work.sent_on is not line:
            work.outcome, work.sent_on = self._upload(line, notice, work.reply), line
        return work.outcome

    def _file(self, suffix: str) -> Path:
        return self._state.work / f"{self._work.key}{suffix}"

    def _resume(self) -> None:
        """Take up the answer that an earlier run saved for this work, and delete the messages of all other work."""
        for path in self._state.work.iterdir():
            if path.suffix in (".instruction", ".answer") and path.stem != self._work.key:
                path.unlink()
        if saved := _read_saved(self._file(".answer")):
            self._work.reply = Envelope(saved)

    def _fetch(self, line: Line, notice: Notice) -> Message:
        file = self._file(".instruction")
        message = _read_saved(file) or line.fetch(notice.asked, file, self._largest, self._client.tell)
        if message is None:
            raise Overtaken
        if message.metadata.message_type not in (MessageType.TRAIN, MessageType.EVALUATE):
            line.link.close()
            raise Dropped
        return message

    def _compute(self, line: Line, notice: Notice) -> Envelope:
        work = self._work
        message = work.instruction = work.instruction or self._fetch(line, notice)
        if self.is_labelling(notice):
            return Envelope(Answer(Outcome.LABELLING).reply_to(message))
        work.examples, work.unsure = self.labels.examples(), self.labels.unsure()
        self._client.tell(Working(wording.headed(notice, f"working with your {len(work.examples)} labels.")))
        reply = self._app(message, Context(0, message.metadata.dst_node_id, {}, RecordDict(), {}))
        # A one-visit upload needs no saving: `SentAnswers` rebuilds the same bytes, or new ones for new answers.
        work.reply, work.needs_saving = Envelope(reply), not (reply.has_error() or notice.one_visit)
        work.made_at = time.monotonic()
        # Save a masked upload at once: masking again would draw new seeds, and so make a different upload.
        if self._client.duties or work.reply.size > SMALL:
            self._save()
        return work.reply

    def _upload(self, line: Line, notice: Notice, reply: Envelope) -> Outcome:
        """Send the reply, and save it only if that fails or takes longer than `SAVE_AFTER` seconds.

        After a quick upload no copy is needed, since a receipt means that the server has the work on disk.
        """
        timer, outcome = threading.Timer(SAVE_AFTER, self._save), None
        timer.start()
        try:
            return (outcome := self._send(line, notice, reply))
        finally:
            timer.cancel()
            timer.join()
            if outcome is None:
                self._save()

    def _save(self) -> None:
        """Write the reply to disk, and from then on read it from there, so that it takes no memory."""
        work, path = self._work, self._file(".answer")
        if not (work.reply and work.needs_saving):
            return
        work.needs_saving = False
        try:
            with replacing(path, private=True) as file:
                file.writelines(work.reply.chunks())
            work.reply = Envelope(open_envelope(path, check=False))
        except OSError as error:
            self._client.warn(f"Your update could not be saved in {self._state.path} ({error.strerror}).")

    def _progress(self, step: str, done: int, total: int) -> None:
        if self._client.connection.failure or self._client.must_stop():
            raise Overtaken
        line = self._client.connection.line
        if line and line.notice.state != State.STARTING and work_key(line.notice) != self._work.key:
            self._client.tell(Said("The round no longer needs this work, so it is left unfinished."))
            raise Overtaken
        self._client.tell(Progress(step, done, total))

    def _send(self, line: Line, notice: Notice, reply: Envelope) -> Outcome:
        answer, problem = Answer.read(reply.message), self.annotator.problem
        if line.link.is_closed:
            raise Dropped
        self._note(wording.headed(notice, f"sending {wording.contents(reply.message)}."))
        if answer.outcome == Outcome.OUTSIDE_TERMS:
            with suppress(Dropped):
                line.answer(notice.asked, reply, self._client.tell)
            raise UserError(f"{wording.OUTSIDE_TERMS} {problem}")
        outcome = line.answer(notice.asked, reply, self._client.tell)
        self._note(text := wording.headed(notice, wording.verdict(answer.outcome, outcome, one_visit=notice.one_visit)))
        if answer.outcome in FAILURES:
            self._client.warn(wording.failure(answer.outcome, problem, self.annotator.is_fixable))
        elif answer.outcome not in NEEDS_LABELS:
            self._client.tell(Delivered(text) if outcome.is_accepted else Problem(text))
        return outcome

    def _note(self, text: str) -> None:
        try:
            self._state.note(text)
        except OSError as error:
            self._client.warn(f"{self._state.log} cannot be written ({error.strerror}). It lacks: {text}")
