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
from multiprocessing.connection import Connection
from pathlib import Path

from flead_client.consent import Consent, asks_for_consent
from flead_client.context import Options
from flead_client.events import Connected, Listener, Offline, Problem, Said
from flead_client.page.final_model import FinalModel
from flead_client.page.journal import Journal
from flead_client.page.values import Values
from flead_client.participation import take_part
from flead_client.state import StateFolder
from flead_client.texts.assignment import SYNC_EVERY, AssignmentClient
from flead_client.transport.link import ShutOut, Unanswered
from flead_client.transport.retry import RetryLoop
from flead_common.errors import FleadError
from flead_common.study.kit import Kit
from flead_common.texts.assignment import Votes

_LOOK, _BUILD = b"look", b"build"
_LAST_REPORT_WITHIN = 3.0
_MODEL_PACKED_WITHIN = 2.0
"""Seconds to wait for the final model, which the server offers a moment after it says that the study is over."""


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
        answers: The journal in which the page keeps their answers.
        options: The client's flags.
        listen: Hears the process's events, on a thread of its own.
    """

    def __init__(self, kit: Kit, answers: Path, options: Options, listen: Listener) -> None:
        # A fork would copy the web server's threads and socket.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_run, args=(kit, answers, options, theirs), daemon=True)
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

    def nudge(self) -> None:
        """Have the background process reread the labels now."""
        with suppress(OSError):
            self._pipe.send_bytes(_LOOK)

    def build_model(self) -> None:
        with suppress(OSError):
            self._pipe.send_bytes(_BUILD)

    def stop(self, *, at_once: bool = False) -> None:
        """End the background process. Unless `at_once`, it first gets a moment to report the count of labels.

        Its writes are atomic, so it can be killed at any moment.
        """
        self._is_wanted = False
        with suppress(OSError):
            self._pipe.send_bytes(b"")
        self._process.join(0 if at_once else _LAST_REPORT_WITHIN)
        self._process.kill()
        self._process.join()
        self._relay.join()


def _run(kit: Kit, answers: Path, options: Options, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _Participant(kit, answers, options, pipe).run()


class _Participant:
    """The background process: it syncs the assignment, takes part, and prepares the final model."""

    def __init__(self, kit: Kit, answers: Path, options: Options, pipe: Connection) -> None:
        self._kit, self._options, self._pipe = kit, options, pipe
        self._journal = Journal(answers, Values(kit.terms).is_known, one_visit=kit.terms.one_visit)
        self._state = state = StateFolder(kit, options.state_dir)
        self._assignment = AssignmentClient(kit, state, self._votes, options.address)
        self._model = FinalModel(state, self._assignment.downloads)
        self._reading, self._telling, self._building = threading.Lock(), threading.Lock(), threading.Lock()
        self._has_model, self._loop = threading.Event(), RetryLoop()
        self._may_have_more = threading.Event()
        """Set when there may be unsent answers. A one-visit study takes them even after it has a model."""

    def run(self) -> None:
        threading.Thread(target=self._obey, name="page", daemon=True).start()
        self._note_finishing()
        self._note_model()
        self._may_have_more.set()
        with self._assignment.in_touch(self._on_sync):
            self._loop.run(self._attempt)

    def _attempt(self) -> float:
        try:
            self._do_what_is_due()
        except ShutOut as error:
            if asks_for_consent(error):
                self._assignment.nudge()
                return SYNC_EVERY
            self._tell(Stopped(str(error)))
            # Trying again would take the kit from the computer that has it.
            threading.Event().wait()
        except FleadError as error:
            self._tell(Failed(str(error)))
        except OSError as error:
            self._tell(Failed(f"{error.filename or 'A file'} cannot be used: {error.strerror or error}."))
        return SYNC_EVERY

    def _do_what_is_due(self) -> None:
        one_visit = self._kit.terms.one_visit
        if not self._has_model.is_set() or (one_visit and self._may_have_more.is_set()):
            self._may_have_more.clear()
            try:
                take_part(
                    self._kit, self._assignment, self._options, self._tell, None if one_visit else self._has_model
                )
            except FleadError:
                self._may_have_more.set()
                raise
            self._options = replace(self._options, take_over=False)
            self._has_model.wait(_MODEL_PACKED_WITHIN)
            self._assignment.nudge()
        elif not one_visit and self._assignment.current:
            self._state.clear_work()
            votes = self._votes()
            labelled = [item for item in self._assignment.items if votes.get(item.key)]
            self._model.prepare(labelled, self._options, self._tell)

    def _build_model(self) -> None:
        try:
            with self._building:
                self._model.build(self._options)
        except (FleadError, OSError) as error:
            self._tell(NotBuilt(str(error)))

    def _obey(self) -> None:
        """Carry out the page's commands, and exit this process when the page asks for that or is gone."""
        try:
            while order := self._pipe.recv_bytes():
                if order == _BUILD:
                    threading.Thread(target=self._build_model, name="model", daemon=True).start()
                    continue
                self._note_finishing()
                self._assignment.finishings += 1
                self._may_have_more.set()
                self._loop.wake()
            self._note_finishing()
            self._assignment.sync()
        finally:
            os._exit(0)

    def _votes(self) -> Votes:
        with self._reading:
            self._journal.catch_up()
            return self._journal.votes()

    def _note_finishing(self) -> None:
        with self._reading, suppress(OSError):
            self._journal.catch_up()
            assignment, answers = self._assignment.current, self._journal.answers
            is_whole = assignment is not None and all(item.key in answers for item in assignment.items)
            self._assignment.say_done(is_whole and self._journal.has_said_finished)

    def _on_sync(self, error: FleadError | None) -> None:
        if error and asks_for_consent(error):
            # The page sees the new form on disk, and asks. It replaces this process once the annotator agrees.
            with suppress(FleadError, OSError):
                Consent(self._kit, self._state).fetch(self._options.address)
            return
        if error:
            kind = Stopped if isinstance(error, ShutOut) else Offline if isinstance(error, Unanswered) else Problem
            self._tell(kind(str(error)))
            return
        self._tell(Connected(""))
        self._note_finishing()
        self._note_model()

    def _note_model(self) -> None:
        if (has_model := self._assignment.downloads.has_model) != self._has_model.is_set():
            (self._has_model.set if has_model else self._has_model.clear)()
            self._loop.wake()

    def _tell(self, event: Said) -> None:
        with self._telling, suppress(OSError):
            self._pipe.send(event)
