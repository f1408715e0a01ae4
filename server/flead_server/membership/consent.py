"""Lets in only those holders of a kit who have agreed to the present consent form, and records that they have."""

from flead_common.protocol.codes import Refusal, Refused
from flead_common.study.kit import version_of
from flead_server.events import Events, Kind
from flead_server.membership.roster import RosterEntry
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.consent_form import ConsentForm
from flead_server.storage.folder import StudyFolder


class ConsentGate:
    """Checks consent to the form of the study in `folder`, and emits an event for each new agreement."""

    def __init__(self, folder: StudyFolder, events: Events) -> None:
        self.form, self._events = ConsentForm(folder), events
        entries = (entry for entry in AuditLog(folder.audit).entries() if entry.get("event") == Kind.CONSENTED)
        self._recorded = {(entry.get("node"), entry.get("study_form")) for entry in entries}

    def require(self, person: RosterEntry, agreed_to: str) -> None:
        """Raise `Refused` unless `agreed_to` is the present version. A helper, who sends no labels, need not agree."""
        if person.is_helper or not (version := version_of(self.form.present())):
            return
        if agreed_to != version:
            raise Refused(Refusal.NEEDS_CONSENT)
        if (person.node, version) not in self._recorded:
            self._recorded.add((person.node, version))
            text = f"{person.name} has agreed to the consent form."
            self._events.emit(Kind.CONSENTED, text, annotator=person.name, node=person.node, study_form=version)
