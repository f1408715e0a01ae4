"""A running server's part in withdrawals: it takes requests, and notices when the operator has begun one."""

import threading
from contextlib import suppress

from flead_common.errors import UserError
from flead_common.files import signature
from flead_common.protocol.codes import Refusal, Refused
from flead_server.events import Events, Kind
from flead_server.membership.leave_requests import note_request
from flead_server.membership.ledger import Ledger
from flead_server.membership.roster import RosterEntry
from flead_server.storage.folder import StudyFolder


class WithdrawalBegun(BaseException):
    """Ends the rounds for a withdrawal. Not an `Exception`, so that no handler takes it for a failure."""


class WithdrawalQueue:
    def __init__(self, folder: StudyFolder, events: Events) -> None:
        self._folder, self._events = folder, events
        self._seen: tuple[int, ...] = ()
        self._writing = threading.Lock()

    def check(self) -> None:
        """Raise `WithdrawalBegun` if a withdrawal is pending. The round loop calls this whenever it waits."""
        if (now := signature(self._folder.withdrawals)) != self._seen:
            if Ledger.read(self._folder).pending:
                raise WithdrawalBegun
            self._seen = now

    def covers(self, annotator: RosterEntry) -> bool:
        with suppress(OSError, UserError):
            return Ledger.read(self._folder).covering(annotator.name, annotator.node) is not None
        return False

    def take_request(self, annotator: RosterEntry) -> bool:
        """Store a request to withdraw, unless the ledger covers it already. Returns whether the withdrawal is done."""
        name = annotator.name
        try:
            if withdrawal := Ledger.read(self._folder).covering(name, annotator.node):
                return withdrawal.is_done
            with self._writing:
                is_new = note_request(self._folder, annotator)
        except (OSError, UserError) as error:
            self._events.warn(f"{name} asks to be withdrawn, and the request cannot be stored: {error}")
            raise Refused(Refusal.CANNOT_STORE) from None
        if is_new:
            text = f"{name} asks to be withdrawn. To take their work out of the study, use 'flead withdraw'."
            self._events.emit(Kind.LEAVE_REQUESTED, text, annotator=name)
        return False
