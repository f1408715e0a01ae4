"""The server process: it puts the parts together, runs the rounds, and takes them apart again."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

from flead_common.errors import UserError
from flead_common.locks import exclusive
from flead_common.study.addresses import Address
from flead_common.study.certificates import REMIND_EVERY
from flead_common.study.kit import Terms
from flead_common.tables.phrases import some_of
from flead_server.events import Event, Events, Kind
from flead_server.membership.authority import expiry_warnings
from flead_server.membership.roster import Roster
from flead_server.monitoring.monitor import monitoring
from flead_server.monitoring.saved import require_logged_checkpoints
from flead_server.rounds.startup import prepare_folder
from flead_server.server_run import ServerRun
from flead_server.server_state import ServerState
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.folder import StudyFolder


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
        if outdated := [name for name, entry in roster.with_kits().items() if entry.terms != terms.fingerprint]:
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


def serve(
    folder: StudyFolder,
    events: Events,
    *,
    stay: bool = False,
    bind: Address | None = None,
    monitor: Address | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Returns once `stop` is set or, unless it is to `stay`, the study is finished. Addresses override the settings."""
    written, server_state = folder.settings(), ServerState(events)
    settings = replace(written, bind=bind or written.bind, monitor=monitor or written.monitor)
    with ExitStack() as parts:
        parts.enter_context(
            exclusive(folder.server_lock, f"A server is already running on {folder.path}. Use that one.")
        )
        require_logged_checkpoints(folder)
        # Monitoring comes first, so that a liveness probe is answered while the model downloads.
        watched = parts.enter_context(monitoring(folder, settings, server_state, events))
        terms, roster = prepare_folder(folder, settings), Roster(folder.roster)
        _keep_audit_log(folder, events)
        farewell = parts.enter_context(ExitStack())

        @cache
        def greet() -> None:
            text = f"Listening on {settings.listen_on}, under mutual TLS. Annotators dial {settings.address}."
            places = {"address": str(settings.address), "bind": str(settings.listen_on), "monitor": watched.url}
            events.emit(Kind.STARTED, f"{text}\n{watched.sentence}", **places)
            farewell.callback(events.emit, Kind.STOPPED)
            farewell.enter_context(_reminders(folder, roster, terms, events))

        server_run: ServerRun | None = ServerRun(
            folder, settings, terms, roster, server_state, events, stop or threading.Event()
        )
        while server_run:
            server_run = server_run.hold(greet, stay)
