"""What the page says of an annotator's part: whether it is done, and when they are needed again."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from flead_client import wording
from flead_client.events import Connected, KeyHolders, Need, NextStep, Offline, Problem, Progress, Said, Working
from flead_client.leaving import ask_to_leave
from flead_client.page.background import Failed, Stopped
from flead_client.page.final_model import FinalModel
from flead_client.page.journal import JournalClient
from flead_client.transport.link import ShutOut, Unanswered
from flead_client.transport.retry import RetryLoop
from flead_common.page.consent import LATE
from flead_common.protocol.frames import Farewell
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit

_PROGRESS_LASTS = 15.0
_MOST_WARNINGS = 3
_NO_ROUND_LEFT = (Need.CHECK, Need.NOTHING, Need.ENDED)
_FINISHED = "The study is finished"
_NEEDS = {
    Need.LABELS: ("More labels are needed", "attention"),
    Need.PRESENCE: ("Keep FLEAD open for now", "attention"),
    Need.RETURN: ("You can close FLEAD, and are needed again later", "busy"),
    Need.CHECK: ("You can close FLEAD, and should look in once more", "done"),
    Need.NOTHING: ("Your part is done", "done"),
    Need.ENDED: ("Your part is done", "done"),
}


class Banner(NamedTuple):
    """The message at the top of the page."""

    headline: str
    detail: str
    tone: str
    """done, busy or attention."""


@dataclass
class ClientStatus:
    """Sums up the client's events, with what is on disk: the annotator's `labels` and the final `model`."""

    kit: Kit
    labels: JournalClient
    model: FinalModel
    holders: Sequence[str]
    step: NextStep | None = None
    offline: Offline | None = None
    failure: Failed | Stopped | None = None
    warnings: list[str] = field(default_factory=list)
    _progress: tuple[float, Progress] | None = None

    def hear(self, event: Said) -> None:
        """Take note of an event from the background process."""
        match event:
            case Connected():
                self.offline = None
            case Offline():
                self.offline = event
            case KeyHolders():
                if self.step and self.step.need in _NO_ROUND_LEFT and self.kit.name in {*event.names} - {*self.holders}:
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
        """Forget a next step that pressing "finished" has outdated."""
        if self.step and (self.kit.terms.one_visit or self.step.need == Need.LABELS):
            self.step = None

    @property
    def progress(self) -> Progress | None:
        """That of the task under way, unless it has gone quiet."""
        latest = self._progress
        return latest[1] if latest and time.monotonic() - latest[0] < _PROGRESS_LASTS else None

    @property
    def activity(self) -> str:
        """A few words that show beside the item that is being labelled."""
        if progress := self.progress:
            return progress.text
        if self.failure or self.warnings:
            return "There is a notice under “Your part”"
        return "Offline. Labels are saved as usual" if self.offline else ""

    @property
    def about_holders(self) -> str:
        """Who holds the study's keys, or "" if it has none."""
        if self.kit.terms.privacy != "secure":
            return ""
        if not self.holders:
            return wording.expected_holders(self.kit)
        if self.kit.name in self.holders and self.labels.are_rounds_over:
            names = " and ".join(self.holders)
            return f"The keys were held by {names}. The study is finished, and yours is not needed now."
        return wording.key_holders(self.kit.name, self.holders)

    @property
    def in_model(self) -> str:
        """Whether the annotator's labels are in the final model, or "" if there is none."""
        offer = self.labels.downloads.model_offer
        return wording.in_the_model(offer).strip() if offer else ""

    @property
    def has_model(self) -> bool:
        """Whether there is a final model to show. That of one visit is unpacked only on request."""
        return self.labels.downloads.has_model if self.kit.terms.one_visit else self.model.is_ready

    @property
    def closed(self) -> str:
        """Why the annotator is not asked to label, or "". One visit says so only to someone who has not begun."""
        # The offer of a model is noted before the items arrive, and the model itself only after them.
        offer, terms = self.labels.downloads.held.offer, self.kit.terms
        if not (offer and offer.model) or (terms.one_visit and self.labels.journal.answers):
            return ""
        if not terms.one_visit:
            return "Its last round has closed, so labels that you give now would not be used."
        late = f" {LATE}" * (terms.privacy == "secure")
        return f"It has made its model, so ask the operator whether your labels are still wanted.{late}"

    def banner(self, last_step: str) -> Banner:
        """The first of these cases that applies. `last_step` is what the annotator was last told, in any run."""
        is_done, trouble = self.labels.is_done, self.failure or self.offline
        endings = (wording.OVER, wording.WAS_COMPLETE.text)
        has_ended = self.step.need == Need.ENDED if self.step else last_step.startswith(endings)
        # A one-visit study takes late answers when it has a model, so it is over only for someone who has none to send.
        if self.has_model and (not self.kit.terms.one_visit or (has_ended and is_done)):
            return Banner(_FINISHED, f"{'The model is here. ' * self.model.is_ready}{self.in_model} Thank you.", "done")
        if isinstance(self.failure, Stopped):
            return Banner("FLEAD is cut off from the study", self.failure.text, "attention")
        if not self.labels.items:
            if trouble:
                return Banner("Your items have not arrived yet", trouble.text, "attention")
            return Banner(
                "Getting your items", "They come from the study's server. After that you can label offline.", "busy"
            )
        if self.labels.are_rounds_over and not self.failure:
            return Banner(_FINISHED, "Your computer is unpacking the model.", "busy")
        if is_done:
            return self._after_finishing(last_step)
        return Banner(_FINISHED, self.closed, "done") if self.closed else self._while_labelling()

    def _while_labelling(self) -> Banner:
        """It says that a round is waiting only if the client has reported that, since one can close without them."""
        request = self.step if self.step and self.step.need == Need.LABELS else None
        if self.kit.terms.one_visit:
            # The client's own message has any deadline or lateness.
            waits, more = "", f" {request.text if request else wording.unsent_until(is_assigned=True)}"
        elif self.step and self.step.need in _NO_ROUND_LEFT:
            return Banner("No round is left for further labels", self.step.text, "attention")
        else:
            due = request.due if request else None
            is_awaited = request is not None and not self.offline and (not due or time.time() < due)
            key = " You hold a key, so each round also needs you to connect when it closes."
            waits = ", and the round waits for you" * is_awaited
            more = wording.deadline(due) + key * (self.kit.name in self.holders)
        if self.labels.has_unseen:
            detail = f"Each label is saved as you give it, so you can stop and come back at any time.{more}"
            return Banner("You have items to label", detail, "busy")
        return Banner("Say when you have finished", f"You have seen every item{waits}.{more}", "attention")

    def _after_finishing(self, last_step: str) -> Banner:
        if self.failure:
            return Banner("Your computer cannot go on", self.failure.text, "attention")
        if self.step:
            headline, tone = _NEEDS[self.step.need]
            return Banner(headline, self.step.text, tone)
        if self.offline:
            unheard = "The server has not confirmed that it has your work: stay, or come back later."
            earlier = f"Last time: {last_step}" if last_step else unheard
            return Banner("Waiting for the study's server", f"{earlier} {self.offline.text}", "attention")
        work = (
            "sends the sum of your answers"
            if self.kit.terms.one_visit
            else "trains on your labels, and sends the update"
        )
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
        """Stop trying."""
        self._loop.stop()
