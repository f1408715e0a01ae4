"""What both sides read from a certificate."""

import ipaddress
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import NameOID

WARN_BEFORE = timedelta(days=30)
REMIND_EVERY = 86400.0
STUDY_MARK = "FLEAD study "
"""With the study's id, the organisational unit of each certificate that FLEAD issues."""


def common_name(certificate: x509.Certificate) -> str:
    names = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    if len(names) != 1:
        raise ValueError("a certificate needs exactly one common name")
    return str(names[0].value)


def study_of(certificate: x509.Certificate) -> str | None:
    units = (str(unit.value) for unit in certificate.subject.get_attributes_for_oid(NameOID.ORGANIZATIONAL_UNIT_NAME))
    return next((unit.removeprefix(STUDY_MARK) for unit in units if unit.startswith(STUDY_MARK)), None)


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def hosts(certificate: x509.Certificate) -> list[str]:
    """The names and addresses that a server's certificate is good for."""
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    return [*names.get_values_for_type(x509.DNSName), *map(str, names.get_values_for_type(x509.IPAddress))]


def covers(certificate: x509.Certificate, host: str) -> bool:
    with suppress(ValueError):
        host = str(ipaddress.ip_address(host))
    return any(name.lower() in (host, f"*.{host.partition('.')[2]}") for name in hosts(certificate))


def expiry_warning(what: str, expires: datetime, remedy: str) -> str | None:
    left = expires - datetime.now(UTC)
    if left > WARN_BEFORE:
        return None
    return f"{what} {'expires' if left > timedelta(0) else 'expired'} on {expires:%Y-%m-%d}. {remedy}"
