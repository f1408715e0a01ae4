"""Carrying a withdrawal out, by a command or by the running server.

Once a withdrawal is in the ledger, every step may be repeated, so a crash only delays it.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from flead_common.errors import FleadError, UserError
from flead_common.files import remove_partials, signature, sync_folder, write_file
from flead_common.locks import exclusive, is_held
from flead_common.protocol.codes import Refusal, Refused, sum_group
from flead_common.study.settings import Settings
from flead_server.events import Events, Kind
from flead_server.membership.administration import editing, revoke_certificates
from flead_server.membership.holders import KeyRing
from flead_server.membership.ledger import Deletion, Ledger, Withdrawal, store_request
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.checkpoints import Checkpoints, without_final_score
from flead_server.storage.folder import StudyFolder
from flead_server.storage.link_records import read_link_records
from flead_server.storage.opened_sums import read_sums
from flead_server.storage.spool import Spool
from flead_server.texts.assignments import forget_progress
from flead_server.texts.files import TextFiles
from flead_server.withdrawal.loss import Influence
from flead_server.withdrawal.notices import receipt, receipt_path

SERVER_PATIENCE = 600.0
_TELL_AFTER = 5.0


def begin(folder: StudyFolder, annotator: RosterEntry) -> Withdrawal:
    """Record the withdrawal in the ledger, and revoke the annotator's kits. This cannot be undone."""
    with editing(folder):
        ledger, known = Ledger.read(folder), Roster(folder.roster).with_signups()[annotator.name]
        withdrawal = ledger.covering(known.name, known.node)
        if withdrawal is None:
            withdrawal = Withdrawal(len(ledger.withdrawals) + 1, known.name, known.node, time.time())
            ledger.put(withdrawal).write(folder)
        revoke_certificates(folder, known)
    return withdrawal


def wait_until_done(folder: StudyFolder, settings: Settings, number: int, tell: Callable[[str], None]) -> Withdrawal:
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
    revoke_certificates(folder, Roster(folder.roster).with_signups()[withdrawal.name])
    ledger, loss = Ledger.read(folder), withdrawal.loss
    if loss is None:
        influence = Influence(folder, settings, withdrawal.name)
        withdrawal = replace(withdrawal, loss=(loss := influence.loss()))
        (ledger := ledger.put(withdrawal, influence.sampling())).write(folder)
    _delete(folder, settings, loss)
    if folder.texts.exists():
        forget_progress(TextFiles(folder), settings, withdrawal.name)
    # An upload that the key holders may have opened stays for now, and is subtracted from its sum afterwards.
    opened = Spool(folder.spool).open_round(sum_group(len(read_sums(folder)) + 1))
    for record in read_link_records(folder):
        if record.name == withdrawal.name and not (opened and record.name in opened.listed):
            replace(record.without_words(record.parts), parts=(), passed_checks=None).write(folder)
    if folder.holders.exists():
        KeyRing.read(folder).without(withdrawal.name).write(folder)
    log, number = AuditLog(folder.audit), withdrawal.number
    if not any((entry.get("event"), entry.get("withdrawal")) == (Kind.WITHDRAWN, number) for entry in log.entries()):
        log.note(Kind.WITHDRAWN, annotator=withdrawal.name, withdrawal=number, round=loss.back_to)
    folder.receipts.mkdir(exist_ok=True)
    remove_partials(folder.receipts)
    write_file(receipt_path(folder, withdrawal), receipt(folder, settings, withdrawal, loss).encode())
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


class WithdrawalBegun(BaseException):
    """Ends the rounds for a withdrawal. Not an `Exception`, so that no handler takes it for a failure."""


class WithdrawalQueue:
    """A running server's part: it stores requests to leave, and notices when the operator has begun a withdrawal."""

    def __init__(self, folder: StudyFolder, events: Events) -> None:
        self._folder, self._events = folder, events
        self._seen: tuple[int, ...] = ()

    def check(self) -> None:
        """Raise `WithdrawalBegun` if a withdrawal is pending. The round loop calls this whenever it waits."""
        if (now := signature(self._folder.withdrawals)) != self._seen:
            if Ledger.read(self._folder).pending:
                raise WithdrawalBegun
            self._seen = now

    def take_request(self, annotator: RosterEntry) -> bool:
        """Store a request to withdraw, unless the ledger covers it already. Returns whether the withdrawal is done."""
        name = annotator.name
        try:
            if withdrawal := Ledger.read(self._folder).covering(name, annotator.node):
                return withdrawal.is_done
            is_new = store_request(self._folder, name, annotator.node)
        except (OSError, UserError) as error:
            self._events.warn(f"{name} asks to be withdrawn, and the request cannot be stored: {error}")
            raise Refused(Refusal.CANNOT_STORE) from None
        if is_new:
            text = f"{name} asks to be withdrawn. To take their work out of the study, use 'flead withdraw'."
            self._events.emit(Kind.LEAVE_REQUESTED, text, annotator=name)
        return False
