"""A study's server, on a thread of the calling program."""

import logging
import threading
from pathlib import Path
from typing import Self

from flead.api.arguments import log
from flead_common.study.addresses import Address
from flead_server.events import Event, Events, Kind
from flead_server.storage.folder import StudyFolder


class RunningServer:
    """A server on a background thread. It listens from its creation until `stop`, or the end of its `with` block."""

    def __init__(self, path: Path, bind: Address | None, monitor: Address | None) -> None:
        self._path = path
        self._stop, self._settled = threading.Event(), threading.Event()
        self._failure: BaseException | None = None
        self._greeting = ""
        self._thread = threading.Thread(target=self._run, args=(bind, monitor), name="flead-server", daemon=True)
        self._thread.start()
        try:
            self._settled.wait()
        except BaseException:
            self._stop.set()
            raise
        self.check()

    def _run(self, bind: Address | None, monitor: Address | None) -> None:
        try:
            from flead_server.serve import serve

            serve(
                StudyFolder(self._path), Events(self._on_event), stay=True, bind=bind, monitor=monitor, stop=self._stop
            )
        except BaseException as error:
            if self._settled.is_set():
                log.error("The server has stopped: %s", error)
            self._failure = error
        finally:
            self._settled.set()

    def _on_event(self, event: Event) -> None:
        if event.text:
            log.log(logging.WARNING if event.is_problem else logging.INFO, "%s", event.text)
        if event.kind == Kind.STARTED:
            self._greeting = " ".join(event.text.splitlines())
            self._settled.set()

    def check(self) -> None:
        """Raise the exception that ended the server, if there is one."""
        if failure := self._failure:
            self._failure = None
            raise failure

    def stop(self) -> None:
        """Stop the server and wait for it. Nothing is lost: the study resumes when it is served again."""
        self._stop.set()
        self._thread.join()
        self.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<Server of {self._path}: {self._greeting if self._thread.is_alive() else 'stopped'}>"
