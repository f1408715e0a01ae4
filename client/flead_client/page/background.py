"""All that talks to the server or runs the model, in a process of its own.

So training never slows the page, a model that runs out of memory does not take the page along, and leaving stops it at
once. It follows the labels on disk, and tells the page what happens through a pipe.
"""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from multiprocessing.connection import Connection

from flead_client.consent import Consent, asks_for_consent
from flead_client.context import Options
from flead_client.events import Connected, Listener, Offline, Problem, Said
from flead_client.page.final_model import FinalModel
from flead_client.page.journal import JournalClient
from flead_client.participation import take_part
from flead_client.state import StateFolder
from flead_client.transport.link import ShutOut, Unanswered
from flead_client.transport.retry import RetryLoop
from flead_common.errors import FleadError
from flead_common.study.kit import Kit

_LAST_REPORT_WITHIN = 3.0
_MODEL_PACKED_WITHIN = 2.0
"""Seconds to wait for the final model, which the server offers a moment after it says that the study is over."""


class Command(Enum):
    """What the page asks of the background process."""

    FINISH = auto()
    """The annotator has pressed "finished"."""
    BUILD_MODEL = auto()
    STOP = auto()


class Failed(Problem):
    """Participation has failed, and will be retried."""


class Stopped(Problem):
    """Participation has stopped, and is not retried until FLEAD is started again."""


class NotBuilt(Said):
    """The model that was asked for could not be put together."""


class Background:
    """The page's handle on the background process, which it starts.

    Args:
        kit: The annotator's kit.
        options: The client's flags.
        listen: Hears the process's events, on a thread of its own.
    """

    def __init__(self, kit: Kit, options: Options, listen: Listener) -> None:
        # A fork would copy the web server's threads and socket.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_run, args=(kit, options, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self._is_wanted = True
        self._relay = threading.Thread(target=self._pass_on, args=(listen,), name="events", daemon=True)
        self._relay.start()

    def _pass_on(self, listen: Listener) -> None:
        with suppress(EOFError, OSError):
            while True:
                listen(self._pipe.recv())
        if self._is_wanted:
            listen(
                Stopped(
                    "The part of FLEAD that talks to the study has stopped, perhaps for lack of memory. You can go on "
                    "labelling. To send your work, close other programs and start FLEAD again."
                )
            )

    def send(self, command: Command) -> None:
        """Pass `command` to the background process, if it still runs."""
        with suppress(OSError):
            self._pipe.send(command)

    def stop(self, *, at_once: bool = False) -> None:
        """End the background process. Unless `at_once`, it first gets a moment to report the count of labels.

        Its writes are atomic, so it can be killed at any moment.
        """
        self._is_wanted = False
        self.send(Command.STOP)
        self._process.join(0 if at_once else _LAST_REPORT_WITHIN)
        self._process.kill()
        self._process.join()
        self._relay.join()


def _run(kit: Kit, options: Options, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _Participant(kit, options, pipe).run()


class _Participant:
    """The background process. It keeps syncing the assignment, and after each sync it does whatever is due."""

    def __init__(self, kit: Kit, options: Options, pipe: Connection) -> None:
        self._kit, self._options, self._pipe = kit, options, pipe
        self._state = StateFolder(kit, options.state_dir)
        self._labels = JournalClient(kit, self._state, options.address)
        self._model = FinalModel(self._state, self._labels.downloads)
        self._telling, self._building, self._synced = threading.Lock(), threading.Lock(), threading.Event()
        self._finishings_sent: int | None = None
        """The value of `Labels.finishings` at the start of the last session that ended well."""

    def run(self) -> None:
        with self._labels.in_touch(self._on_sync) as syncing:
            threading.Thread(target=self._obey, args=(syncing,), name="page", daemon=True).start()
            while True:
                self._synced.clear()
                try:
                    self._do_what_is_due()
                except FleadError as error:
                    self._report(error, Failed)
                    if isinstance(error, ShutOut) and not asks_for_consent(error):
                        # Trying again would take the kit from the computer that has it.
                        threading.Event().wait()
                except OSError as error:
                    self._tell(Failed(f"{error.filename or 'A file'} cannot be used: {error.strerror or error}."))
                self._synced.wait()

    def _do_what_is_due(self) -> None:
        labels, finishings = self._labels, self._labels.finishings
        # A one-visit study takes answers even after it has a model.
        if not labels.downloads.has_model or (self._kit.terms.one_visit and finishings != self._finishings_sent):
            take_part(self._kit, labels, self._options, self._tell, lambda: labels.are_rounds_over)
            self._finishings_sent = finishings
            # The next regular sync reports any error.
            with suppress(FleadError):
                labels.wait_for_model(_MODEL_PACKED_WITHIN)
        if labels.are_rounds_over and labels.current:
            self._state.clear_work()
            votes = labels.journal.votes()
            self._model.prepare([item for item in labels.items if votes.get(item.key)], self._options, self._tell)

    def _build_model(self) -> None:
        try:
            with self._building:
                self._model.build(self._options)
        except (FleadError, OSError) as error:
            self._tell(NotBuilt(str(error)))

    def _obey(self, syncing: RetryLoop) -> None:
        """Carry out the page's commands, and exit this process when the page asks for that or is gone."""
        try:
            for command in iter(self._pipe.recv, Command.STOP):
                if command == Command.BUILD_MODEL:
                    threading.Thread(target=self._build_model, name="model", daemon=True).start()
                else:
                    self._labels.finishings += 1
                    syncing.wake()
            self._labels.sync()
        finally:
            os._exit(0)

    def _on_sync(self, error: FleadError | None) -> None:
        if error:
            self._report(error, Offline if isinstance(error, Unanswered) else Problem)
        else:
            self._tell(Connected(""))
        self._synced.set()

    def _report(self, error: FleadError, kind: type[Problem]) -> None:
        if asks_for_consent(error):
            # The page sees the new form on disk, and asks. It replaces this process once the annotator agrees.
            with suppress(FleadError, OSError):
                Consent(self._kit, self._state).fetch(self._options.address)
        else:
            self._tell((Stopped if isinstance(error, ShutOut) else kind)(str(error)))

    def _tell(self, event: Said) -> None:
        if isinstance(event, Connected) and event.text:
            # The kit has moved here, so a later session must keep its key.
            self._options = replace(self._options, take_over=False)
        with self._telling, suppress(OSError):
            self._pipe.send(event)
