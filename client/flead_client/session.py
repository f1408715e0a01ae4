"""The client's main loop: at each notice from the server it answers, opens a sum, waits or stops.

Every method that takes a notice returns whether the session is over.
"""

import time
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from dataclasses import replace

from flead_client import wording
from flead_client.context import ClientContext
from flead_client.events import Need, NextStep
from flead_client.responder import NEEDS_LABELS, Overtaken, Responder
from flead_client.state import LastHeard
from flead_client.transport.connection import GaveUp, Line
from flead_client.transport.link import Dropped
from flead_common.errors import FleadError
from flead_common.protocol.codes import Outcome, Place, State
from flead_common.protocol.frames import Notice
from flead_common.study.certificates import REMIND_EVERY


class Session(ABC):
    """The loop that annotators and helpers share."""

    def __init__(self, client: ClientContext) -> None:
        self._client, self._state, self._once = client, client.state, client.options.once

    def run(self) -> NextStep | None:
        """Run until the study ends or, with `once`, until nothing more is asked now. Returns the next step."""
        while not (self._client.must_stop() or self._step()):
            self._client.connection.wait_for_news()
        return self._client.next_step

    def _step(self) -> bool:
        """Act on the server's latest notice. Returns whether the session is over."""
        try:
            self._client.connection.check()
        except GaveUp:
            if self._state.standing == LastHeard.OPEN:
                raise
            return self._tell(wording.WAS_COMPLETE)
        if (line := self._client.connection.line) and line.notice.state != State.STARTING:
            with suppress(Dropped, Overtaken):
                return self._handle_notice(line, line.notice)
        return False

    @abstractmethod
    def _handle_notice(self, line: Line, notice: Notice) -> bool: ...

    def _do_key_duties(self, line: Line, notice: Notice) -> bool:
        """Name the key holders to the user, and open a sum if the notice asks for that. Returns whether it does."""
        if (duties := self._client.duties) is None:
            return False
        duties.tell_holders(notice.holders.splitlines())
        if is_opening := notice.place == Place.OPENING:
            duties.open(line, notice)
        return is_opening

    def _tell(self, step: NextStep) -> bool:
        """Announce the next step. Returns True, so that a caller can end the session with it."""
        self._client.tell(step)
        return True


class HelperSession(Session):
    """A helper holds a key and has no labels, so it only opens sums."""

    def _handle_notice(self, line: Line, notice: Notice) -> bool:
        self._state.note_standing(notice, is_done=notice.place != Place.UNKNOWN and not notice.must_open)
        if self._do_key_duties(line, notice) or notice.stay or notice.is_provisional:
            return False
        step = wording.helper_step(notice)
        return step is not None and self._tell(step) and (self._once or step.need == Need.ENDED)


def _is_delivered(outcome: Outcome) -> bool:
    return outcome.is_accepted or outcome == Outcome.DUPLICATE


class AnnotatorSession(Session):
    """An annotator answers instructions through `responder`. The model is unloaded when the session ends."""

    def __init__(self, client: ClientContext, responder: Responder) -> None:
        super().__init__(client)
        self._responder = responder
        self._remind_at, self._finishings = 0.0, 0
        self._sent_after: int | None = None
        """The number of the last completed round at the time when this client last delivered an answer."""

    def run(self) -> NextStep | None:
        """Run the loop, and then delete the cached texts if the study needs them no longer."""
        try:
            with closing(self._responder.annotator):
                step = super().run()
        except GaveUp as error:
            raise GaveUp(f"{error} If the study is over, delete {self._state.work}, a cache of your texts.") from None
        need = step.need if step else None
        if self._state.standing == LastHeard.ENDED or need in (Need.ENDED, Need.NOTHING):
            self._state.clear_work()
        elif need == Need.CHECK:
            self._state.clear_cache()
        return step

    def _step(self) -> bool:
        if time.time() >= self._remind_at:
            self._remind_at = time.time() + REMIND_EVERY
            if warning := self._client.kit.expiry_warning:
                self._client.warn(warning)
        return super()._step()

    def _handle_notice(self, line: Line, notice: Notice) -> bool:
        if (finishings := self._responder.labels.finishings) != self._finishings:
            # The page drops the last step when the annotator finishes, so it must hear it again if it still holds.
            self._client.next_step, self._finishings = None, finishings
        return self._in_one_visit(line, notice) if notice.one_visit else self._in_rounds(line, notice)

    def _in_rounds(self, line: Line, notice: Notice) -> bool:
        self._note_standing(notice)
        if self._do_key_duties(line, notice):
            return False
        if self._once and self._sent_after not in (None, notice.round):
            return self._tell(wording.after_the_round(notice))
        if not notice.asked:
            return (notice.state == State.FINISHED or not notice.is_provisional) and self._when_idle(notice)
        if not _is_delivered(outcome := self._responder.respond(line, notice)):
            return self._after_no_update(line, notice, outcome)
        self._sent_after = notice.round
        if notice.must_open:
            # The notice that came with the receipt says whether the sum is ready to be opened.
            return False
        self._note_standing(done := replace(notice, asked="", place=Place.DONE))
        return self._when_idle(done)

    def _in_one_visit(self, line: Line, notice: Notice) -> bool:
        # A late annotator can still upload after the study has finished.
        if notice.in_model or not notice.asked:
            self._note_standing(notice)
        # A provisional notice may ask for an earlier batch of items than the one that was just labelled.
        if notice.is_provisional or self._do_key_duties(line, notice):
            return False
        if not notice.asked:
            return self._when_idle(notice)
        if notice.is_labelling and not self._responder.is_labelling(notice):
            # The server has yet to hear that the annotator is done. It will then send a new instruction.
            return False
        if _is_delivered(outcome := self._responder.respond(line, notice)):
            # The notice that came with the receipt says what follows.
            return False
        # The server asks those in the model again in case they have labelled more. Usually they have not.
        is_over = outcome == Outcome.LABELLING and notice.state == State.FINISHED
        if notice.in_model and (outcome == Outcome.NO_LABELS or is_over):
            return self._when_idle(notice)
        return self._after_no_update(line, notice, outcome)

    def _note_standing(self, notice: Notice) -> None:
        self._state.note_standing(notice, is_done=notice.place == Place.DONE and not notice.must_open)

    def _when_idle(self, notice: Notice) -> bool:
        """Say what the study needs next of an annotator who has nothing to send now."""
        if notice.state == State.FINISHED or (notice.state == State.SCORING and not notice.must_open):
            return self._tell(wording.over(notice))
        if notice.place == Place.READING and self._responder.is_labelling(notice):
            return self._ask_for_labels(notice, Outcome.LABELLING)
        step = wording.next_step(notice)
        return step is not None and self._tell(step) and self._once and not notice.stay

    def _after_no_update(self, line: Line, notice: Notice, outcome: Outcome) -> bool:
        """Act on the server's verdict on an answer that did not count."""
        is_key_needed = notice.must_open and (line.notice.stay or line.notice.asked != notice.asked)
        if is_key_needed or outcome == Outcome.LATE:
            return False
        if notice.state == State.SCORING and (self._once or not notice.must_open):
            return self._tell(wording.over(notice))
        if outcome == Outcome.NO_LABELS and notice.is_blocked:
            return self._tell(wording.ANSWERS_DELETED) and self._once
        if outcome in NEEDS_LABELS:
            return self._ask_for_labels(notice, outcome)
        if self._once and not self._responder.is_outdated(notice):
            raise FleadError("This round has no update from you. The lines above say why.")
        return False

    def _ask_for_labels(self, notice: Notice, outcome: Outcome) -> bool:
        why = f"{self._responder.annotator.problem} Go on labelling and save your labels; a running client will notice."
        if outcome == Outcome.LABELLING:
            why = wording.until_done(notice, is_assigned=self._responder.labels.is_assigned)
        return self._tell(wording.go_on_labelling(notice, why)) and self._once
