"""Who may connect, and how often. TLS has already shown that the caller holds a certificate from the study's CA."""

import ipaddress
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil
from cryptography import x509

from flead_common.protocol.codes import WIRE_VERSION, Refusal, Refused
from flead_common.protocol.frames import Call, Hello, Leave
from flead_common.secure.masking import is_public_key
from flead_common.study.certificates import common_name, fingerprint
from flead_common.study.kit import Terms
from flead_server.events import Events, Kind
from flead_server.membership.rollback import RollbackDetector
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.server_state import ServerState

MOST_CONNECTIONS = 4
BURST = 30
SECONDS_PER_ATTEMPT = 5.0
_SECONDS_PER_CALL = 0.05
"""What a `Call` costs against the rate limit. It is low, since texts or a model are fetched in many calls."""
_REPEAT_REFUSAL_AFTER = 60.0


@dataclass(frozen=True)
class Caller:
    """Who is at the other end: their certificate's name and fingerprint, and their network address."""

    name: str
    certificate: str
    peer: str

    @classmethod
    def of(cls, pem: bytes, peer: str) -> "Caller":
        certificate, name = x509.load_pem_x509_certificate(pem), ""
        with suppress(ValueError):
            name = common_name(certificate)
        return cls(name, fingerprint(certificate), peer)

    @property
    def is_local(self) -> bool:
        """Whether the caller is on this machine. `peer` is in gRPC's format, such as `ipv6:[::1]:50312`."""
        host = ipaddress.ip_address(self.peer.partition(":")[2].rpartition(":")[0].strip("[]").partition("%")[0])
        host = getattr(host, "ipv4_mapped", None) or host
        own = (each.address.partition("%")[0] for addresses in psutil.net_if_addrs().values() for each in addresses)
        return host.is_loopback or str(host) in own


@dataclass
class Authenticator:
    """Checks callers against the roster, and limits their rate. Not thread-safe."""

    terms: Terms
    roster: Roster
    rollback: RollbackDetector
    is_retired: Callable[[str], bool]
    """Whether a holder's public key has been replaced by that of another copy of the same kit."""
    server_state: ServerState
    events: Events
    _busy_until: dict[tuple[str, str], float] = field(default_factory=dict)
    _open: Counter[tuple[str, str]] = field(default_factory=Counter)
    _keys: dict[str, str] = field(default_factory=dict)
    """The key-holder public key that each annotator last connected with."""
    _last_refused: dict[tuple[str, Refusal], float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._fingerprint = self.terms.fingerprint

    def charge(self, caller: Caller, purpose: str = "rounds") -> None:
        """Charge a connection, or a request that made no progress, to the kit's refilling rate limit.

        The limit is by certificate and not by name, so that a revoked kit cannot use up that of its replacement.
        """
        now, account = time.monotonic(), (caller.certificate, purpose)
        price = SECONDS_PER_ATTEMPT if purpose == "rounds" else _SECONDS_PER_CALL
        busy_until = max(now, self._busy_until.get(account, now)) + price
        if busy_until > now + BURST * SECONDS_PER_ATTEMPT:
            raise Refused(Refusal.TOO_OFTEN)
        self._busy_until[account] = busy_until

    @contextmanager
    def slot(self, caller: Caller, purpose: str = "rounds") -> Iterator[None]:
        """Hold one of the kit's concurrent connections.

        Each purpose has its own limits, so that fetching texts cannot lock an annotator out of a round.
        """
        self.charge(caller, purpose)
        if self._open[account := (caller.certificate, purpose)] >= MOST_CONNECTIONS:
            raise Refused(Refusal.TOO_MANY)
        self._open[account] += 1
        try:
            yield
        finally:
            self._open[account] -= 1

    def annotator(self, caller: Caller) -> RosterEntry:
        """The caller's entry in the roster. Raises `Refused` if their certificate is unknown, revoked or expired."""
        known = self.roster.everyone().get(caller.name)
        if known is None or caller.certificate not in (*known.certificates, *known.revoked):
            raise Refused(Refusal.NOT_INVITED)
        if caller.certificate not in known.certificates:
            raise Refused(Refusal.WITHDRAWN if self.rollback.is_withdrawn(known) else Refusal.REVOKED)
        if known.certificates[caller.certificate] < time.time():
            raise Refused(Refusal.EXPIRED)
        return known

    def _check_opening(self, frame: Hello | Call | Leave) -> None:
        if frame.version != WIRE_VERSION:
            raise Refused(Refusal.INCOMPATIBLE)
        if frame.study != self.terms.study:
            raise Refused(Refusal.WRONG_STUDY)

    def leaver(self, caller: Caller, leave: Leave) -> RosterEntry:
        """Authenticate a request to withdraw.

        A revoked annotator's work is still in the model, so a revoked kit may ask too, unless a newer kit replaces it.
        """
        self._check_opening(leave)
        known = self.roster.everyone().get(caller.name)
        if known and not known.is_invited and caller.certificate in known.revoked:
            return known
        return self.annotator(caller)

    def member(self, caller: Caller, opening: Hello | Call) -> RosterEntry:
        """As `annotator`, and the first frame must have the server's protocol version, study and terms."""
        self._check_opening(opening)
        annotator = self.annotator(caller)
        if opening.terms != self._fingerprint:
            raise Refused(Refusal.WRONG_TERMS)
        return annotator

    @contextmanager
    def admitted(self, caller: Caller, hello: Hello) -> Iterator[None]:
        """Check the key of a `member` who comes for the rounds, and count them as online until the block ends."""
        name, connections = caller.name, self.server_state.connections
        if self.rollback.check_client(hello.shut_out):
            self.events.warn(self.rollback.advice)
        if hello.key and name in connections and self._keys[name] not in ("", hello.key):
            raise Refused(Refusal.IN_USE)
        if hello.key and not is_public_key(hello.key):
            raise Refused(Refusal.BAD_FRAME)
        if self.is_retired(hello.key):
            raise Refused(Refusal.MOVED)
        self._keys[name] = hello.key
        connections[name] += 1
        self.server_state.heard(name)
        try:
            self.events.emit(Kind.CONNECTED, f"{name} is connected.", annotator=name, peer=caller.peer)
            yield
        finally:
            if connections[name] > 1:
                connections[name] -= 1
            else:
                del connections[name]
            self.events.emit(Kind.DISCONNECTED, f"{name} has disconnected.", annotator=name)

    def note_refusal(self, caller: Caller, refusal: Refusal) -> None:
        """Log a refusal, but a repeat only once a minute, so that a caller cannot fill the disk through the log."""
        key, now = (caller.certificate, refusal), time.monotonic()
        # A client learns of a new consent form by this refusal, so it is no fault.
        if refusal == Refusal.NEEDS_CONSENT:
            return
        if key not in self._last_refused or now - self._last_refused[key] > _REPEAT_REFUSAL_AFTER:
            self._last_refused[key] = now
            text = f"Refused {caller.name}, who was told: {refusal.meaning}"
            self.events.emit(Kind.REFUSED, text, annotator=caller.name, peer=caller.peer, reason=refusal.value)
