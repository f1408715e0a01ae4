"""The client's half of an aggregator: the form in which its answers leave, and what that asks of the annotator."""

from collections.abc import Callable
from typing import Protocol

from flwr.app import Message

from flead_client.events import Said
from flead_client.work import work_key
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import STEP, Answer
from flead_common.protocol.words import Outcome, State


class Contributor(Protocol):
    """The defaults are those of answers in clear."""

    respond: Callable[[Message], Message] | None = None
    """In place of the annotator's own answer. Such a contributor also keeps its own work on disk."""

    def begins_work(self, message: Message) -> bool:
        """Whether the answer to a message would draw on the labels anew."""
        return message.has_content() and STEP not in message.content.config_records

    def contents(self, answer: Answer) -> str | None:
        """What a reply holds, where that is not plain from the answer."""
        return None

    def verdict(self, notice: Notice, answer: Answer, outcome: Outcome) -> Said | None:
        """Is told of every receipt. Returns what to say, where that is not the usual. With no text, nothing is said."""
        return None

    def is_still_wanted(self, asked: Notice, now: Notice) -> bool:
        """Whether to go on with the work that `asked` began."""
        return work_key(now) == work_key(asked)

    def must_stay(self, notice: Notice) -> bool:
        """Whether the round still needs this client to be connected, though it asks nothing at the moment."""
        return False

    def has_had_its_round(self, notice: Notice) -> bool:
        """Whether this client has stayed for a round, and that round has closed."""
        return False

    def is_over(self, notice: Notice) -> bool:
        """Whether a client that is asked nothing will never be asked again."""
        return notice.state in (State.SCORING, State.FINISHED)


class Unmasked(Contributor):
    """`privacy: plain`."""
