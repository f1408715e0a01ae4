"""A Flower `Grid` that works like mail: a message waits until its annotator collects it, and answers wait on disk."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import Run

from flead_common.protocol.envelope import LARGEST_HEADER, Contents, Envelope, moved, open_envelope
from flead_common.protocol.messages import Answer
from flead_common.protocol.words import REJECTIONS, Malformed, Outcome, message_id
from flead_server.storage.spool import Spool
from flead_server.transport.outlook import Outlook
from flead_server.waiting import Waiter

Screen = Callable[[Message], Outcome]
"""Judges a reply as it arrives, so that its sender can be told the verdict."""


def _shared_contents(message: Message) -> Contents:
    (contents := Contents(message)).load_if_small()
    return contents


@dataclass
class _Letter:
    message: Message
    screen: Screen
    contents: Callable[[], Contents] | None
    outcome: Outcome | None = None
    unread: Message | None = None

    @property
    def is_settled(self) -> bool:
        return self.outcome is not None and self.outcome.is_final

    @cached_property
    def envelope(self) -> Envelope:
        return Envelope(self.message, self.contents() if self.contents else None)

    def judge(self, path: Path, *, check: bool = True) -> tuple[Outcome, Message | None]:
        """The verdict, and the reply if it could be read."""
        try:
            reply = open_envelope(path, check=check)
        except Malformed:
            return Outcome.MALFORMED, None
        if reply.metadata.reply_to_message_id != self.message.metadata.message_id:
            return Outcome.MALFORMED, None
        return self.screen(reply), reply

    def take(self, outcome: Outcome, reply: Message | None) -> None:
        self.unread = reply if outcome.is_final else Answer(outcome).reply_to(self.message)
        self.outcome = outcome


class Outbox(Grid):
    """The round loop pushes and pulls. A transport, on any thread, uses `waiting_for` and `deliver`.

    A node has one message at a time. Until it gives a final answer it may answer again, and each answer is pulled once.
    """

    def __init__(self, spool: Spool, nodes: Callable[[], Iterable[int]], waiter: Waiter) -> None:
        self.spool, self.waiter = spool, waiter
        self.outlook = Outlook()
        self.stirred_at = 0.0
        """When an annotator last connected or answered, on the monotonic clock."""
        self.screen: Screen = lambda reply: Answer.read(reply).outcome
        """Applies to the messages that are pushed from now on."""
        self.room = 0
        """How many bytes an answer may have beyond the size of its message."""
        self._nodes = nodes
        self._run = Run.create_empty(0)
        self._letters: dict[int, _Letter] = {}
        self._lock = threading.Lock()

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return self._nodes()

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """A message that was answered before a restart finds its answer in the spool."""
        spooled, letters, messages = self.spool.outcomes(), {}, list(messages)
        are_alike = len(messages) > 1 and all(each.content is messages[0].content for each in messages)
        shared = cache(partial(_shared_contents, messages[0])) if are_alike else None
        for message in messages:
            node = message.metadata.dst_node_id
            # Flower leaves it to the Grid to give a message its id, and has no setter for that.
            key = message.metadata.__dict__["_message_id"] = message_id(message.metadata.group_id, node)
            letters[node] = letter = _Letter(message, self.screen, shared)
            if outcome := spooled.get(key):
                path = self.spool.file(key, outcome)
                verdict, reply = letter.judge(path) if outcome.is_final else (outcome, None)
                if verdict == outcome:
                    letter.take(outcome, reply)
                else:
                    path.unlink()
        with self._lock:
            self._letters |= letters
        return [letter.message.metadata.message_id for letter in letters.values()]

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        wanted, replies = set(message_ids), []
        with self._lock:
            for letter in self._letters.values():
                if letter.unread is not None and letter.message.metadata.message_id in wanted:
                    replies.append(letter.unread)
                    letter.unread = None
        return replies

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        awaited, replies = set(self.push_messages(messages)), []
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            replies += self.pull_messages(awaited)
            awaited -= {reply.metadata.reply_to_message_id for reply in replies}
            if not awaited or time.monotonic() >= end:
                return replies
            self.waiter.pause()

    def withdraw(self, nodes: Iterable[int]) -> list[Message]:
        """Take the nodes' messages back, with the answers not yet pulled. Any later answer is late."""
        with self._lock:
            letters = [self._letters.pop(node) for node in nodes if node in self._letters]
        return [letter.unread for letter in letters if letter.unread is not None]

    def stir(self) -> float:
        """An annotator has done something that the round loop has yet to look at. Returns the time."""
        now = self.stirred_at = time.monotonic()
        self.waiter.wake()
        return now

    def waiting_for(self, node: int) -> Message | None:
        letter = self._letters.get(node)
        return letter.message if letter and not letter.is_settled else None

    def envelope_for(self, node: int, key: str) -> Envelope | None:
        """That of the message `key`, if that is the one that `node` has."""
        letter = self._letters.get(node)
        return letter.envelope if letter and letter.message.metadata.message_id == key else None

    def turned_away(self, node: int, key: str) -> Outcome | None:
        """Why `node` may not answer the message `key` now, if it may not."""
        letter = self._letters.get(node)
        if letter is None or letter.message.metadata.message_id != key:
            return Outcome.LATE
        return Outcome.DUPLICATE if letter.is_settled else None

    def largest_answer(self, node: int) -> int:
        letter = self._letters.get(node)
        return LARGEST_HEADER + self.room + (0 if letter is None else letter.envelope.size)

    def deliver(self, node: int, key: str, envelope: Path | Outcome, *, is_checked: bool = False) -> Outcome:
        """Judge an answer and keep it. Once this returns a final outcome, no crash can lose the answer.

        A transport that has rejected an answer without taking it in gives its reason in place of the envelope. One
        that has verified the envelope's checksum says that it `is_checked`.
        """
        letter = self._letters.get(node)
        if (refusal := self.turned_away(node, key)) or letter is None:
            return refusal or Outcome.LATE
        assert isinstance(envelope, Path) or envelope in REJECTIONS
        outcome, reply = (
            letter.judge(envelope, check=not is_checked) if isinstance(envelope, Path) else (envelope, None)
        )
        with self._lock:
            if refusal := self.turned_away(node, key):
                return refusal
            kept = self.spool.keep(key, outcome, envelope if isinstance(envelope, Path) else None, letter.outcome)
            letter.take(outcome, reply and moved(reply, kept))
        self.waiter.wake()
        return outcome
