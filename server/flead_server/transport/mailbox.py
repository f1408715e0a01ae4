"""The hand-over between the connections' thread and the round coordinator's thread.

Connections put their events on one queue, and read from an immutable `Board`, which the coordinator replaces.
"""

import queue
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from flwr.app import Message, RecordDict

from flead_common.protocol.codes import Malformed, Outcome, message_id
from flead_common.protocol.envelope import LARGEST_HEADER, Contents, Envelope, open_envelope
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import message_to


@dataclass(frozen=True)
class Request:
    """A message that waits for its answers. Many annotators may share one."""

    group: str
    kind: str
    content: Callable[[], RecordDict]
    """Builds the message's content. Called when the message is first fetched, on the connections' thread."""
    screen: Callable[[Message], Outcome]
    """Judges an answer as it arrives, so that its sender can be told the verdict."""
    room: int
    """How many bytes of arrays an answer may have."""
    take: Callable[[Message], None] | None = None
    """Is given the accepted answer, if that is no part of the round and so is not kept in the spool."""

    @cached_property
    def _contents(self) -> Contents:
        (contents := Contents(message_to(0, self.group, self.kind, self.content()))).load_if_small()
        return contents

    def envelope(self, node: int) -> Envelope:
        """The message as it is sent to the client with this `node` id."""
        return Envelope(message_to(node, self.group, self.kind, RecordDict()), self._contents)

    @property
    def largest_answer(self) -> int:
        return LARGEST_HEADER + self.room

    def judge(self, node: int, path: Path, *, check: bool) -> tuple[Outcome, Message | None]:
        """Screen a stored answer. Returns its outcome and, if accepted, the reply. `check` verifies the checksum."""
        try:
            reply = open_envelope(path, check=check)
            # The spool has checked whom its files answer, and may since have carried one over to the next sum.
            is_ours = check or reply.metadata.reply_to_message_id == message_id(self.group, node)
            outcome = self.screen(reply) if is_ours else Outcome.MALFORMED
        except Malformed:
            return Outcome.MALFORMED, None
        return outcome, reply if outcome.is_accepted else None


class Board(Protocol):
    """The connections' read-only view of the round: what each client is told, and may answer."""

    def notice(self, name: str, node: int) -> Notice: ...

    def request(self, name: str, node: int, key: str) -> Request | Outcome:
        """The message with the id `key`, or why this client may not answer it now."""


@dataclass(frozen=True)
class Presence:
    """A client has connected, or hung up."""

    name: str
    node: int
    is_online: bool
    key: str = ""
    is_local: bool = False
    """Whether the client runs on the server's own machine."""
    done: Future[Outcome | None] = field(default_factory=Future)
    """Resolved once the board reflects this event."""


@dataclass(frozen=True)
class Delivery:
    """An answer that has been judged. `done` is set to the final verdict once no crash can lose it."""

    name: str
    node: int
    key: str
    outcome: Outcome
    envelope: Path | None = None
    reply: Message | None = None
    done: Future[Outcome | None] = field(default_factory=Future)


@dataclass
class Mailbox:
    """What the connections and the coordinator share."""

    board: Board
    folder: Path
    """The folder in which uploads are reassembled."""
    events: queue.SimpleQueue[Presence | Delivery] = field(default_factory=queue.SimpleQueue)
    announce: Callable[[frozenset[str] | None], object] = lambda names: None
    """Sends a fresh notice to the named clients, or to all if given None. The listener sets it."""
