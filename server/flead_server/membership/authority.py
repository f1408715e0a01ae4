"""A study's certificates: its authority, which may be the operator's own, and the server's."""

import ipaddress
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.study.certificates import STUDY_MARK, covers, expiry_warning, fingerprint, hosts
from flead_server.events import Kind, timestamp
from flead_server.membership.roster import Roster
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.folder import StudyFolder

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
Pair = tuple[Path, Path]
"""The files of a certificate and of its key."""
AUTHORITY_DAYS = 3650
SERVER_DAYS = 730
BACKDATED = timedelta(days=1)
"""How far certificates are backdated, so that a machine with a wrong clock or time zone accepts a new one."""


def pem(certificates: Sequence[x509.Certificate]) -> str:
    return "".join(each.public_bytes(serialization.Encoding.PEM).decode() for each in certificates)


def read_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(path.read_bytes())
    except (ValueError, x509.InvalidVersion):
        raise UserError(
            f"{path} holds no certificate. Give a PEM file, which has -----BEGIN CERTIFICATE-----."
        ) from None


@dataclass(frozen=True)
class Credentials:
    """A certificate and its private key."""

    chain: Sequence[x509.Certificate]
    """The certificate, followed by the certificates of its issuers."""
    key: PrivateKey

    @classmethod
    def read(cls, certificate: Path, key: Path) -> "Credentials":
        chain = read_certificates(certificate)
        try:
            private = serialization.load_pem_private_key(key.read_bytes(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            private = None
        if not isinstance(private, PrivateKey):
            raise UserError(f"{key} is not a usable key. Give an RSA or EC key as PEM, with no passphrase.")
        if private.public_key() != chain[0].public_key():
            raise UserError(f"{key} is not the key of the first certificate in {certificate}. Give a matching pair.")
        return cls(chain, private)

    @property
    def certificate(self) -> x509.Certificate:
        return self.chain[0]

    @property
    def key_pem(self) -> str:
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return self.key.private_bytes(*form).decode()


def _issued_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _subject(name: str, study: str) -> x509.Name:
    unit = x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, STUDY_MARK + study)
    return x509.Name([unit, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _draft(subject: x509.Name, key: PrivateKey, days: float, *, is_authority: bool) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(not is_authority, False, False, False, False, is_authority, is_authority, False, False)
    return (
        x509.CertificateBuilder(subject_name=subject, public_key=key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATED)
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


@dataclass(frozen=True)
class Authority:
    """The certificate authority (CA) that a study's server and clients trust."""

    chain: Sequence[x509.Certificate]
    """The issuing certificate first, and the root last."""
    key: PrivateKey | None
    """The CA's private key. None if the operator keeps it elsewhere, and supplies each certificate."""

    @classmethod
    def create(cls, study: str) -> "Authority":
        key, subject = ec.generate_private_key(ec.SECP256R1()), _subject("FLEAD authority", study)
        draft = _draft(subject, key, AUTHORITY_DAYS, is_authority=True).issuer_name(subject)
        return cls([draft.sign(key, hashes.SHA256())], key)

    @classmethod
    def read(cls, certificate: Path, key: Path | None) -> "Authority":
        chain = read_certificates(certificate)
        constraints = [each.value for each in chain[0].extensions if isinstance(each.value, x509.BasicConstraints)]
        if not any(each.ca for each in constraints):
            raise UserError(f"{certificate} is not a CA's certificate: it lacks CA:TRUE. Give the CA's own.")
        if not all(map(_issued_by, chain, [*chain[1:], chain[-1]])):
            raise UserError(f"{certificate} does not lead to a root. List the issuing CA first and the root last.")
        return cls(chain, Credentials.read(certificate, key).key if key else None)

    @classmethod
    def of(cls, certs: Path) -> "Authority":
        """The CA that is stored in a study's folder `certs`."""
        return cls.read(certs / "ca.crt", certs / "ca.key" if (certs / "ca.key").exists() else None)

    def write(self, certs: Path) -> None:
        """Store this CA in the folder `certs`, and keep a copy of the one that it replaces."""
        mark = secrets.token_hex(3)
        for path in filter(Path.exists, (certs / "ca.crt", certs / "ca.key")):
            write_file(path.with_name(f"former-{mark}-{path.name}"), path.read_bytes(), private=True)
        if self.key:
            write_file(certs / "ca.key", Credentials(self.chain, self.key).key_pem.encode(), private=True)
        else:
            (certs / "ca.key").unlink(missing_ok=True)
        write_file(certs / "ca.crt", pem(self.chain).encode())

    def vouches_for(self, credentials: Credentials) -> bool:
        """Whether the chain of `credentials` leads to this CA."""
        for certificate, issuer in zip(credentials.chain, [*credentials.chain[1:], None], strict=True):
            if any(_issued_by(certificate, own) for own in self.chain):
                return True
            if issuer is None or not _issued_by(certificate, issuer):
                break
        return False

    def accept(self, certificate: Path, key: Path, purpose: x509.ObjectIdentifier) -> Credentials:
        """Read a certificate that was issued elsewhere, and check its issuer, expiry and purpose."""
        credentials = Credentials.read(certificate, key)
        own = credentials.certificate
        if not self.vouches_for(credentials):
            raise UserError(f"{certificate} was not issued by the study's CA. Give one that was.")
        if own.not_valid_after_utc < datetime.now(UTC):
            raise UserError(f"{certificate} expired on {own.not_valid_after_utc:%Y-%m-%d}. Give a current one.")
        if any(isinstance(each.value, x509.ExtendedKeyUsage) and purpose not in each.value for each in own.extensions):
            needed = "serverAuth" if purpose == ExtendedKeyUsageOID.SERVER_AUTH else "clientAuth"
            raise UserError(f"{certificate} is for another purpose. Give one whose extended key usage has {needed}.")
        return credentials

    def issue(self, name: str, study: str, days: float, hosts: Sequence[str] = ()) -> Credentials:
        """Issue a certificate.

        With `hosts` it is for a server. Without, it is for a client, and can never pass for a server's.
        """
        if self.key is None:
            raise UserError(
                "The study has no CA key (certs/ca.key), so it cannot issue a certificate. Have your CA issue one, and "
                "give it with --cert and --key."
            )
        key, issuer = ec.generate_private_key(ec.SECP256R1()), self.chain[0]
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        draft = _draft(_subject(name, study), key, days, is_authority=False).issuer_name(issuer.subject)
        draft = draft.add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        for extension in issuer.extensions:
            if isinstance(extension.value, x509.SubjectKeyIdentifier):
                identifier = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
                draft = draft.add_extension(identifier, critical=False)
        if hosts:
            draft = draft.add_extension(x509.SubjectAlternativeName(list(map(_host, hosts))), critical=False)
        return Credentials([draft.sign(self.key, hashes.SHA256()), *self.chain[:-1]], key)


def read_server_certificate(folder: StudyFolder) -> Credentials:
    if not folder.server_pem.is_file():
        raise UserError(f"{folder.server_pem} is missing. Issue a new one with 'flead renew'.")
    return Credentials.read(folder.server_pem, folder.server_pem)


def install_server_certificate(
    folder: StudyFolder,
    study: str,
    host: str,
    days: float = SERVER_DAYS,
    own: Pair | None = None,
    new_authority: Authority | None = None,
) -> x509.Certificate:
    """Give the server a new certificate, and return it. Nothing is written unless it is fit for use.

    Args:
        folder: The study's folder.
        study: The study's id.
        host: The name that annotators dial. An issued certificate keeps the former names too, for older kits.
        days: How long an issued certificate is valid.
        own: A certificate from the operator's own CA, to use instead of issuing one.
        new_authority: A CA to install with it, in place of the study's.
    """
    authority = new_authority or Authority.of(folder.certs)
    if own:
        credentials = authority.accept(*own, ExtendedKeyUsageOID.SERVER_AUTH)
        if not covers(credentials.certificate, host):
            raise UserError(f"{own[0]} is not valid for {host}. Give one that names it, or change address.")
    else:
        names = [host, "localhost", "127.0.0.1", "::1"]
        with suppress(UserError):
            names += hosts(read_server_certificate(folder).certificate)
        credentials = authority.issue("FLEAD server", study, days, list(dict.fromkeys(names)))
    if new_authority:
        new_authority.write(folder.certs)
    # Key and certificate share a file, so that a running server never reads one without the other.
    write_file(folder.server_pem, (credentials.key_pem + pem(credentials.chain)).encode(), private=True)
    expires = timestamp(credentials.certificate.not_valid_after_utc.timestamp())
    AuditLog(folder.audit).note(Kind.RENEWED, certificate=fingerprint(credentials.certificate), expires=expires)
    return credentials.certificate


def follow_address(folder: StudyFolder, study: str, host: str) -> None:
    """Make sure that the server's certificate is valid for `host`, and issue a new one if it is not."""
    authority, credentials = Authority.of(folder.certs), read_server_certificate(folder)
    if not authority.vouches_for(credentials):
        raise UserError(f"{folder.server_pem} was not issued by the study's CA. Issue a new one with 'flead renew'.")
    if not covers(credentials.certificate, host):
        if authority.key is None:
            raise UserError(
                f"address: the server's certificate is not valid for {host}. Have your CA issue one that is, and give "
                "it to 'flead renew' with --cert and --key."
            )
        install_server_certificate(folder, study, host)


def expiry_dates(folder: StudyFolder) -> dict[str, datetime]:
    """When the CA and the server's certificate expire, under the keys "authority" and "server"."""
    return {
        "authority": min(each.not_valid_after_utc for each in Authority.of(folder.certs).chain),
        "server": read_server_certificate(folder).certificate.not_valid_after_utc,
    }


def expiry_warnings(folder: StudyFolder, roster: Roster) -> Iterator[str]:
    """A warning for the CA, the server's certificate and each kit or link of `roster`, if it expires soon."""
    dates = expiry_dates(folder)
    watched = [
        ("The study's CA", dates["authority"], "Replace it with 'flead renew --new-ca', and renew every kit."),
        ("The server's certificate", dates["server"], "Renew it with 'flead renew'."),
    ]
    for name, annotator in roster.with_kits().items():
        expires = datetime.fromtimestamp(annotator.expires, UTC)
        kind = "link" if annotator.is_link else "kit"
        watched.append((f"The {kind} of {name}", expires, "Send them a new one, made with 'flead invite --renew'."))
    return filter(None, (expiry_warning(*each) for each in watched))
