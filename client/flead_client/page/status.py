"""Whether the annotator's part is done, and when they are needed again, from what the client has told."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from flead_client.events import Connected, KeyHolders, Need, NextStep, Offline, Problem, Progress, Said, Working
from flead_client.leaving import ask_to_leave
from flead_client.page.background import Failed, Stopped
from flead_client.transport.link import ShutOut, Unanswered
from flead_client.transport.retry import RetryLoop
from flead_client.wording import moment, unsent_until
from flead_common.protocol.frames import Farewell
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit

_PROGRESS_LASTS = 15.0
_MOST_WARNINGS = 3
_NO_ROUND_LEFT = (Need.CHECK, Need.NOTHING, Need.ENDED)
_NEEDS = {
    Need.LABELS: ("More labels are needed", "attention"),
    Need.PRESENCE: ("Keep FLEAD open for now", "attention"),
    Need.RETURN: ("You can close FLEAD, and are needed again later", "busy"),
    Need.CHECK: ("You can close FLEAD, and should look in once more", "done"),
    Need.NOTHING: ("Your part is done", "done"),
    Need.ENDED: ("Your part is done", "done"),
}


class Banner(NamedTuple):
    headline: str
    detail: str
    tone: str
    """done, busy or attention."""


@dataclass
class Situation:
    name: str
    """The annotator's name."""
    holders: Sequence[str]
    one_visit: bool = False
    step: NextStep | None = None
    offline: Offline | None = None
    failure: Failed | Stopped | None = None
    warnings: list[str] = field(default_factory=list)
    _progress: tuple[float, Progress] | None = None

    def hear(self, event: Said) -> None:
        match event:
            case Connected():
                self.offline = None
            case Offline():
                self.offline = event
            case KeyHolders():
                if self.step and self.step.need in _NO_ROUND_LEFT and self.name in {*event.names} - {*self.holders}:
                    # A new holder is needed again, whatever they were told.
                    self.step = None
                self.holders = event.names
            case Failed() | Stopped():
                self.failure, self._progress = self.failure if isinstance(self.failure, Stopped) else event, None
            case Problem():
                self.warnings = [event.text, *(text for text in self.warnings if text != event.text)][:_MOST_WARNINGS]
            case Progress():
                self._progress = (time.monotonic(), event) if event.done < event.total else None
            case NextStep() | Working():
                self.step, self._progress = event if isinstance(event, NextStep) else None, None
        if isinstance(event, Progress | NextStep | Working) and isinstance(self.failure, Failed):
            self.failure = None

    def note_finishing(self) -> None:
        if self.step and (self.one_visit or self.step.need == Need.LABELS):
            self.step = None

    @property
    def holds_key(self) -> bool:
        return self.name in self.holders

    @property
    def progress(self) -> Progress | None:
        latest = self._progress
        return latest[1] if latest and time.monotonic() - latest[0] < _PROGRESS_LASTS else None

    @property
    def activity(self) -> str:
        if progress := self.progress:
            return progress.text
        if self.failure or self.warnings:
            return "There is a notice under “Your part”"
        return "Offline. Labels are saved as usual" if self.offline else ""

    @property
    def before_items(self) -> Banner:
        if trouble := self.failure or self.offline:
            return Banner("Your items have not arrived yet", trouble.text, "attention")
        return Banner(
            "Getting your items", "They come from the study's server. After that you can label offline.", "busy"
        )

    def while_labelling(self, *, has_unseen: bool) -> Banner:
        """The banner while labelling. It says that a round is waiting only if the client has reported that.

        Rounds can also close without this annotator.
        """
        step = self.step
        if self.one_visit:
            return self._before_sending(has_unseen)
        if step and step.need in _NO_ROUND_LEFT:
            return Banner("No round is left for further labels", step.text, "attention")
        is_awaited = step is not None and step.need == Need.LABELS
        due = step.due if step and is_awaited else None
        by = f" The deadline is {moment(due)}." if due else ""
        key = " You hold a key, so each round also needs you to connect when it closes." * self.holds_key
        if has_unseen:
            detail = f"Each label is saved as you give it, so you can stop and come back at any time.{by}{key}"
            return Banner("You have items to label", detail, "busy")
        waits = ", and the round waits for you" * (is_awaited and not self.offline and (not due or time.time() < due))
        return Banner("Say when you have finished", f"You have seen every item{waits}.{by}{key}", "attention")

    def _before_sending(self, has_unseen: bool) -> Banner:
        """The banner before a one-visit upload. It quotes the client's message, which has any deadline or lateness."""
        unsent = self.step.text if self.step and self.step.need == Need.LABELS else unsent_until(is_assigned=True)
        if has_unseen:
            saved = "Each label is saved as you give it, so you can stop and come back at any time."
            return Banner("You have items to label", f"{saved} {unsent}", "busy")
        return Banner("Say when you have finished", f"You have seen every item. {unsent}", "attention")

    def after_finishing(self, last_step: str) -> Banner:
        if self.failure:
            return Banner("Your computer cannot go on", self.failure.text, "attention")
        if self.step:
            headline, tone = _NEEDS[self.step.need]
            return Banner(headline, self.step.text, tone)
        if self.offline:
            unheard = "The server has not confirmed that it has your work: stay, or come back later."
            earlier = f"Last time: {last_step}" if last_step else unheard
            return Banner("Waiting for the study's server", f"{earlier} {self.offline.text}", "attention")
        work = "sends the sum of your answers" if self.one_visit else "trains on your labels, and sends the update"
        detail = f"Your computer does what the study needs of it: it {work}."
        return Banner("Keep FLEAD open for now", f"{detail} This page will say when you can go.", "busy")


_TRY_EVERY = 15.0
_ERASED = "Your labels and the study's items are erased from this computer."


class Departure:
    """Leaving the study from the page: the request is tried until the server has it."""

    def __init__(self, kit: Kit, address: Address) -> None:
        self.banner = Banner("Leaving the study", f"{_ERASED} Telling the operator…", "busy")
        self.farewell: Farewell | None = None
        """The server's reply, once it has the request."""
        self._loop = RetryLoop(partial(self._deliver, kit, address), "leaving")
        self._loop.start()

    def _deliver(self, kit: Kit, address: Address) -> float:
        try:
            farewell = ask_to_leave(kit, address)
        except (Unanswered, ShutOut) as reason:
            again = "FLEAD keeps trying while it is open. You can also ask the operator yourself to withdraw you."
            self.banner = Banner("Your request has not arrived yet", f"{_ERASED} {reason} {again}", "attention")
        else:
            pending = "The operator has your request. Your work stays in the study until they withdraw you."
            told = "The operator has withdrawn you." if farewell.is_withdrawn else pending
            self.farewell = farewell
            self.banner = Banner("You have left the study", f"{_ERASED} {told} Thank you.", "done")
            self.stop()
        return _TRY_EVERY

    def stop(self) -> None:
        self._loop.stop()
