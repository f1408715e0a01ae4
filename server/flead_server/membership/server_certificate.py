"""The server's own certificate, and warnings about all that is soon to expire."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography.x509.oid import ExtendedKeyUsageOID

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.study.certificates import covers, expiry_warning, fingerprint, hosts
from flead_server.events import Kind, timestamp
from flead_server.membership.authority import Authority, Credentials, pem
from flead_server.membership.roster import Roster
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.folder import StudyFolder

SERVER_DAYS = 730


def read_server_certificate(folder: StudyFolder) -> Credentials:
    if not folder.server_pem.is_file():
        raise UserError(f"{folder.server_pem} is missing. Issue a new one with 'flead renew'.")
    return Credentials.read(folder.server_pem, folder.server_pem)


def next_server_certificate(
    folder: StudyFolder,
    authority: Authority,
    study: str,
    host: str,
    days: float = SERVER_DAYS,
    brought: tuple[Path, Path] | None = None,
) -> Credentials:
    """One that is issued here keeps the server's former names, which older kits still dial."""
    if brought:
        credentials = authority.accept(*brought, ExtendedKeyUsageOID.SERVER_AUTH)
        if not covers(credentials.certificate, host):
            raise UserError(f"{brought[0]} is not valid for {host}. Give one that names it, or change address.")
        return credentials
    names = [host, "localhost", "127.0.0.1", "::1"]
    with suppress(UserError):
        names += hosts(read_server_certificate(folder).certificate)
    return authority.issue("FLEAD server", study, days, list(dict.fromkeys(names)))


def install(folder: StudyFolder, credentials: Credentials) -> None:
    """Key and certificate share a file, so that a running server never reads one without the other."""
    write_file(folder.server_pem, (credentials.key_pem + pem(credentials.chain)).encode(), private=True)
    expires = timestamp(credentials.certificate.not_valid_after_utc.timestamp())
    AuditLog(folder.audit).note(Kind.RENEWED, certificate=fingerprint(credentials.certificate), expires=expires)


def follow_address(folder: StudyFolder, study: str, host: str) -> None:
    """Make sure that annotators who dial `host` will accept the server."""
    authority, credentials = Authority.of(folder.certs), read_server_certificate(folder)
    if not authority.vouches_for(credentials):
        raise UserError(f"{folder.server_pem} was not issued by the study's CA. Issue a new one with 'flead renew'.")
    if not covers(credentials.certificate, host):
        if authority.key is None:
            raise UserError(
                f"address: the server's certificate is not valid for {host}. Have your CA issue one that is, and give "
                "it to 'flead renew' with --cert and --key."
            )
        install(folder, next_server_certificate(folder, authority, study, host))


def expiry_dates(folder: StudyFolder) -> dict[str, datetime]:
    """For "authority" and "server"."""
    server = read_server_certificate(folder).certificate
    return {"authority": Authority.of(folder.certs).expires, "server": server.not_valid_after_utc}


def expiry_warnings(folder: StudyFolder, roster: Roster) -> Iterator[str]:
    dates = expiry_dates(folder)
    watched = [
        ("The study's CA", dates["authority"], "Replace it with 'flead renew --new-ca', and renew every kit."),
        ("The server's certificate", dates["server"], "Renew it with 'flead renew'."),
    ]
    for name, annotator in roster.with_kits().items():
        expires = datetime.fromtimestamp(annotator.expires, UTC)
        watched.append((f"The kit of {name}", expires, "Send them a new one, made with 'flead invite --renew'."))
    return filter(None, (expiry_warning(*each) for each in watched))
