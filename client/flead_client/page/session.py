"""One run of `flead join`: consent, then labelling while the client takes part, and perhaps leaving."""

import re
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from flead_client import wording
from flead_client.consent import Consent
from flead_client.context import Options
from flead_client.events import Connected, Delivered, Listener, Need, NextStep, Said
from flead_client.leaving import clear_state, holders_warning
from flead_client.page.background import Background, Command, NotBuilt, Stopped
from flead_client.page.final_model import FinalModel
from flead_client.page.folder import LabelFolder
from flead_client.page.journal import JournalClient
from flead_client.page.journal_store import JournalStore, Reply
from flead_client.page.shortcut import make_shortcut, shortcut_paths
from flead_client.page.status import Banner, Departure, Situation
from flead_client.state import StateFolder
from flead_common.errors import UserError
from flead_common.install import is_full, require_full, upgrade_line
from flead_common.page.consent import ASKED_AGAIN, LATE
from flead_common.protocol.frames import Farewell
from flead_common.study.consent_form import version_of
from flead_common.study.kit import Kit

_ENTRY = re.compile(r"^(\S+ \d\d:\d\d)\S* \S+  (.*)", re.MULTILINE)
_REJOINING = (
    "You have asked to leave this study. Joining again does not take that back: when the operator withdraws you, what "
    "you send from now on is deleted too. Talk to them first, unless they have since invited you anew."
)


class PageSession:
    """The state behind the labelling page. The caller of any method must hold `lock`."""

    def __init__(self, kit: Kit, options: Options, listen: Listener) -> None:
        self.kit, self._options, self._listen = kit, options, listen
        self._state = StateFolder(kit, options.state_dir)
        self._folder = LabelFolder.beside(self._state.path)
        self._enrolment, self._consent = self._folder.enrolment(), Consent(kit, self._state)
        # Only the background process talks to the server. This process reads what that one has fetched.
        self._fetched = JournalClient(kit, self._state)
        self._store = JournalStore(kit.terms, self._folder, self._fetched)
        self.model = FinalModel(self._state, self._fetched.downloads)
        self._situation = Situation(kit.name, self._state.known_holders(kit), kit.terms.one_visit)
        self._background: Background | None = None
        self._departure: Departure | None = None
        self._building: str | None = None
        """The id of the final model that the annotator has asked to have built."""
        self._not_built, self._upgrade = "", "" if is_full() else upgrade_line()
        self.lock, self.is_closing = threading.Lock(), threading.Event()
        self._remembering = threading.Lock()
        """Guards the enrolment, which the thread that hears events writes too."""

    def begin(self) -> None:
        if self.phase == "left":
            self.leave()
        elif self.phase == "joined":
            self.consent(self._enrolment.agreed_form)

    def end(self) -> None:
        if self._background:
            self._background.stop()
        if self._departure:
            self._departure.stop()

    @property
    def own_form(self) -> str | None:
        """The study's own consent form. The background process fetches a new one when the server has it."""
        return self._consent.form

    @property
    def _has_new_form(self) -> bool:
        return self._enrolment.agreed_form != version_of(self.own_form)

    @property
    def phase(self) -> str:
        if self._enrolment.has_left:
            return "left"
        return "joined" if self._enrolment.has_agreed_to(self.kit.terms) and not self._has_new_form else "consent"

    @property
    def farewell(self) -> Farewell | None:
        """The server's reply, if the annotator has left and it has their request."""
        return self._departure.farewell if self._departure else None

    @property
    def store(self) -> JournalStore:
        # A label that is on its way when a new form arrives is still saved.
        if self.phase != "joined" and not self._background:
            raise UserError("You are not taking part in this study. Reload the page.")
        self._store.catch_up()
        return self._store

    def remember(self, **changes: Any) -> None:
        with self._remembering:
            if (changed := replace(self._enrolment, **changes)) != self._enrolment:
                self._folder.keep(changed)
                self._enrolment = changed

    def consent(self, version: str) -> None:
        """Agree to the terms and to this `version` of the study's own form, and take part."""
        if self.phase == "left" or (self._background and not self._has_new_form):
            return
        if version != version_of(self.own_form):
            raise UserError("The study's consent form has just changed. Reload the page, and read it again.")
        if self._background:
            self._background.stop(at_once=True)
        self.remember(agreed_to=self.kit.terms.fingerprint, agreed_form=version)
        kit = replace(self.kit, agreed_to=version)
        self._background = Background(kit, self._options, self._hear)

    def _hear(self, event: Said) -> None:
        if isinstance(event, Connected) and event.text:
            # The kit has moved here, so a process that starts after a new consent must keep its key.
            self._options = replace(self._options, take_over=False)
        if isinstance(event, NotBuilt):
            self._building, self._not_built = None, event.text
        is_news = isinstance(event, Delivered) or (isinstance(event, NextStep) and event.need != Need.LABELS)
        if is_news and self._store.journal.has_said_finished:
            # Stored at once, since a terminal that is closed leaves no time to store it.
            with suppress(OSError):
                self.remember(last_step=event.text)
        self._situation.hear(event)
        self._listen(event)

    def finish(self) -> None:
        self.remember(last_step="")
        self.store.finish()
        self._situation.note_finishing()
        if self._background:
            self._background.send(Command.FINISH)

    def build_model(self) -> None:
        require_full("Saving the model")
        if self._background:
            self._building, self._not_built = self._fetched.downloads.held.model, ""
            self._background.send(Command.BUILD_MODEL)

    def leave(self) -> None:
        self.remember(has_left=True)
        if self._background:
            self._background.stop(at_once=True)
            self._background = None
        self._departure = self._departure or Departure(self.kit, self._options.address or self.kit.address)
        for path in (self._folder.answers, self._folder.sheets, *shortcut_paths(self._title)):
            path.unlink(missing_ok=True)
        clear_state(self._state)

    @property
    def _title(self) -> str:
        return f"FLEAD {self._state.path.name[:-8]}"

    def make_shortcut(self) -> Reply:
        root = str(self._folder.path.parent)
        command = [sys.executable, "-m", "flead", "join", str(self._folder.kit), "--state-dir", root]
        return {"path": str(make_shortcut(self._title, command))}

    def sent(self) -> Reply:
        """The log's lines, newest first."""
        log = self._state.log.read_text(encoding="utf-8", errors="replace") if self._state.log.exists() else ""
        return {"entries": [{"time": time, "text": text} for time, text in _ENTRY.findall(log)[::-1]]}

    @property
    def _holders(self) -> str:
        if self.kit.terms.privacy != "secure":
            return ""
        if not (names := self._situation.holders):
            return wording.expected_holders(self.kit)
        if self._situation.holds_key and self._fetched.downloads.has_model and not self.kit.terms.one_visit:
            return f"The keys were held by {' and '.join(names)}. The study is finished, and yours is not needed now."
        return wording.key_holders(self.kit.name, names)

    @property
    def _in_model(self) -> str:
        offer = self._fetched.downloads.model_offer
        return wording.in_the_model(offer).strip() if offer else ""

    @property
    def _has_model(self) -> bool:
        return self._fetched.downloads.has_model if self.kit.terms.one_visit else self.model.is_ready

    @property
    def _is_over(self) -> bool:
        """Whether the study is over for this annotator.

        A one-visit study takes late answers when it has a model, so it is over only for someone who has none to send.
        """
        if not self.kit.terms.one_visit:
            return self._has_model
        step, endings = self._situation.step, (wording.OVER, wording.WAS_COMPLETE.text)
        has_ended = step.need == Need.ENDED if step else self._enrolment.last_step.startswith(endings)
        return self._has_model and has_ended and self._fetched.is_done

    @property
    def _closed(self) -> str:
        """Why the annotator is not asked to label, or "". One visit says so only to someone who has not begun."""
        # The offer of a model is noted before the items arrive, and the model itself only after them.
        if not ((offer := self._fetched.downloads.held.offer) and offer.model):
            return ""
        if not self.kit.terms.one_visit:
            return "Its last round has closed, so labels that you give now would not be used."
        if self._store.journal.answers:
            return ""
        late = f" {LATE}" * (self.kit.terms.privacy == "secure")
        return f"It has made its model, so ask the operator whether your labels are still wanted.{late}"

    @property
    def _model_file(self) -> str:
        """The state of the model's download.

        A one-visit model is built only on request, since that needs a download.
        """
        if self.model.is_ready:
            return "ready"
        if self._upgrade:
            return "needs_upgrade"
        return "building" if self._building and self._building == self._fetched.downloads.held.model else "on_request"

    def _banner(self) -> Banner:
        situation, store = self._situation, self._store
        if self._departure:
            return self._departure.banner
        if self._is_over:
            here = "The model is here. " * self.model.is_ready
            return Banner("The study is finished", f"{here}{self._in_model} Thank you.", "done")
        if isinstance(situation.failure, Stopped):
            return Banner("FLEAD is cut off from the study", situation.failure.text, "attention")
        if not store.assignment.items:
            return situation.before_items
        if self._fetched.downloads.has_model and not (situation.failure or self.kit.terms.one_visit):
            return Banner("The study is finished", "Your computer is unpacking the model.", "busy")
        if self._fetched.is_done:
            return situation.after_finishing(self._enrolment.last_step)
        if self._closed:
            return Banner("The study is finished", self._closed, "done")
        return situation.while_labelling(has_unseen=self._fetched.has_unseen)

    def state(self) -> Reply:
        if self.phase == "joined":
            self._store.catch_up()
        situation, store, banner = self._situation, self._store, self._banner()
        failure = [situation.failure.text] if situation.failure and situation.failure.text != banner.detail else []
        progress, is_asked_again = situation.progress, self.phase == "consent" and bool(self._enrolment.agreed_to)
        return {
            "phase": self.phase,
            "name": self.kit.name,
            "labels": self.kit.terms.labels,
            "takes_several": self.kit.terms.has_label_sets,
            "folder": str(self._folder.path),
            "preferences": asdict(self._enrolment.preferences),
            "share": store.changes,
            "revision": store.journal.revision,
            "is_finished": self._fetched.is_done,
            "closed": self._closed,
            "notice": ASKED_AGAIN if is_asked_again else _REJOINING * self._enrolment.awaits_withdrawal,
            "can_leave": is_asked_again,
            "one_visit": self.kit.terms.one_visit,
            "has_model": self._has_model,
            "model_file": self._model_file,
            "not_built": self._not_built,
            "upgrade": self._upgrade,
            "pretrained": self.kit.terms.model.title,
            "in_model": self._in_model,
            "holders": self._holders,
            "leave_warning": holders_warning(self.kit, self._state),
            **banner._asdict(),
            "activity": situation.activity,
            "progress": progress and progress.done / progress.total,
            "warnings": failure + situation.warnings,
        }
