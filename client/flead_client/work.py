"""The client's computed answer to one instruction: when to save it to disk, and when to compute it again."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flwr.app import Message

from flead_client.transport.connection import Line
from flead_common.files import replacing
from flead_common.items.annotations import Example
from flead_common.protocol.codes import Malformed, Outcome
from flead_common.protocol.envelope import Envelope, open_envelope
from flead_common.protocol.frames import Notice
from flead_common.seeds import digest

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
