"""Serving the server's requests to a key holder, for an annotator who holds a key and for a helper."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from flead_client import wording
from flead_client.events import Delivered, KeyHolders, Listener, Need, NextStep, Problem
from flead_client.secure.holder import KeyHolder
from flead_client.state import LastHeard, StateFolder
from flead_client.transport.connection import Connection, GaveUp, Line
from flead_client.transport.link import Dropped
from flead_common.errors import OutsideTerms, UserError
from flead_common.files import write_file
from flead_common.protocol.envelope import Envelope
from flead_common.protocol.frames import Notice
from flead_common.protocol.words import Outcome, Place, State
from flead_common.secure.messages import read_openings
from flead_common.study.kit import Kit

_LARGEST_REQUEST = 2**25


@dataclass
class KeyDuties:
    kit: Kit
    holder: KeyHolder
    state: StateFolder
    listen: Listener
    _told: Sequence[str] = field(default=(), init=False)
    _answered: tuple[Line, str] | None = field(default=None, init=False)

    def tell_holders(self, names: Sequence[str]) -> None:
        """Name the key holders once a visit, and warn if they are not those that this client last knew."""
        if not names or sorted(names) == self._told:
            return
        path, self._told = self.state.holders, sorted(names)
        former = self.state.known_holders(self.kit)
        if former and former != self._told:
            self.listen(Problem(f"The key holders have changed: they were {' and '.join(former)}."))
        self.listen(KeyHolders(text := wording.key_holders(self.kit.name, self._told), tuple(self._told)))
        if former != self._told or not path.exists():
            with suppress(OSError):
                self.state.note(text)
                write_file(path, "\n".join(self._told).encode())

    def open(self, line: Line, notice: Notice) -> None:
        """Answer the request that `notice` names, once on each connection. It may raise `Dropped`."""
        if self._answered == (line, notice.asked):
            return
        if message := line.fetch(notice.asked, self.state.work / "lists", _LARGEST_REQUEST, self.listen):
            try:
                reply = self.holder.answer(message)
            except OutsideTerms as error:
                raise UserError(
                    f"The server's request is outside your kit's terms, so ask the operator why: {error}"
                ) from None
            sums = ", ".join(f"{purpose} of {len(each.uploads)}" for purpose, each in read_openings(reply).items())
            with suppress(OSError):
                self.state.note(wording.headed(notice, f"sending the total of the masks for: {sums or 'nothing'}."))
            outcome = line.answer(notice.asked, Envelope(reply), self.listen)
            if outcome == Outcome.OPENED:
                self.listen(Delivered(wording.headed(notice, "you have opened the sum with your key.")))
            else:
                self.listen(Problem(wording.headed(notice, wording.verdict(Outcome.OPENED, outcome))))
        self._answered = line, notice.asked


def help_study(duties: KeyDuties, connection: Connection, *, once: bool, stop: threading.Event) -> NextStep | None:
    """A helper's whole session: until the study ends or, with `once`, until nothing is ready to be opened."""
    told = None
    while not stop.is_set():
        try:
            connection.check()
        except GaveUp:
            if duties.state.standing == LastHeard.OPEN:
                raise
            duties.listen(wording.WAS_COMPLETE)
            return wording.WAS_COMPLETE
        if (line := connection.line) and (notice := line.notice).state != State.STARTING:
            duties.state.note_standing(notice, is_done=notice.place != Place.UNKNOWN and not notice.must_open)
            duties.tell_holders(notice.holders.splitlines())
            if notice.place == Place.OPENING:
                with suppress(Dropped):
                    duties.open(line, notice)
            elif not (notice.stay or notice.is_provisional) and (step := wording.helper_step(notice)):
                if step != told:
                    duties.listen(told := step)
                if once or step.need == Need.ENDED:
                    break
        connection.wait_for_news()
    return told
