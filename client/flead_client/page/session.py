"""One run of `flead join`: consent, then labelling while the client takes part, and perhaps leaving."""

import re
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, replace

from flead_client.consent import Consent
from flead_client.context import Options
from flead_client.events import Connected, Delivered, Listener, Need, NextStep, Said
from flead_client.leaving import clear_state, holders_warning
from flead_client.page.background import Background, Command, NotBuilt
from flead_client.page.final_model import FinalModel
from flead_client.page.folder import LabelFolder
from flead_client.page.journal import JournalClient
from flead_client.page.journal_store import JournalStore, Reply
from flead_client.page.shortcut import make_shortcut, shortcut_paths
from flead_client.page.status import ClientStatus, Departure
from flead_client.state import StateFolder
from flead_common.errors import UserError
from flead_common.install import is_full, require_full, upgrade_line
from flead_common.page.consent import ASKED_AGAIN
from flead_common.study.kit import Kit, version_of

_ENTRY = re.compile(r"^(\S+ \d\d:\d\d)\S* \S+  (.*)", re.MULTILINE)
_REJOINING = (
    "You have asked to leave this study. Joining again does not take that back: when the operator withdraws you, what "
    "you send from now on is deleted too. Talk to them first, unless they have since invited you anew."
)


class PageSession:
    """The state behind the labelling page. The caller of any method must hold `lock`.

    Args:
        kit: The annotator's kit.
        options: The flags for the client, which runs in a background process once they have agreed.
        listen: Hears that client's events.
    """

    def __init__(self, kit: Kit, options: Options, listen: Listener) -> None:
        self.kit, self._options, self._listen = kit, options, listen
        self._state = StateFolder(kit, options.state_dir)
        self.folder, self.consent = LabelFolder.beside(self._state.path), Consent(kit, self._state)
        # Only the background process talks to the server. This process reads what that one has fetched.
        self._labels = JournalClient(kit, self._state)
        self._store = JournalStore(kit.terms, self.folder, self._labels)
        self.model = FinalModel(self._state, self._labels.downloads)
        self._status = ClientStatus(kit, self._labels, self.model, self._state.known_holders(kit))
        self._background: Background | None = None
        self.departure: Departure | None = None
        self._building: str | None = None
        """The id of the final model that the annotator has asked to have built."""
        self._not_built, self._upgrade = "", "" if is_full() else upgrade_line()
        self._title = f"FLEAD {self._state.path.name[:-8]}"
        self.lock, self.is_closing = threading.Lock(), threading.Event()

    def begin(self) -> None:
        """Go on from where the last run ended."""
        if self.phase == "left":
            self.leave()
        elif self.phase == "joined":
            self.agree(version_of(self.consent.form))

    def end(self) -> None:
        """Stop talking to the server."""
        if self._background:
            self._background.stop()
        if self.departure:
            self.departure.stop()

    @property
    def phase(self) -> str:
        """One of "consent", "joined" and "left". A new form from the server leads back to the first."""
        if (enrolment := self.folder.enrolment()).has_left:
            return "left"
        has_agreed = enrolment.has_agreed_to(self.kit.terms) and enrolment.agreed_form == version_of(self.consent.form)
        return "joined" if has_agreed else "consent"

    @property
    def store(self) -> JournalStore:
        """The items and answers. Raises UserError unless the annotator is taking part."""
        # A label that is on its way when a new form arrives is still saved.
        if self.phase != "joined" and not self._background:
            raise UserError("You are not taking part in this study. Reload the page.")
        self._store.catch_up()
        return self._store

    def agree(self, version: str) -> None:
        """Agree to the terms and to this `version` of the study's own form, and take part."""
        if self.phase == "left" or (self._background and self.phase == "joined"):
            return
        if version != version_of(self.consent.form):
            raise UserError("The study's consent form has just changed. Reload the page, and read it again.")
        if self._background:
            self._background.stop(at_once=True)
        self.folder.update(agreed_to=self.kit.terms.fingerprint, agreed_form=version)
        self._background = Background(replace(self.kit, agreed_to=version), self._options, self._hear)

    def _hear(self, event: Said) -> None:
        if isinstance(event, Connected) and event.text:
            # The kit has moved here, so a process that starts after a new consent must keep its key.
            self._options = replace(self._options, take_over=False)
        if isinstance(event, NotBuilt):
            self._building, self._not_built = None, event.text
        is_news = isinstance(event, Delivered) or (isinstance(event, NextStep) and event.need != Need.LABELS)
        if is_news and self._labels.journal.has_said_finished:
            # Stored at once, since a terminal that is closed leaves no time to store it.
            with suppress(OSError):
                self.folder.update(last_step=event.text)
        self._status.hear(event)
        self._listen(event)

    def finish(self) -> None:
        """Record that the annotator has finished labelling, so that their work is sent."""
        self.folder.update(last_step="")
        self.store.finish()
        self._status.note_finishing()
        if self._background:
            self._background.send(Command.FINISH)

    def build_model(self) -> None:
        """Have a one-visit model unpacked. That is done only on request, since it needs a download."""
        require_full("Saving the model")
        if self._background:
            self._building, self._not_built = self._labels.downloads.held.model, ""
            self._background.send(Command.BUILD_MODEL)

    def leave(self) -> None:
        """Erase the labels and the state folder at once, and keep asking the server for a withdrawal."""
        self.folder.update(has_left=True)
        if self._background:
            self._background.stop(at_once=True)
            self._background = None
        self.departure = self.departure or Departure(self.kit, self._options.address or self.kit.address)
        for path in (self.folder.answers, self.folder.sheets, *shortcut_paths(self._title)):
            path.unlink(missing_ok=True)
        clear_state(self._state)

    def make_shortcut(self) -> Reply:
        """Put a shortcut to this page on the desktop."""
        root = str(self.folder.path.parent)
        command = [sys.executable, "-m", "flead", "join", str(self.folder.kit), "--state-dir", root]
        return {"path": str(make_shortcut(self._title, command))}

    def sent(self) -> Reply:
        """The log's lines, newest first."""
        log = self._state.log.read_text(encoding="utf-8", errors="replace") if self._state.log.exists() else ""
        return {"entries": [{"time": time, "text": text} for time, text in _ENTRY.findall(log)[::-1]]}

    @property
    def _model_file(self) -> str:
        if self.model.is_ready:
            return "ready"
        if self._upgrade:
            return "needs_upgrade"
        return "building" if self._building and self._building == self._labels.downloads.held.model else "on_request"

    def state(self) -> Reply:
        """All that the page shows, apart from the items and answers. It asks for this every second."""
        self._store.catch_up()
        status, enrolment, progress = self._status, self.folder.enrolment(), self._status.progress
        banner = self.departure.banner if self.departure else status.banner(enrolment.last_step)
        failure = [status.failure.text] if status.failure and status.failure.text != banner.detail else []
        is_asked_again = self.phase == "consent" and bool(enrolment.agreed_to)
        return {
            "phase": self.phase,
            "name": self.kit.name,
            "labels": self.kit.terms.labels,
            "takes_several": self.kit.terms.label_type.takes_several,
            "folder": str(self.folder.path),
            "preferences": asdict(enrolment.preferences),
            "share": self._store.changes,
            "revision": self._labels.journal.revision,
            "is_finished": self._labels.is_done,
            "closed": status.closed,
            "notice": ASKED_AGAIN if is_asked_again else _REJOINING * enrolment.awaits_withdrawal,
            "can_leave": is_asked_again,
            "one_visit": self.kit.terms.one_visit,
            "has_model": status.has_model,
            "model_file": self._model_file,
            "not_built": self._not_built,
            "upgrade": self._upgrade,
            "pretrained": self.kit.terms.model.title,
            "in_model": status.in_model,
            "holders": status.about_holders,
            "leave_warning": holders_warning(self.kit, self._state),
            **banner._asdict(),
            "activity": status.activity,
            "progress": progress and progress.done / progress.total,
            "warnings": failure + status.warnings,
        }
