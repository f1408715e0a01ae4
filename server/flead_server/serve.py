"""The server process: it puts the parts together, runs the rounds, and takes them apart again."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count

from flead_common.addresses import Address
from flead_common.certificates import REMIND_EVERY
from flead_common.errors import UserError
from flead_common.kit import Terms
from flead_common.locks import exclusive
from flead_common.protocol import State
from flead_common.seeds import digest
from flead_common.settings import Settings
from flead_server.admission import Gate
from flead_server.audit import AuditLog
from flead_server.checkpoints import Checkpoints
from flead_server.collection import Collector, some_of
from flead_server.conversation import Study
from flead_server.events import Event, Events, Kind
from flead_server.folder import StudyFolder
from flead_server.listener import listening
from flead_server.live import Witness, publishing
from flead_server.mail import MailGrid
from flead_server.monitoring.monitor import monitoring
from flead_server.roster import Roster
from flead_server.rounds import Rounds
from flead_server.server_certificate import expiry_warnings
from flead_server.spool import Spool
from flead_server.stage import Stage
from flead_server.startup import prepare_folder, starting_point
from flead_server.withdrawal.desk import Desk, WithdrawalBegun
from flead_server.withdrawal.erasure import finish_pending
from flead_server.withdrawal.ledger import Ledger
from flead_server.withdrawal.receipt import receipt_path

_GOODBYE_WITHIN = 5.0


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


@contextmanager
def _reminders(folder: StudyFolder, roster: Roster, terms: Terms, events: Events) -> Iterator[None]:
    stop = threading.Event()

    def remind() -> None:
        try:
            for warning in expiry_warnings(folder, roster):
                events.warn(warning)
        except (UserError, OSError) as error:
            events.warn(str(error))
        if outdated := [name for name, entry in roster.invited().items() if entry.terms != terms.fingerprint]:
            events.warn(
                f"The labels or the model changed after these kits were made, so they will be refused: "
                f"{some_of(outdated)}. Make new ones with 'flead invite --renew'."
            )

    def repeat() -> None:
        while not stop.wait(REMIND_EVERY):
            remind()

    remind()
    threading.Thread(target=repeat, name="reminders", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


@dataclass(frozen=True)
class _Server:
    folder: StudyFolder
    settings: Settings
    terms: Terms
    roster: Roster
    stage: Stage
    events: Events

    def run(self, greet: Callable[[], None], stay: bool) -> None:
        """A withdrawal ends every connection and all that is in memory, so that nothing of the annotator lingers."""
        for sitting in count():
            for withdrawal in finish_pending(self.folder, self.settings):
                text = f"{withdrawal.name} is withdrawn. The receipt is {receipt_path(self.folder, withdrawal)}"
                self.events.emit(Kind.WITHDRAWN, text, annotator=withdrawal.name, withdrawal=withdrawal.number)
            with suppress(WithdrawalBegun), self._listening() as grid:
                if not sitting:
                    greet()
                return self._run_rounds(grid, stay)
            self.stage.enter(State.STARTING, 0)
        return None

    @contextmanager
    def _listening(self) -> Iterator[MailGrid]:
        settings, roster, desk = self.settings, self.roster, Desk(self.folder, self.events)
        grid = MailGrid(Spool(self.folder.spool), lambda: [annotator.node for annotator in roster.invited().values()])
        grid.interrupt = desk.check
        gate, recipe = Gate(self.terms, roster, self.stage, self.events), digest(settings.resolved())[:16]
        study = Study(grid, gate, self.stage, self.events, settings.rounds, recipe, desk)
        with listening(self.folder, settings.listen_on, study):
            yield grid

    def _run_rounds(self, grid: MailGrid, stay: bool) -> None:
        folder, settings, stage, events = self.folder, self.settings, self.stage, self.events
        turnout = Ledger.read(folder).turnout
        parts = (settings, grid, self.roster, stage, events, folder.pause_mark.exists, turnout)
        if settings.privacy == "secure":
            from flead_server.secure.collection import SecureCollector

            collector: Collector = SecureCollector(*parts, sum_log=folder.sum_log)
        else:
            collector = Collector(*parts)
        rounds = Rounds(settings, self.terms.fingerprint, Checkpoints(folder.checkpoints), collector, events)
        rounds.run(starting_point(folder, settings, self.terms, events))

        end = time.monotonic() + _GOODBYE_WITHIN
        while stay or (stage.online and time.monotonic() < end):
            grid.wait(0.1)
        grid.interrupt()


def serve(
    folder: StudyFolder,
    events: Events,
    *,
    stay: bool = False,
    bind: Address | None = None,
    monitor: Address | None = None,
) -> None:
    """Returns once the study is finished, or never if it is to `stay`. The addresses override the settings."""
    written, stage = folder.settings(), Stage(events)
    settings = replace(written, bind=bind or written.bind, monitor=monitor or written.monitor)
    witness = Witness(stage, events)
    with ExitStack() as parts:
        parts.enter_context(
            exclusive(folder.server_lock, f"A server is already running on {folder.path}. Use that one.")
        )
        # Monitoring comes first, so that a liveness probe is answered while the model downloads.
        where_to_watch = parts.enter_context(monitoring(folder, settings, witness, events))
        terms, roster = prepare_folder(folder, settings), Roster(folder.roster)
        parts.enter_context(publishing(folder, witness.live))
        _keep_audit_log(folder, events)
        farewell = parts.enter_context(ExitStack())

        def greet() -> None:
            text = f"Listening on {settings.listen_on}, under mutual TLS. Annotators dial {settings.address}."
            places = {"address": str(settings.address), "bind": str(settings.listen_on), "monitor": witness.monitor}
            events.emit(Kind.STARTED, f"{text}\n{where_to_watch}", **places)
            farewell.callback(events.emit, Kind.STOPPED)
            farewell.enter_context(_reminders(folder, roster, terms, events))

        _Server(folder, settings, terms, roster, stage, events).run(greet, stay)
