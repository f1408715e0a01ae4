"""The client's main loop: at each notice from the server it answers, opens a sum, waits or stops."""

import threading
import time
from dataclasses import replace

from flead_client import wording
from flead_client.events import Listener, Need, NextStep, Problem, Said, Working
from flead_client.labelling import Labels, assigned
from flead_client.responder import NEEDS_LABELS, Overtaken, Responder
from flead_client.secure.holder import KeyDuties
from flead_client.state import LastHeard, StateFolder
from flead_client.training.annotator import Machine
from flead_client.transport.connection import Connection, GaveUp, Line
from flead_client.transport.link import Dropped
from flead_common.errors import FleadError
from flead_common.protocol.codes import Outcome, Place, State
from flead_common.protocol.frames import Notice
from flead_common.study.certificates import REMIND_EVERY
from flead_common.study.kit import Kit


class Session:
    def __init__(
        self,
        kit: Kit,
        labels: Labels,
        machine: Machine,
        state: StateFolder,
        link: Connection,
        listen: Listener,
        duties: KeyDuties | None,
        stop: threading.Event,
    ) -> None:
        """`duties` is the client's key-holder role. It is None unless the study uses secure aggregation."""
        self._kit, self._labels, self._state, self._connection, self._listen = kit, labels, state, link, listen
        self._duties, self._stop = duties, stop
        self._responder = Responder(kit, labels, machine, state, link, self._pass_on, duties, stop)
        self._told: NextStep | None = None
        self._remind_at, self._finishings = 0.0, 0
        self._sent_after: int | None = None
        """The number of the last completed round at the time when this client last delivered an answer."""

    def run(self, *, once: bool) -> NextStep | None:
        """Run until the study ends or, with `once`, until the open round is answered. Returns the next step."""
        try:
            while not (self._stop.is_set() or self._step(once)):
                self._connection.wait_for_news()
        finally:
            self._responder.close()
        need = self._told.need if self._told else None
        if self._state.standing == LastHeard.ENDED or need in (Need.ENDED, Need.NOTHING):
            self._state.clear_work()
        elif need == Need.CHECK:
            self._state.clear_cache()
        return self._told

    def _step(self, once: bool) -> bool:
        """Act on the server's latest notice. Returns whether the session is over."""
        self._remind()
        try:
            self._connection.check()
        except GaveUp as error:
            if self._state.standing == LastHeard.OPEN:
                raise GaveUp(
                    f"{error} If the study is over, delete {self._state.work}, a cache of your texts."
                ) from None
            return self._tell_next(wording.WAS_COMPLETE)
        if (line := self._connection.line) is None or line.notice.state == State.STARTING:
            return False
        if (share := assigned(self._labels)) and share.finishings != self._finishings:
            # The page drops the last step when the annotator finishes, so it must hear it again if it still holds.
            self._told, self._finishings = None, share.finishings
        return self._handle_notice(line, line.notice, once)

    def _handle_notice(self, line: Line, notice: Notice, once: bool) -> bool:
        # In a one-visit study, a late annotator can still upload after the study has finished.
        if not (notice.one_visit and notice.asked and not notice.in_model):
            self._state.note_standing(notice, is_done=notice.place == Place.DONE and not notice.must_open)
        if notice.one_visit and notice.is_provisional:
            # A provisional notice may ask for an earlier batch of items than the one that was just labelled.
            return False
        if self._duties:
            self._duties.tell_holders(notice.holders.splitlines())
        try:
            if self._duties and notice.place == Place.OPENING:
                self._duties.open(line, notice)
                return False
            if once and not notice.one_visit and self._sent_after not in (None, notice.round):
                return self._tell_next(wording.after_the_round(notice))
            if notice.is_labelling and notice.asked and not self._responder.is_labelling(notice):
                # The server has yet to hear that the annotator is done. It will then send a new instruction.
                return False
            outcome = self._responder.respond(line, notice) if notice.asked else None
        except (Dropped, Overtaken):
            return False
        if outcome and (outcome.is_final or outcome == Outcome.DUPLICATE):
            self._sent_after = notice.round
            if notice.must_open or notice.one_visit:
                # The notice that came with the receipt says whether the sum is ready to be opened.
                return False
            self._state.note_standing(notice := replace(notice, asked="", place=Place.DONE), is_done=True)
        elif outcome and not self._has_sent_all(notice, outcome):
            is_needed = notice.must_open and (line.notice.stay or line.notice.asked != notice.asked)
            return not is_needed and self._after_no_update(notice, outcome, once)
        elif notice.is_provisional and notice.state != State.FINISHED:
            return False
        if notice.state == State.FINISHED or (notice.state == State.SCORING and not notice.must_open):
            return self._tell_next(wording.over(notice))
        if notice.place == Place.READING and self._responder.is_labelling(notice):
            return self._after_no_update(notice, Outcome.LABELLING, once)
        step = wording.next_step(notice)
        return step is not None and self._tell_next(step) and once and not notice.stay

    def _has_sent_all(self, notice: Notice, outcome: Outcome) -> bool:
        """Whether a one-visit annotator is already in the model and has nothing new to send.

        The server asks everyone again in case they have labelled more. Usually they have not.
        """
        is_nothing_new = outcome == Outcome.NO_LABELS or (
            outcome == Outcome.LABELLING and notice.state == State.FINISHED
        )
        return notice.one_visit and notice.in_model and is_nothing_new

    def _after_no_update(self, notice: Notice, outcome: Outcome, once: bool) -> bool:
        if outcome == Outcome.LATE:
            return False
        if notice.state == State.SCORING and (once or not notice.must_open):
            return self._tell_next(wording.over(notice))
        if outcome == Outcome.NO_LABELS and notice.is_blocked:
            return self._tell_next(wording.ANSWERS_DELETED) and once
        if outcome in NEEDS_LABELS:
            why = f"{self._responder.problem} Go on labelling and save your labels; a running client will notice."
            if outcome == Outcome.LABELLING:
                why = wording.until_done(notice, is_assigned=bool(assigned(self._labels)))
            return self._tell_next(wording.go_on_labelling(notice, why)) and once
        if once and not self._responder.is_outdated(notice):
            raise FleadError("This round has no update from you. The lines above say why.")
        return False

    def _tell_next(self, step: NextStep) -> bool:
        if step != self._told:
            self._listen(step)
            self._told = step
        return True

    def _pass_on(self, event: Said) -> None:
        """Forward an event to the listener. New work makes the last announced next step out of date."""
        if isinstance(event, Working):
            self._told = None
        self._listen(event)

    def _remind(self) -> None:
        if time.time() >= self._remind_at:
            self._remind_at = time.time() + REMIND_EVERY
            if warning := self._kit.expiry_warning:
                self._listen(Problem(warning))
