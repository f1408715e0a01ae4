"""Leaving the study from the page: the request is tried until the server has it."""

import threading

from flead_client.leaving import Undelivered, ask_to_leave
from flead_client.page.situation import Banner
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit

_TRY_EVERY = 15.0
_ERASED = "Your labels and the study's items are erased from this computer."


class Departure:
    def __init__(self, kit: Kit, address: Address) -> None:
        self.banner = Banner("Leaving the study", f"{_ERASED} Telling the operator…", "busy")
        self.is_delivered = False
        self._stop = threading.Event()
        threading.Thread(target=self._deliver, args=(kit, address), name="leaving", daemon=True).start()

    def _deliver(self, kit: Kit, address: Address) -> None:
        while not (self._stop.is_set() or self.is_delivered):
            try:
                farewell = ask_to_leave(kit, address)
            except Undelivered as reason:
                again = "FLEAD keeps trying while it is open. You can also ask the operator yourself to withdraw you."
                self.banner = Banner("Your request has not arrived yet", f"{_ERASED} {reason} {again}", "attention")
                self._stop.wait(_TRY_EVERY)
            else:
                pending = "The operator has your request. Your work stays in the study until they withdraw you."
                told = "The operator has withdrawn you." if farewell.is_withdrawn else pending
                self.is_delivered = True
                self.banner = Banner("You have left the study", f"{_ERASED} {told} Thank you.", "done")

    def stop(self) -> None:
        self._stop.set()
