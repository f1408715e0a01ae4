"""Between the connections and the round coordinator, which run on two threads.

Connections put what happens on one queue. The coordinator replaces one immutable `Board`, from which they read.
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
    """It is called when the message is first fetched, on the connections' thread."""
    screen: Callable[[Message], Outcome]
    """Judges an answer as it arrives, so that its sender can be told the verdict."""
    room: int
    """How many bytes of arrays an answer may have."""

    @cached_property
    def _contents(self) -> Contents:
        (contents := Contents(message_to(0, self.group, self.kind, self.content()))).load_if_small()
        return contents

    def envelope(self, node: int) -> Envelope:
        return Envelope(message_to(node, self.group, self.kind, RecordDict()), self._contents)

    @property
    def largest_answer(self) -> int:
        return LARGEST_HEADER + self.room

    def judge(self, node: int, path: Path, *, check: bool) -> tuple[Outcome, Message | None]:
        """The verdict on an envelope, and its reply if that stands. `check` verifies the checksum."""
        try:
            reply = open_envelope(path, check=check)
            is_ours = reply.metadata.reply_to_message_id == message_id(self.group, node)
            outcome = self.screen(reply) if is_ours else Outcome.MALFORMED
        except Malformed:
            return Outcome.MALFORMED, None
        return outcome, reply if outcome.is_final else None


class Board(Protocol):
    """How the study stands for each client."""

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
    """It is on the server's own machine."""
    done: Future[Outcome | None] = field(default_factory=Future)
    """Is set once the board takes account of it."""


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
    board: Board
    folder: Path
    """Where uploads are put together."""
    events: queue.SimpleQueue[Presence | Delivery] = field(default_factory=queue.SimpleQueue)
    announce: Callable[[frozenset[str] | None], None] = lambda names: None
    """Has these clients, or with None all, told again where they stand. The listener sets it."""
