"""Diagnoses why the server is unreachable. gRPC gives no cause, so DNS, TCP and TLS are tried one by one."""

import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509

from flead_client.transport.proxy import Proxy, proxy_for
from flead_common.protocol.codes import Refusal
from flead_common.study.addresses import Address
from flead_common.study.certificates import covers, hosts, study_of
from flead_common.study.kit import Kit

_TIMEOUT = 10.0
_HUNG_UP = "The server hung up on this kit. If that goes on, ask the operator to check its clock and the kit."


@dataclass(frozen=True)
class Diagnosis:
    """The result of one check. `can_heal` is false for a failure that trying again cannot cure."""

    step: str
    ok: bool
    text: str
    """What was found and, for a failure, the remedy."""
    can_heal: bool = True


def _dial(address: Address, proxy: Proxy | None) -> socket.socket:
    if proxy:
        return proxy.tunnel(address, _TIMEOUT)
    return socket.create_connection((address.host, address.port), _TIMEOUT)


def _handshake(connection: socket.socket, address: Address, authority: str | None) -> x509.Certificate:
    """The server's certificate, unverified if `authority` is None. No data is sent over this connection."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    context.check_hostname = False
    if authority:
        context.load_verify_locations(cadata=authority)
    else:
        context.verify_mode = ssl.CERT_NONE
    with connection, context.wrap_socket(connection, server_hostname=address.host) as secured:
        return x509.load_der_x509_certificate(secured.getpeercert(binary_form=True) or b"")


def _name(address: Address, proxy: Proxy | None) -> Diagnosis:
    host = proxy.address.host if proxy else address.host
    try:
        socket.getaddrinfo(host, None)
    except OSError:
        remedy = "Check your internet connection and any VPN, and ask the operator whether the name is right."
        return Diagnosis("name", False, f"The name {host} is not found. {'Check HTTPS_PROXY.' if proxy else remedy}")
    return Diagnosis("name", True, f"{host} is found{', and is your proxy' if proxy else ''}.")


def _closed_port(address: Address, proxy: Proxy | None, error: OSError) -> Diagnosis:
    cause = error.strerror or str(error)
    if proxy:
        text = (
            f"The proxy {proxy.address} does not connect to {address} ({cause}). If the server is running, ask your "
            f"IT desk to allow it, or add {address.host} to NO_PROXY."
        )
    elif isinstance(error, ConnectionRefusedError):
        text = f"Nothing is listening at {address}. The server is probably not running; the operator will know."
        if address.is_loopback:
            text += " That address means this very computer: if the server is elsewhere, ask for a corrected kit."
    else:
        text = (
            f"{address} does not answer ({cause}). A firewall may block port {address.port}: try another network, or "
            "set HTTPS_PROXY if yours needs a proxy."
        )
    return Diagnosis("port", False, text)


def _distrusted(kit: Kit, address: Address, certificate: x509.Certificate) -> Diagnosis:
    now, study = datetime.now(UTC), study_of(certificate)
    if study and study != kit.terms.study:
        return Diagnosis("tls", False, Refusal.WRONG_STUDY.meaning, can_heal=False)
    if not certificate.not_valid_before_utc <= now <= certificate.not_valid_after_utc:
        text = (
            f"The server's certificate holds from {certificate.not_valid_before_utc:%Y-%m-%d} to "
            f"{certificate.not_valid_after_utc:%Y-%m-%d}, and this computer's date is {now:%Y-%m-%d}. Correct the "
            "date if it is wrong, and otherwise ask the operator to run 'flead renew'."
        )
        return Diagnosis("tls", False, text)
    if study:
        return Diagnosis("tls", False, "The study has changed its CA. Ask the operator for a new kit.", can_heal=False)
    text = (
        f"What answers at {address} is not the study's server. A Wi-Fi login page, or a firewall that inspects "
        "encrypted traffic, may be in the way: log in, or try another network."
    )
    return Diagnosis("tls", False, text)


def _tls(kit: Kit, address: Address, proxy: Proxy | None, connection: socket.socket) -> Diagnosis:
    try:
        try:
            certificate = _handshake(connection, address, kit.authority)
        except ssl.SSLCertVerificationError:
            return _distrusted(kit, address, _handshake(_dial(address, proxy), address, None))
    except (OSError, ValueError) as error:
        cause = getattr(error, "reason", None) or getattr(error, "strerror", None) or error
        text = (
            f"{address} does not complete a TLS handshake ({cause}). Ask the operator if the server is running there."
        )
        return Diagnosis("tls", False, text)
    if not covers(certificate, address.host):
        text = (
            f"The server's certificate is for {', '.join(hosts(certificate))}, and not for {address.host}. Use one of "
            "those names with --address, or ask the operator for a new kit."
        )
        return Diagnosis("tls", False, text, can_heal=False)
    return Diagnosis("tls", True, "The server is the one that the kit names.")


def probe(kit: Kit, address: Address) -> Iterator[Diagnosis]:
    """Check the kit's expiry, DNS, the TCP port and TLS in turn, and stop at the first that fails."""
    if kit.expires < datetime.now(UTC):
        text = f"{Refusal.EXPIRED.meaning} If today is not after {kit.expires:%Y-%m-%d}, correct this computer's date."
        yield Diagnosis("kit", False, text, can_heal=False)
        return
    proxy = proxy_for(address)
    yield (name := _name(address, proxy))
    if not name.ok:
        return
    try:
        connection = _dial(address, proxy)
    except OSError as error:
        yield _closed_port(address, proxy, error)
        return
    yield Diagnosis("port", True, f"{address} answers.")
    yield _tls(kit, address, proxy, connection)


def why_unreachable(kit: Kit, address: Address) -> Diagnosis:
    """The cause of a connection that has just failed."""
    *_, last = probe(kit, address)
    return Diagnosis("kit", False, _HUNG_UP) if last.ok else last
