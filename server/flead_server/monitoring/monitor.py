"""Monitoring inside a running server: it opens the port, keeps the status fresh, and follows the events."""

import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from flead_common.errors import UserError
from flead_common.protocol.codes import State
from flead_common.study.addresses import Address
from flead_common.study.settings import Settings
from flead_common.web import listening_socket, serving
from flead_server.events import Events
from flead_server.monitoring.live import Live, published, settings_in_force
from flead_server.monitoring.metrics import Counters, Gauges
from flead_server.monitoring.recent import recent_events, warning_logger
from flead_server.monitoring.routes import application, page_data, required_token
from flead_server.monitoring.status import Status, read_status
from flead_server.server_state import ServerState
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.folder import StudyFolder

USUAL = Address("127.0.0.1", 9093)


def open_port(address: Address | None, annotators_port: int) -> socket.socket:
    """With no address it always finds a port, and never the one that the annotators' listener is about to take."""
    if address is None:
        if USUAL.port != annotators_port:
            with suppress(OSError):
                return listening_socket(USUAL.host, USUAL.port)
        while (spare := listening_socket(USUAL.host, 0)).getsockname()[1] == annotators_port:
            spare.close()
        return spare
    remedy = "Change monitor in study.yaml, or pass --monitor."
    if address.port == annotators_port:
        raise UserError(f"monitor: {address} has the port on which annotators connect. {remedy}")
    try:
        return listening_socket(address.host, address.port)
    except OSError as error:
        raise UserError(
            f"monitor: cannot listen on {address}: {str(error.strerror).partition(' (')[0]}. {remedy}"
        ) from None


def url_of(port: socket.socket) -> str:
    """As this machine reaches it."""
    address = Address(*port.getsockname()[:2])
    return f"http://{Address(USUAL.host, address.port) if address.ip and address.ip.is_unspecified else address}/"


_FRESH_FOR = 0.5
_MOST_OF_A_CORE = 0.1
"""A crowd's status takes a second to read. It is kept for longer, so that an open page does not slow the sign-ups."""
_EVENTS_SHOWN = 40
_LINGER = 3.0
"""A page asks every two seconds. If one is open, the port outlasts the study by this long, to tell it the end."""


class Monitor(NamedTuple):
    url: str
    sentence: str
    """Tells the operator where the page is."""


class _StatusCache:
    """The running server's status. However many are watching, the folder is seldom read twice in a moment."""

    def __init__(self, folder: StudyFolder, settings: Settings, server_state: ServerState, url: str) -> None:
        self._folder, self._settings, self._server_state, self._url = folder, settings, server_state, url
        self._lock = threading.Lock()
        self._cached: tuple[object, Status] | None = None
        self._page_asked_at = self._stale_at = -math.inf
        self._is_closing = False

    def _live(self) -> Live | None:
        return None if self._is_closing else Live.of(self._server_state, self._url)

    def is_ready(self) -> bool:
        return self._server_state.is_listening and self._server_state.position[0] != State.STARTING

    def status(self) -> Status:
        with self._lock:
            live = self._live()
            state, asked_at, used = live and live.state, time.monotonic(), time.thread_time()
            if self._cached is None or self._cached[0] != state or asked_at >= self._stale_at:
                # The operator may be halfway through editing the file.
                with suppress(UserError):
                    self._settings = self._folder.settings()
                self._cached = state, read_status(self._folder, self._settings, live)
                self._stale_at = asked_at + max(_FRESH_FOR, (time.thread_time() - used) / _MOST_OF_A_CORE)
            return self._cached[1]

    def page(self, find: str | None) -> dict[str, Any]:
        """What the page shows of the annotators whose names contain `find`, or for None the whole status."""
        self._page_asked_at = time.monotonic()
        status, settings = self.status(), settings_in_force(self._folder, self._settings)
        events = recent_events(self._folder, self._live(), _EVENTS_SHOWN, one_visit=settings.one_visit)
        return page_data(settings, status, events, find)

    def close(self) -> None:
        self._is_closing = True
        if time.monotonic() < self._page_asked_at + 2 * _LINGER:
            time.sleep(_LINGER)


@contextmanager
def monitoring(folder: StudyFolder, settings: Settings, server_state: ServerState, events: Events) -> Iterator[Monitor]:
    """Serves the page, the metrics and the health routes, and keeps `live.json`. The caller holds the server's lock."""
    token, registry = required_token(folder, settings.monitor), CollectorRegistry()
    # The counters go on from the audit log, so the time at which this process made them would mislead.
    disable_created_metrics()  # type: ignore[no-untyped-call]
    ProcessCollector(namespace="flead", registry=registry)
    counters = Counters(registry)
    counters.catch_up(AuditLog(folder.audit).entries())
    events.listen(counters.count)
    events.listen(warning_logger(folder.audit, server_state.keep_warning))
    with open_port(settings.monitor, settings.listen_on.port) as port:
        url, needs = url_of(port), f" and need the token in {token.source}" if token else ""
        statuses = _StatusCache(folder, settings, server_state, url)
        registry.register(Gauges(folder, statuses.status))
        app = application(registry, statuses.page, statuses.is_ready, token)
        with serving(port, app), published(folder, server_state, url), closing(statuses):
            yield Monitor(url, f"The live page and /metrics are at {url}{needs}")
