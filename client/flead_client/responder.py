"""Answers the server's instructions. Finished work is kept until it is delivered, and is never done twice."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from flwr.app import Context, Message, MessageType, RecordDict

from flead_client import wording
from flead_client.context import ClientContext
from flead_client.events import Delivered, Problem, Progress, Said, Working
from flead_client.labelling import Labels
from flead_client.secure.uploader import Uploader
from flead_client.training.annotator import Annotator, Machine
from flead_client.transport.connection import Line
from flead_client.transport.link import Dropped
from flead_common.errors import UserError
from flead_common.files import replacing
from flead_common.items.annotations import Example
from flead_common.protocol.codes import Malformed, Outcome, State
from flead_common.protocol.envelope import Envelope, open_envelope
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import Answer
from flead_common.seeds import digest
from flead_common.weights import SMALL

FAILURES = (Outcome.FAILED, Outcome.OUT_OF_MEMORY)
_RETRY_FAILURE_AFTER = 300.0


def work_key(notice: Notice) -> str:
    """Identify work by its round, base checkpoint and settings. Not by study, since each has its own state folder."""
    return digest(notice.asked, notice.training_config)[:24]


@dataclass(frozen=True)
class KeptMessages:
    """On-disk copies of the current instruction and its answer, kept if they are large or must be sent again."""

    folder: Path

    def make_way(self, key: str) -> None:
        """Delete the stored messages of all work other than `key`."""
        for path in self.folder.iterdir():
            if path.suffix in (".instruction", ".answer") and path.stem != key:
                path.unlink()

    def file(self, key: str, kind: str) -> Path:
        """`kind` is "instruction" or "answer"."""
        return self.folder / f"{key}.{kind}"

    def read(self, key: str, kind: str) -> Message | None:
        try:
            return open_envelope(self.file(key, kind))
        except (FileNotFoundError, Malformed):
            return None

    def keep_answer(self, key: str, envelope: Envelope) -> Envelope:
        """Write the answer to disk, and return an envelope that reads from that file and so takes no memory."""
        path = self.file(key, "answer")
        with replacing(path, private=True) as file:
            file.writelines(envelope.chunks())
        return Envelope(open_envelope(path, check=False))


@dataclass
class Work:
    """The reply to the instruction `key`, with the line that it was last sent on and the server's verdict."""

    key: str
    reply: Envelope
    examples: Sequence[Example] | None = None
    """The examples that the reply was computed from. None if an earlier run of the client left it on disk."""
    made_at: float = field(default_factory=time.monotonic)
    needs_saving: bool = False
    sent_on: Line | None = None
    outcome: Outcome | None = None

    def is_outdated(self, examples: Callable[[], Sequence[Example]]) -> bool:
        """Whether to recompute an answer that did not count: the labels have changed, or a failure is due a retry."""
        if not self.outcome or self.outcome.is_final or self.outcome in (Outcome.LATE, Outcome.DUPLICATE):
            return False
        is_due = self.outcome in FAILURES and time.monotonic() - self.made_at > _RETRY_FAILURE_AFTER
        return is_due or examples() is not self.examples


NEEDS_LABELS = (Outcome.NO_LABELS, Outcome.LABELLING)
SAVE_AFTER = 5.0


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
        self._examples: Sequence[Example] = ()
        self.annotator = Annotator.with_state(
            client.kit,
            client.state,
            machine,
            lambda: self._examples,
            warn=client.warn,
            progress=self._progress,
            unsure=labels.unsure,
        )
        uploader = Uploader(self.annotator, labels, client.duties) if client.duties else None
        self._app = self.annotator.app(uploader.respond if uploader else None)
        # A model may be stored in half precision, and a small one is smaller than its adapters and head.
        model_size = client.kit.terms.model.size_in(machine.model_folder) if machine.model_folder else 0
        self._largest = 2 * model_size + 2**28
        self._kept = KeptMessages(client.state.work)
        self._work: Work | None = None
        self._asked: tuple[str, Message] | None = None
        self._working_on: Notice | None = None

    def close(self) -> None:
        self.annotator.close()

    def is_outdated(self, notice: Notice) -> bool:
        """Whether answering again may get a better outcome, as when the labels have changed since a rejection."""
        if self._work and self._work.outcome == Outcome.LABELLING:
            return not self.is_labelling(notice)
        return self._work is not None and self._work.is_outdated(self.labels.examples)

    def is_labelling(self, notice: Notice) -> bool:
        """Whether to hold the labels back because the annotator has not finished.

        One visit always waits for them. A round waits only for assigned items, and only until its last call.
        """
        round_waits = self.labels.is_assigned and notice.round < notice.rounds and not notice.is_last_call
        return (notice.one_visit or self._client.kit.terms.one_visit or round_waits) and not self.labels.is_complete

    def respond(self, line: Line, notice: Notice) -> Outcome:
        """Answer the instruction that the notice names, and return the server's verdict."""
        key = work_key(notice)
        if self._work is None or self._work.key != key:
            kept = self._kept.read(key, "answer")
            self._work = self._do(line, notice) if kept is None else Work(key, Envelope(kept))
        elif self._work.sent_on is line and self.is_outdated(notice):
            self._work = self._do(line, notice)
        if self._work.sent_on is not line:
            self._deliver(line, notice, self._work)
        assert self._work.outcome
        return self._work.outcome

    def _deliver(self, line: Line, notice: Notice, work: Work) -> None:
        """Upload the work, and save it only if the upload fails or takes longer than `SAVE_AFTER` seconds.

        After a quick upload no copy is needed, since a receipt means that the server has the work on disk.
        """
        timer = threading.Timer(SAVE_AFTER, self._save, [work])
        timer.start()
        try:
            work.outcome, work.sent_on = self._send(line, notice, work.reply), line
        finally:
            timer.cancel()
            timer.join()
            if work.sent_on is not line:
                self._save(work)

    def _instruction(self, line: Line, notice: Notice) -> Message:
        key = work_key(notice)
        if self._asked and self._asked[0] == key:
            return self._asked[1]
        self._asked = self._work = None
        self._kept.make_way(key)
        file = self._kept.file(key, "instruction")
        message = self._kept.read(key, "instruction") or line.fetch(
            notice.asked, file, self._largest, self._client.tell
        )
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
            return Work(key, Envelope(Answer(Outcome.LABELLING).reply_to(message)))
        self._examples = self.labels.examples()
        self._client.tell(Working(wording.headed(notice, f"working with your {len(self._examples)} labels.")))
        reply = self._app(message, Context(0, message.metadata.dst_node_id, {}, RecordDict(), {}))
        # A one-visit upload needs no saving: `SentAnswers` rebuilds the same bytes, or new ones for new answers.
        is_update = not (reply.has_error() or notice.one_visit)
        work = Work(key, Envelope(reply), self._examples, needs_saving=is_update)
        # Save a masked upload at once: masking again would draw new seeds, and so make a different upload.
        if self._client.duties or work.reply.size > SMALL:
            self._save(work)
        return work

    def _save(self, work: Work) -> None:
        if not work.needs_saving:
            return
        work.needs_saving = False
        try:
            work.reply = self._kept.keep_answer(work.key, work.reply)
        except OSError as error:
            self._client.warn(f"Your update could not be saved in {self._state.path} ({error.strerror}).")

    def _progress(self, step: str, done: int, total: int) -> None:
        line, asked = self._client.connection.line, self._working_on
        if self._client.connection.failure or self._client.stop.is_set():
            raise Overtaken
        now = line.notice if line and line.notice.state != State.STARTING else None
        if now and asked and work_key(now) != work_key(asked):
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
            self._client.tell(Delivered(text) if outcome.is_final else Problem(text))
        return outcome

    def _note(self, text: str) -> None:
        try:
            self._state.note(text)
        except OSError as error:
            self._client.warn(f"{self._state.log} cannot be written ({error.strerror}). It lacks: {text}")
