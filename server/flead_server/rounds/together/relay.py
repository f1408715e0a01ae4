"""The `Grid` that Flower's workflow sees: it carries each step over the `Outbox`, and decides who has dropped out."""

import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from flwr.app import Message
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS

from flead_common.protocol.messages import Answer, reply_with
from flead_common.protocol.words import Outcome, message_id
from flead_common.secure.steps import Part, Step, masked_size, unpack
from flead_server.rounds.together.presence import Presence
from flead_server.rounds.together.replies import is_well_formed
from flead_server.stage import Stage
from flead_server.transport.outbox import Outbox

WAIT_WHILE_CONNECTED = 600.0
"""For one step. A step needs no training, so this is only for the upload, and for a client that hangs."""


@dataclass
class Relay:
    grid: Outbox
    stage: Stage
    presence: Presence
    members: Mapping[str, int]
    group: str
    work: str
    part: Part
    digits: int
    """How many each member adds."""

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        """The replies of those who took the step."""
        group = f"{self.group}-{self.part}{secrets.token_hex(4)}"
        asked = {message_id(group, message.metadata.dst_node_id): message for message in messages}
        nodes = {key: message.metadata.dst_node_id for key, message in asked.items()}
        steps = {
            key: Step(self.work, self.part, asked[key].content.config_records[RECORD_KEY_CONFIGS]) for key in asked
        }

        def screen(reply: Message) -> Outcome:
            key, outcome = reply.metadata.reply_to_message_id, Answer.read(reply).outcome
            if not outcome.is_final:
                return outcome
            return (
                Outcome.STEP
                if is_well_formed(reply.content, steps[key], nodes[key], self.digits)
                else Outcome.MALFORMED
            )

        self.grid.screen, self.grid.room = screen, masked_size(self.digits)
        self.grid.push_messages(steps[key].message(nodes[key], group) for key in asked)
        self.stage.announce()
        replies = self._await(nodes, timeout or WAIT_WHILE_CONNECTED)
        invited = set(self.presence.invited(self.members).values())
        taken = [key for key, reply in replies.items() if not reply.has_error() and nodes[key] in invited]
        contents = unpack(steps[taken[0]].stage, [replies[key].content for key in taken]) if taken else []
        return [reply_with(content, asked[key]) for key, content in zip(taken, contents, strict=True)]

    def _await(self, nodes: Mapping[str, int], patience: float) -> dict[str, Message]:
        replies: dict[str, Message] = {}
        end = time.monotonic() + patience

        def is_over() -> bool:
            replies.update({reply.metadata.reply_to_message_id: reply for reply in self.grid.pull_messages(nodes)})
            expected = set(self.presence.expected(self.members).values())
            return time.monotonic() >= end or all(key in replies or node not in expected for key, node in nodes.items())

        self.grid.waiter.until(is_over)
        replies |= {reply.metadata.reply_to_message_id: reply for reply in self.grid.withdraw(nodes.values())}
        self.stage.announce()
        return replies
