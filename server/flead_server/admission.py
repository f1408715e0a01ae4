"""Who may connect, and how often. TLS has already shown that the caller holds a certificate from the study's CA."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cryptography import x509

from flead_common.certificates import common_name, fingerprint
from flead_common.frames import Hello, Leave
from flead_common.kit import Terms
from flead_common.protocol import WIRE_VERSION, Refusal, Refused
from flead_server.events import Events, Kind
from flead_server.roster import Annotator, Roster
from flead_server.stage import Stage

MOST_CONNECTIONS = 4
BURST = 30
SECONDS_PER_ATTEMPT = 5.0
_REPEAT_REFUSAL_AFTER = 60.0


@dataclass(frozen=True)
class Caller:
    name: str
    certificate: str
    peer: str

    @classmethod
    def of(cls, pem: bytes, peer: str) -> "Caller":
        certificate, name = x509.load_pem_x509_certificate(pem), ""
        with suppress(ValueError):
            name = common_name(certificate)
        return cls(name, fingerprint(certificate), peer)


class Gate:
    """For one thread's use."""

    def __init__(self, terms: Terms, roster: Roster, stage: Stage, events: Events) -> None:
        self._study, self._terms = terms.study, terms.fingerprint
        self._roster, self._stage, self._events = roster, stage, events
        self._busy_until: dict[str, float] = {}
        self._open: dict[str, int] = {}
        self._last_refused: dict[tuple[str, Refusal], float] = {}

    def charge(self, caller: Caller) -> None:
        """Count a connection, or work that brought the round no further. Each kit has an allowance that refills.

        It is by certificate and not by name, so that a revoked kit cannot use up that of its replacement.
        """
        now = time.monotonic()
        busy_until = max(now, self._busy_until.get(caller.certificate, now)) + SECONDS_PER_ATTEMPT
        if busy_until > now + BURST * SECONDS_PER_ATTEMPT:
            raise Refused(Refusal.TOO_OFTEN)
        self._busy_until[caller.certificate] = busy_until

    @contextmanager
    def slot(self, caller: Caller) -> Iterator[None]:
        self.charge(caller)
        if self._open.get(caller.certificate, 0) >= MOST_CONNECTIONS:
            raise Refused(Refusal.TOO_MANY)
        self._open[caller.certificate] = self._open.get(caller.certificate, 0) + 1
        try:
            yield
        finally:
            self._open[caller.certificate] -= 1

    def annotator(self, caller: Caller) -> Annotator:
        known = self._roster.everyone().get(caller.name)
        if known is None or caller.certificate not in known.certificates:
            raise Refused(Refusal.REVOKED if known and caller.certificate in known.revoked else Refusal.NOT_INVITED)
        if known.certificates[caller.certificate] < time.time():
            raise Refused(Refusal.EXPIRED)
        return known

    def _check_opening(self, frame: Hello | Leave) -> None:
        if frame.version != WIRE_VERSION:
            raise Refused(Refusal.INCOMPATIBLE)
        if frame.study != self._study:
            raise Refused(Refusal.WRONG_STUDY)

    def leaver(self, caller: Caller, leave: Leave) -> Annotator:
        """A revoked annotator's work is still in the model, so they may ask too, unless they have a newer kit."""
        self._check_opening(leave)
        known = self._roster.everyone().get(caller.name)
        if known and not known.is_invited and caller.certificate in known.revoked:
            return known
        return self.annotator(caller)

    @contextmanager
    def admitted(self, caller: Caller, hello: Hello) -> Iterator[Annotator]:
        self._check_opening(hello)
        annotator, name, connections = self.annotator(caller), caller.name, self._stage.connections
        if hello.terms != self._terms:
            raise Refused(Refusal.WRONG_TERMS)
        connections[name] += 1
        try:
            self._events.emit(Kind.CONNECTED, f"{name} is connected.", annotator=name, peer=caller.peer)
            yield annotator
        finally:
            if connections[name] > 1:
                connections[name] -= 1
            else:
                del connections[name]
            self._events.emit(Kind.DISCONNECTED, f"{name} has disconnected.", annotator=name)

    def note_refusal(self, caller: Caller, refusal: Refusal) -> None:
        """Repeats are left out, so that a caller cannot fill the disk through the audit log."""
        key, now = (caller.certificate, refusal), time.monotonic()
        if key not in self._last_refused or now - self._last_refused[key] > _REPEAT_REFUSAL_AFTER:
            self._last_refused[key] = now
            text = f"Refused {caller.name}, who was told: {refusal.meaning}"
            self._events.emit(Kind.REFUSED, text, annotator=caller.name, peer=caller.peer, reason=refusal.value)
