"""The server process: it puts the parts together, runs the rounds, and takes them apart again."""

import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.locks import exclusive
from flead_common.protocol.codes import State
from flead_common.study.addresses import Address
from flead_common.study.certificates import REMIND_EVERY
from flead_common.study.kit import FORM_CALL, Terms
from flead_common.study.settings import Settings
from flead_common.tables.phrases import some_of
from flead_server.coordination.policy import RoundPolicy
from flead_server.events import Event, Events, Kind
from flead_server.membership.authority import expiry_warnings
from flead_server.membership.consent import ConsentGate
from flead_server.membership.ledger import Ledger
from flead_server.membership.rollback import RollbackDetector
from flead_server.membership.roster import Roster
from flead_server.membership.sampling import Sampling
from flead_server.monitoring.monitor import Monitor, monitoring
from flead_server.monitoring.saved import require_logged_checkpoints
from flead_server.rounds.coordinator import RoundCoordinator
from flead_server.rounds.network import NetworkTransport, ServerHooks
from flead_server.rounds.startup import algorithm_of, prepare_folder, starting_point
from flead_server.server_state import ServerState
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.folder import StudyFolder
from flead_server.transport.admission import Authenticator
from flead_server.transport.conversation import Handler, Services
from flead_server.transport.listener import listening
from flead_server.withdrawal.erasure import WithdrawalBegun, WithdrawalQueue, finish_pending
from flead_server.withdrawal.notices import receipt_path

_DISCONNECT_WITHIN = 5.0
_PAUSED = "The study is paused: no round opens or closes until 'flead resume'."


class _Interrupted(BaseException):
    """Ends the rounds on a stop or new settings. Not an `Exception`, so that no handler takes it for a failure."""


@dataclass
class ServerRun:
    """The gRPC listener and the round loop.

    A withdrawal restarts both, dropping every connection and all that is in memory, so that nothing of the annotator
    lingers. So does a change in study.yaml of `holders`, a setting of links, or `rounds`, by which a new batch of
    texts reopens a study.
    """

    folder: StudyFolder
    settings: Settings
    terms: Terms
    server_state: ServerState
    events: Events
    page: Monitor
    """Where the live page is served."""
    stay: bool
    stop: threading.Event
    _seen: tuple[int, ...] = field(default=(), init=False)
    """The file signature of study.yaml when it was last checked, used to detect edits."""
    _remind_at: float = field(default=0.0, init=False)

    def serve(self) -> None:
        """Finish pending withdrawals and run the rounds, anew after each restart, until the end or `stop`."""
        while True:
            for withdrawal in finish_pending(self.folder, self.settings):
                text = f"{withdrawal.name} is withdrawn. The receipt is {receipt_path(self.folder, withdrawal)}"
                self.events.emit(Kind.WITHDRAWN, text, annotator=withdrawal.name, withdrawal=withdrawal.number)
            with suppress(WithdrawalBegun, _Interrupted):
                return self._run()
            if self.stop.is_set():
                return None
            self.server_state.enter(State.STARTING, 0)

    def _run(self) -> None:
        folder, settings, server_state, events = self.folder, self.settings, self.server_state, self.events
        withdrawals, rollback, consent = (
            WithdrawalQueue(folder, events),
            RollbackDetector(folder),
            ConsentGate(folder, events),
        )
        hooks = ServerHooks(
            partial(self._check, withdrawals), lambda: rollback.advice or _PAUSED * folder.pause_mark.exists()
        )
        handlers: dict[str, Handler] = {FORM_CALL: lambda *_: (consent.form.present() or "").encode()}
        texts = None
        if settings.has_texts:
            from flead_server.texts.service import TextService

            texts = TextService(folder, settings, events)
            hooks = replace(hooks, has_labels=texts.has_labels, votes=texts.tallies)
            handlers |= texts.handlers
        policy = RoundPolicy(settings, Sampling() if settings.one_visit else Ledger.read(folder).sampling)
        network = NetworkTransport(folder, policy, events, hooks)
        authenticator = Authenticator(
            self.terms, Roster(folder.roster), rollback, lambda key: key in network.keys.retired, server_state, events
        )
        services = Services(network.mailbox, authenticator, consent, server_state, events, withdrawals, handlers)
        with listening(folder, settings.listen_on, services):
            if not server_state.is_listening:
                self._announce()
            coordinator = RoundCoordinator(network, server_state, events)
            with closing(algorithm_of(folder, settings, self.terms, coordinator)) as algorithm:
                while True:
                    algorithm.run(starting_point(folder, settings, self.terms, events))
                    if texts:
                        texts.finish()
                    if not algorithm.linger(
                        lambda: server_state.may_exit(self.stay, texts.unfetched() if texts else ())
                    ):
                        break
                    if texts:
                        texts.reopen()
            end = time.monotonic() + _DISCONNECT_WITHIN
            network.wait_until(lambda: not server_state.online or time.monotonic() > end)
            self._check(withdrawals)

    def _announce(self) -> None:
        bind, address = self.settings.listen_on, self.settings.address
        text = f"Listening on {bind}, under mutual TLS. Annotators dial {address}.\n{self.page.sentence}"
        self.events.emit(Kind.STARTED, text, address=str(address), bind=str(bind), monitor=self.page.url)
        self._remind()

    def _check(self, withdrawals: WithdrawalQueue) -> None:
        """Called at every poll. Raises if a withdrawal, `stop` or new settings must end this run."""
        withdrawals.check()
        if self.stop.is_set():
            raise _Interrupted
        if time.monotonic() > self._remind_at:
            self._remind()
        former, self._seen = self._seen, signature(self.folder.study_yaml)
        # A half-edited study.yaml is ignored until it parses.
        with suppress(UserError, OSError):
            if former != self._seen and (following := self.settings.following(self.folder.settings())) != self.settings:
                self.settings = following
                raise _Interrupted

    def _remind(self) -> None:
        """Warn of certificates that expire soon, and of kits whose terms are out of date."""
        self._remind_at, roster = time.monotonic() + REMIND_EVERY, Roster(self.folder.roster)
        try:
            for warning in expiry_warnings(self.folder, roster):
                self.events.warn(warning)
        except (UserError, OSError) as error:
            self.events.warn(str(error))
        kits, terms = roster.with_kits().items(), self.terms.fingerprint
        if outdated := [name for name, entry in kits if entry.terms != terms and not entry.is_link]:
            self.events.warn(
                f"The labels or the model changed after these kits were made, so they will be refused: "
                f"{some_of(outdated)}. Make new ones with 'flead invite --renew'."
            )


def _keep_audit_log(folder: StudyFolder, events: Events) -> None:
    log = AuditLog(folder.audit)

    def record(event: Event) -> None:
        try:
            # A withdrawal makes its own entry, since it may not be counted as done without one.
            if event.kind != Kind.WITHDRAWN:
                log.record(event)
        except OSError as error:
            events.warn(f"The audit log lacks this entry ({error.strerror}): {event.as_json()}")

    events.listen(record)


def serve(
    folder: StudyFolder,
    events: Events,
    *,
    stay: bool = False,
    bind: Address | None = None,
    monitor: Address | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Run a study's server until the study is finished.

    Args:
        folder: The study's folder.
        events: Where to report what happens.
        stay: Keep serving once the study is finished.
        bind: The address to listen on for annotators, in place of the one in study.yaml.
        monitor: The address of the live page and the metrics, in place of the one in study.yaml.
        stop: Set it to make the server return.
    """
    written, server_state = folder.settings(), ServerState(events)
    settings = replace(written, bind=bind or written.bind, monitor=monitor or written.monitor)
    with exclusive(folder.server_lock, f"A server is already running on {folder.path}. Use that one."):
        require_logged_checkpoints(folder)
        # Monitoring comes first, so that a liveness probe is answered while the model downloads.
        with monitoring(folder, settings, server_state, events) as page:
            terms = prepare_folder(folder, settings)
            _keep_audit_log(folder, events)
            try:
                ServerRun(folder, settings, terms, server_state, events, page, stay, stop or threading.Event()).serve()
            finally:
                if server_state.is_listening:
                    events.emit(Kind.STOPPED)
