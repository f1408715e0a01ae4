"""Carrying a withdrawal out. Once it is in the ledger, every step may be repeated, so a crash only delays it."""

import time
from collections.abc import Callable
from dataclasses import replace

from flead_common.errors import FleadError
from flead_common.files import remove_partials, sync_folder, write_file
from flead_common.locks import exclusive, is_held
from flead_common.study.settings import Settings
from flead_server.events import Kind
from flead_server.membership.administration import editing, shut_out
from flead_server.membership.holders import KeyRing
from flead_server.membership.ledger import Deletion, Ledger, Withdrawal
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.checkpoints import Checkpoints, without_final_score
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import Identity
from flead_server.texts.assignments import forget_progress
from flead_server.texts.files import TextFiles
from flead_server.withdrawal.forecast import fates
from flead_server.withdrawal.loss import Influence
from flead_server.withdrawal.receipt import receipt, receipt_path

SERVER_PATIENCE = 600.0
_TELL_AFTER = 5.0


def begin(folder: StudyFolder, annotator: RosterEntry) -> Withdrawal:
    """Record the withdrawal in the ledger, and revoke the annotator's kits. This cannot be undone."""
    with editing(folder):
        ledger, known = Ledger.read(folder), Roster(folder.roster).everyone()[annotator.name]
        withdrawal = ledger.covering(known.name, known.node)
        if withdrawal is None:
            withdrawal = Withdrawal(len(ledger.withdrawals) + 1, known.name, known.node, time.time())
            ledger.put(withdrawal).write(folder)
        shut_out(folder, known)
    return withdrawal


def see_through(folder: StudyFolder, settings: Settings, number: int, tell: Callable[[str], None]) -> Withdrawal:
    """Wait until withdrawal `number` is done. A running server does the deleting; with none, this process does."""
    start, is_told = time.monotonic(), False
    while not (withdrawal := Ledger.read(folder).withdrawals[number]).is_done:
        if not is_held(folder.server_lock):
            with exclusive(folder.server_lock, "A server has just started, and will finish this. See 'flead status'."):
                finish_pending(folder, settings)
        elif (waited := time.monotonic() - start) > SERVER_PATIENCE:
            raise FleadError("The running server has not carried the withdrawal out. Stop it, and run this again.")
        elif waited > _TELL_AFTER and not is_told:
            tell("Waiting for the running server to carry it out.")
            is_told = True
    return withdrawal


def finish_pending(folder: StudyFolder, settings: Settings) -> list[Withdrawal]:
    """Carry out all pending withdrawals. The caller holds the server's lock, and runs no rounds or listener."""
    with editing(folder):
        return [_finish(folder, settings, withdrawal) for withdrawal in Ledger.read(folder).pending]


def _finish(folder: StudyFolder, settings: Settings, withdrawal: Withdrawal) -> Withdrawal:
    shut_out(folder, Roster(folder.roster).everyone()[withdrawal.name])
    ledger, loss = Ledger.read(folder), withdrawal.loss
    if loss is None:
        influence = Influence(folder, settings, withdrawal.name)
        withdrawal = replace(withdrawal, loss=(loss := influence.loss()))
        (ledger := ledger.put(withdrawal, influence.sampling())).write(folder)
    _delete(folder, settings, loss)
    if folder.texts.exists():
        forget_progress(TextFiles(folder), settings, withdrawal.name)
    if folder.holders.exists():
        KeyRing.read(folder).without(withdrawal.name).write(folder)
    log, number = AuditLog(folder.audit), withdrawal.number
    if not any((entry.get("event"), entry.get("withdrawal")) == (Kind.WITHDRAWN, number) for entry in log.entries()):
        log.note(Kind.WITHDRAWN, annotator=withdrawal.name, withdrawal=number, round=loss.back_to)
    folder.receipts.mkdir(exist_ok=True)
    remove_partials(folder.receipts)
    lost_sums = sum(bool(each.why_lost) for each in fates(folder, settings, withdrawal.name))
    text = receipt(Identity.read(folder).id, settings, withdrawal, loss, time.time(), lost_sums)
    write_file(receipt_path(folder, withdrawal), text.encode())
    ledger.put(withdrawal := replace(withdrawal, is_done=True)).write(folder)
    return withdrawal


def _delete(folder: StudyFolder, settings: Settings, loss: Deletion) -> None:
    store = Checkpoints(folder.checkpoints)
    for name in loss.answers:
        (folder.spool / name).unlink(missing_ok=True)
    store.erase(loss.checkpoints)
    for number in store.rounds() if loss.final_scores else ():
        record = former = store.record(number)
        if number in loss.final_scores:
            record = without_final_score(record)
        if settings.privacy == "secure":
            record = replace(record, curve=tuple(each for each in record.curve if each.round not in loss.final_scores))
        if record != former:
            store.rewrite(record)
    if folder.spool.exists():
        sync_folder(folder.spool)
