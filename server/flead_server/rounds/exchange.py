"""One instruction sent to some annotators, and their answers so far."""

from collections.abc import Callable, Iterable, Mapping

from flwr.app import Message

from flead_common.protocol.messages import Answer
from flead_common.protocol.words import Outcome
from flead_server.transport.outbox import Outbox, Screen


class Exchange:
    def __init__(self, grid: Outbox, messages: Callable[[Iterable[int]], list[Message]], screen: Screen) -> None:
        self._grid, self._messages, self._screen = grid, messages, screen
        self._nodes: dict[str, int] = {}
        self._names: dict[str, str] = {}
        """By message id."""
        self.answers: dict[str, Answer] = {}
        self.replies: dict[str, Message] = {}

    def include(self, nodes: Mapping[str, int]) -> bool:
        """Make these the members, forgetting the answer of anyone else. Returns whether that changed anything."""
        gone = {name for name, node in self._nodes.items() if nodes.get(name) != node}
        new = {name: node for name, node in nodes.items() if self._nodes.get(name) != node}
        if gone:
            self._grid.withdraw(self._nodes[name] for name in gone)
            self._names = {key: name for key, name in self._names.items() if name not in gone}
            self.answers = {name: answer for name, answer in self.answers.items() if name not in gone}
        if new:
            self._grid.screen = self._screen
            self._names.update(zip(self._grid.push_messages(self._messages(new.values())), new, strict=True))
        self._nodes = dict(nodes)
        return bool(gone or new)

    def _take(self, replies: Iterable[Message]) -> None:
        for reply in replies:
            if name := self._names.get(reply.metadata.reply_to_message_id):
                self.answers[name], self.replies[name] = Answer.read(reply), reply

    def read(self) -> None:
        self._take(self._grid.pull_messages(self._names))

    @property
    def awaited(self) -> list[str]:
        """Those who have not answered, or have said that they are still labelling."""
        return [
            name for name in self._nodes if name not in self.answers or self.answers[name].outcome == Outcome.LABELLING
        ]

    @property
    def settled(self) -> dict[str, Answer]:
        return {name: answer for name, answer in sorted(self.answers.items()) if answer.outcome.is_final}

    def close(self) -> dict[str, Answer]:
        """The final answers: exactly those whose senders were told that they count."""
        self._take(self._grid.withdraw(self._nodes.values()))
        return self.settled
