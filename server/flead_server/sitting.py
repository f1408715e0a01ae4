"""One run of the listener and the rounds.

A withdrawal ends it, and with it every connection and all that is in memory, so that nothing of the annotator lingers.
So does a change of `rounds` in study.yaml, which is how a new batch of texts reopens a study.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.protocol.words import State
from flead_common.seeds import digest
from flead_common.study.kit import Terms
from flead_common.study.settings import Settings
from flead_server.coordination.policy import RoundPolicy
from flead_server.events import Events, Kind
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import Roster
from flead_server.membership.undone import Undone
from flead_server.rounds.aggregators import aggregator_of
from flead_server.rounds.gathering import Gathering
from flead_server.rounds.loop import Rounds
from flead_server.rounds.startup import starting_point
from flead_server.stage import Stage
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.spool import Spool
from flead_server.transport.admission import Gate
from flead_server.transport.conversation import Services
from flead_server.transport.listener import listening
from flead_server.transport.outbox import Outbox
from flead_server.waiting import Waiter
from flead_server.withdrawal.erasure import finish_pending
from flead_server.withdrawal.queue import WithdrawalBegun, WithdrawalQueue
from flead_server.withdrawal.receipt import receipt_path

if TYPE_CHECKING:
    from flead_server.texts.service import TextService

_GOODBYE_WITHIN = 5.0


class _Adjourned(BaseException):
    """It is no `Exception`, so that nothing between a wait and the sitting takes it for a failure."""


def _why_paused(folder: StudyFolder) -> str:
    return "The study is paused: no round opens or closes until 'flead resume'." * folder.pause_mark.exists()


@dataclass
class Sitting:
    folder: StudyFolder
    settings: Settings
    terms: Terms
    roster: Roster
    stage: Stage
    events: Events
    stop: threading.Event
    _seen: tuple[int, ...] = field(default=(), init=False)
    """The signature of study.yaml."""

    def hold(self, greet: Callable[[], None], stay: bool) -> "Sitting | None":
        """Returns the next sitting, if there is to be one."""
        for withdrawal in finish_pending(self.folder, self.settings):
            text = f"{withdrawal.name} is withdrawn. The receipt is {receipt_path(self.folder, withdrawal)}"
            self.events.emit(Kind.WITHDRAWN, text, annotator=withdrawal.name, withdrawal=withdrawal.number)
        with suppress(WithdrawalBegun, _Adjourned):
            self._run(greet, stay)
            return None
        if self.stop.is_set():
            return None
        self.stage.enter(State.STARTING, 0)
        return replace(self)

    def _check(self) -> None:
        if self.stop.is_set():
            raise _Adjourned
        former, self._seen = self._seen, signature(self.folder.study_yaml)
        # A file that is half edited changes nothing until it reads well.
        with suppress(UserError, OSError):
            if former != self._seen and (rounds := self.folder.settings().rounds) != self.settings.rounds:
                self.settings = replace(self.settings, rounds=rounds)
                raise _Adjourned

    def _run(self, greet: Callable[[], None], stay: bool) -> None:
        folder, settings, roster, stage, events = self.folder, self.settings, self.roster, self.stage, self.events
        withdrawals, texts = WithdrawalQueue(folder, events), self._texts()
        waiter = Waiter(withdrawals.check, self._check)
        outbox = Outbox(Spool(folder.spool), lambda: [each.node for each in roster.invited().values()], waiter)
        policy = RoundPolicy(settings, Ledger.read(folder).sampling)
        undone = Undone(folder)
        gathering = Gathering(policy, outbox, roster, stage, events, lambda: undone.advice or _why_paused(folder))
        gate, recipe = Gate(self.terms, roster, stage, events, undone), digest(settings.resolved())[:16]
        gate.is_withdrawn = withdrawals.covers
        aggregator = aggregator_of(gathering, folder, gate, texts.tallies if texts else None)
        handlers = texts.handlers if texts else {}
        with listening(
            folder,
            settings.listen_on,
            Services(outbox, gate, stage, events, settings.rounds, recipe, withdrawals, handlers),
        ):
            greet()
            rounds = Rounds(settings, self.terms.fingerprint, Checkpoints(folder.checkpoints), aggregator, events)
            rounds.run(starting_point(folder, settings, self.terms, events))
            if texts:
                texts.finish()
            waiter.until(lambda: not (stay or (texts and texts.is_needed())))
            end = time.monotonic() + _GOODBYE_WITHIN
            waiter.until(lambda: not stage.online or time.monotonic() > end)
            waiter.check()

    def _texts(self) -> "TextService | None":
        if not self.settings.has_texts:
            return None
        from flead_server.texts.service import TextService

        return TextService(self.folder, self.settings, self.events)
