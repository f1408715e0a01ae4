"""One run of the server: the gRPC listener and the round loop, from start until stop or an internal restart.

A withdrawal ends the run, with every connection and all that is in memory, so that nothing of the annotator lingers. So
does a change in study.yaml of `holders`, or of `rounds`, which is how a new batch of texts reopens a study.
"""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.protocol.codes import State
from flead_common.study.kit import Terms
from flead_common.study.settings import Settings
from flead_server.coordination.policy import RoundPolicy
from flead_server.events import Events, Kind
from flead_server.membership.ledger import Ledger
from flead_server.membership.rollback import RollbackDetector
from flead_server.membership.roster import Roster
from flead_server.membership.sampling import Sampling
from flead_server.rounds.algorithms import algorithm_of
from flead_server.rounds.coordinator import RoundCoordinator
from flead_server.rounds.network import NetworkTransport, Surroundings
from flead_server.rounds.startup import starting_point
from flead_server.server_state import ServerState
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.transport.admission import Authenticator
from flead_server.transport.conversation import Services
from flead_server.transport.listener import listening
from flead_server.withdrawal.erasure import WithdrawalBegun, WithdrawalQueue, finish_pending
from flead_server.withdrawal.notices import receipt_path

if TYPE_CHECKING:
    from flead_server.texts.service import TextService

_GOODBYE_WITHIN = 5.0


class _Adjourned(BaseException):
    """Ends the run on a stop or a change of settings. Not an `Exception`, so that no handler takes it for a failure."""


def _why_paused(folder: StudyFolder) -> str:
    return "The study is paused: no round opens or closes until 'flead resume'." * folder.pause_mark.exists()


@dataclass
class ServerRun:
    folder: StudyFolder
    settings: Settings
    terms: Terms
    roster: Roster
    server_state: ServerState
    events: Events
    stop: threading.Event
    _seen: tuple[int, ...] = field(default=(), init=False)
    """The file signature of study.yaml when it was last checked, used to detect edits."""

    def hold(self, greet: Callable[[], None], stay: bool) -> "ServerRun | None":
        """Finish pending withdrawals, then serve.

        Returns the next `ServerRun` if the server must restart, else None.
        """
        for withdrawal in finish_pending(self.folder, self.settings):
            text = f"{withdrawal.name} is withdrawn. The receipt is {receipt_path(self.folder, withdrawal)}"
            self.events.emit(Kind.WITHDRAWN, text, annotator=withdrawal.name, withdrawal=withdrawal.number)
        with suppress(WithdrawalBegun, _Adjourned):
            self._run(greet, stay)
            return None
        if self.stop.is_set():
            return None
        self.server_state.enter(State.STARTING, 0)
        return replace(self)

    def _check(self) -> None:
        if self.stop.is_set():
            raise _Adjourned
        former, self._seen = self._seen, signature(self.folder.study_yaml)
        # A half-edited study.yaml is ignored until it parses.
        with suppress(UserError, OSError):
            if former != self._seen and (following := self.settings.following(self.folder.settings())) != self.settings:
                self.settings = following
                raise _Adjourned

    def _run(self, greet: Callable[[], None], stay: bool) -> None:
        folder, settings, server_state, events = self.folder, self.settings, self.server_state, self.events
        withdrawals, texts, rollback = WithdrawalQueue(folder, events), self._texts(), RollbackDetector(folder)

        def check() -> None:
            withdrawals.check()
            self._check()

        around = Surroundings(check, lambda: rollback.advice or _why_paused(folder))
        if texts:
            around = replace(around, has_labels=texts.has_labels, votes=texts.tallies)
        network = NetworkTransport(
            folder,
            RoundPolicy(settings, Sampling() if settings.one_visit else Ledger.read(folder).sampling),
            events,
            around,
        )
        authenticator = Authenticator(
            self.terms, self.roster, rollback, lambda key: key in network.keys.retired, server_state, events
        )
        services = Services(
            network.mailbox, authenticator, server_state, events, withdrawals, texts.handlers if texts else {}
        )
        with listening(folder, settings.listen_on, services):
            greet()
            coordinator = RoundCoordinator(network, server_state, events)
            algorithm = algorithm_of(settings)(
                settings, self.terms.fingerprint, Checkpoints(folder.checkpoints), coordinator, events
            )
            with closing(algorithm):
                while True:
                    algorithm.run(starting_point(folder, settings, self.terms, events))
                    if texts:
                        texts.finish()
                    if not algorithm.linger(lambda: not (stay or (texts and texts.is_needed()))):
                        break
                    if texts:
                        texts.reopen()
            end = time.monotonic() + _GOODBYE_WITHIN
            network.wait_until(lambda: not server_state.online or time.monotonic() > end)
            check()

    def _texts(self) -> "TextService | None":
        if not self.settings.has_texts:
            return None
        from flead_server.texts.service import TextService

        return TextService(self.folder, self.settings, self.events)
