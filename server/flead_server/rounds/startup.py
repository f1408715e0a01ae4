"""Getting a study ready to go on from wherever it was left."""

from datetime import UTC, datetime

from flead_common.errors import UserError
from flead_common.files import remove_partials
from flead_common.study.kit import Terms
from flead_common.study.settings import Settings
from flead_server.events import Events, Kind
from flead_server.membership.administration import editing
from flead_server.membership.authority import expiry_dates, follow_address
from flead_server.rounds.loop import report_closed
from flead_server.rounds.round_zero import commit_round_zero
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.checkpoints import Checkpoint, Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import changes, settle_terms


def prepare_folder(folder: StudyFolder, settings: Settings) -> Terms:
    """Ready the folder for serving, and return the study's terms. The caller holds the server's lock."""
    with editing(folder):
        terms = settle_terms(folder, settings)
        follow_address(folder, terms.study, settings.address.host)
        folder.spool.mkdir(mode=0o700, exist_ok=True)
        for place in (folder.path, folder.spool, folder.checkpoints):
            remove_partials(place)
    expires = expiry_dates(folder)["server"]
    if expires < datetime.now(UTC):
        raise UserError(f"The server's certificate expired on {expires:%Y-%m-%d}. Issue a new one with 'flead renew'.")
    return terms


def starting_point(folder: StudyFolder, settings: Settings, terms: Terms, events: Events) -> Checkpoint:
    store = Checkpoints(folder.checkpoints)
    checkpoint = store.resume(events.warn)
    if checkpoint and not checkpoint.record.round and changes(checkpoint.record, settings, terms.model):
        store.prune(keep=set())
        checkpoint = None
    checkpoint = checkpoint or commit_round_zero(folder, settings, terms)
    # A crash may have come between a checkpoint and its line in the audit log.
    closing = (Kind.ROUND_CLOSED, checkpoint.record.round, checkpoint.hash)
    entries = AuditLog(folder.audit).entries()
    if not any((entry.get("event"), entry.get("round"), entry.get("checkpoint")) == closing for entry in entries):
        report_closed(checkpoint.record, checkpoint.hash, events)
    return checkpoint
