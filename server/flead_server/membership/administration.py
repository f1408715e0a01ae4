"""What an operator does to a study, whether or not its server is running."""

import secrets
import time
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from secrets import token_urlsafe

from cryptography.x509.oid import ExtendedKeyUsageOID

from flead_common.errors import UserError, did_you_mean
from flead_common.files import filling, write_file
from flead_common.locks import exclusive
from flead_common.study.certificates import common_name, fingerprint
from flead_common.study.kit import Kit
from flead_common.study.settings import MOST_HOLDERS, Settings
from flead_server.events import Kind, timestamp
from flead_server.membership.authority import (
    SERVER_DAYS,
    Authority,
    Credentials,
    follow_address,
    install,
    next_server_certificate,
    pem,
)
from flead_server.membership.holders import KeyRing, helpers_in
from flead_server.membership.rollback import require_none_pending
from flead_server.membership.roster import Roster, RosterEntry
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.consent_form import ConsentForm
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import Identity, settle_terms
from flead_server.storage.link_records import FIRST_SIGNUP_NODE, token_hash
from flead_server.storage.study_file import render

KIT_DAYS = 365
_LONGEST_NAME = 64
Pair = tuple[Path, Path]
"""The files of a certificate and of its key."""


def editing(folder: StudyFolder) -> AbstractContextManager[None]:
    """Hold the study's edit lock, so that two commands never change its files at once."""
    folder.require()
    return exclusive(folder.edit_lock, f"Another command is changing {folder.path}. Let it end first.", patience=600)


def create_study(
    folder: StudyFolder,
    settings: Settings,
    authority: Authority | None = None,
    server: Pair | None = None,
    complete: Callable[[StudyFolder], None] = lambda _: None,
) -> None:
    """Create a study's folder atomically.

    Args:
        folder: Where to create it.
        settings: What to write to study.yaml.
        authority: The operator's own CA. By default a new one is made.
        server: A server certificate from that CA. By default one is issued.
        complete: Called with the draft folder, and may add files to it.
    """
    if any(path.exists() for path in (folder.study_yaml, folder.checkpoints, folder.certs, folder.roster)):
        raise UserError(f"{folder.path} already holds a study, or part of one. Name a new folder.")
    identity = Identity(secrets.token_hex(8))
    authority = authority or Authority.create(identity.id)
    credentials = next_server_certificate(folder, authority, identity.id, settings.address.host, own=server)
    with filling(folder.path, last=folder.study_yaml.name) as partial:
        draft = StudyFolder(partial)
        draft.certs.mkdir(mode=0o700)
        # The folder holds keys, and may well lie inside somebody's repository.
        write_file(draft.certs / ".gitignore", b"*\n")
        AuditLog(draft.audit).note(Kind.CREATED, study=identity.id)
        authority.write(draft.certs)
        install(draft, credentials)
        identity.write(draft)
        Roster.create(draft.roster)
        write_file(draft.study_yaml, render(settings).encode())
        complete(draft)


def _checked_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    if not name or not name.isprintable() or len(name.encode()) > _LONGEST_NAME:
        raise UserError(
            f"{name!r} cannot be a name. Use one line of at most {_LONGEST_NAME} bytes; a pseudonym will do."
        )
    return name


def _check_overwrite(out: Path, study: str, name: str) -> None:
    with suppress(UserError, OSError):
        old = Kit.read(out)
        if (old.terms.study, old.name) == (study, name):
            return
    if out.exists():
        raise UserError(f"{out} already exists, and is not a kit of {name} for this study. Choose another --out.")


def _own_credentials(authority: Authority, files: Pair, name: str, known: RosterEntry | None) -> Credentials:
    credentials = authority.accept(*files, ExtendedKeyUsageOID.CLIENT_AUTH)
    if known and fingerprint(credentials.certificate) in known.revoked:
        raise UserError(f"{files[0]} was revoked. Have your CA issue a new certificate.")
    with suppress(ValueError):
        if common_name(credentials.certificate) == name:
            return credentials
    raise UserError(f"{files[0]} is not for {name}. Give a certificate whose common name is the annotator's name.")


def _is_for_a_helper(helper: bool, known: RosterEntry | None, roster: Roster, settings: Settings) -> bool:
    """Whether the new kit is a helper's. A name keeps its role for life, so that a withdrawal finds its work."""
    if known and known.is_helper != helper and not (known.is_helper and known.is_invited):
        role = "a helper" if known.is_helper else "an annotator"
        raise UserError(f"'{known.name}' is the name of {role} in this study. Choose another name.")
    if helper and settings.privacy != "secure":
        raise UserError("--helper: a plain study has no sums to open. Set privacy: secure, or drop --helper.")
    helpers = helpers_in(roster.with_kits())
    if helper and len(helpers) >= MOST_HOLDERS and not (known and known.is_invited):
        raise UserError(f"--helper: a study has two at most, and this has {' and '.join(helpers)}. Revoke one first.")
    return known.is_helper if known else helper


def _known_before(roster: Roster, name: str, *, renew: bool, is_link: bool) -> RosterEntry | None:
    """The entry of someone who is about to be invited. Raises `UserError` if the name cannot be used for that."""
    everyone, kind = roster.with_signups(), "link" if is_link else "kit"
    known = everyone.get(name)
    if twin := next((old for old in everyone if old != name and old.casefold() == name.casefold()), None):
        raise UserError(f"'{name}' differs from the annotator '{twin}' only in case. Use '{twin}' or another name.")
    if known and (known.node >= FIRST_SIGNUP_NODE or known.is_link != is_link):
        raise UserError(f"'{name}' is the name of someone who has no personal {kind}. Choose another name.")
    if renew and not (known and known.is_invited):
        raise UserError(f"'{name}' has no {kind} to renew.{did_you_mean(name, roster.with_kits()) or ' Drop --renew.'}")
    if known and known.is_invited and not renew:
        raise UserError(
            f"'{name}' is already invited. For a new {kind}, add --renew. If the old one is lost or stolen, run "
            "'flead revoke' first, and invite them again."
        )
    return known


def _group_of(known: RosterEntry | None, group: str | None, roster: Roster, settings: Settings) -> str:
    """The group of someone who is being invited. They consented as a member of it, so it stays for life."""
    if group is None:
        return known.group if known else ""
    if not settings.one_visit:
        raise UserError("--group: only a one-visit study opens its groups apart. Drop it, or use 'flead init --texts'.")
    group = _checked_name(group)
    if known and known.group != group:
        raise UserError(f"--group: {known.name} was invited to {known.group or 'no group'}, which cannot change.")
    if twin := next(
        (old for old in roster.groups().values() if old != group and old.casefold() == group.casefold()), None
    ):
        raise UserError(f"--group: '{group}' differs from the group '{twin}' only in case. Use '{twin}'.")
    return group


def _admit(folder: StudyFolder, roster: Roster, new: RosterEntry, known: RosterEntry | None) -> None:
    """Put the one certificate or token of `new` on the roster, beside those that the person has."""
    ((certificate, expires),) = new.certificates.items()
    if known:
        # Whoever is invited again gets a new node, so nothing that the revoked kit sent counts as theirs.
        node = known.node if known.is_invited else new.node
        new = replace(new, node=node, certificates={**known.certificates, **new.certificates}, revoked=known.revoked)
    roster.put(new)
    roles = {role: True for role in ("is_helper", "is_link") if getattr(new, role)}
    AuditLog(folder.audit).note(
        Kind.INVITED, annotator=new.name, certificate=certificate, expires=timestamp(expires), **roles
    )


def check_names(folder: StudyFolder, names: Sequence[str], *, renew: bool, is_link: bool) -> list[str]:
    """The names as the study will spell them. Raises `UserError` unless every one of them can be invited."""
    checked, roster, seen = list(map(_checked_name, names)), Roster(folder.roster), set()
    for name in checked:
        _known_before(roster, name, renew=renew, is_link=is_link)
        if name.casefold() in seen:
            raise UserError(f"'{name}' is given twice, so nobody was invited. Give each person a name of their own.")
        seen.add(name.casefold())
    return checked


def require_link_study(settings: Settings) -> None:
    """Raise `UserError` unless the study is of the kind that browsers can take part in."""
    if not (settings.one_visit and settings.has_texts and settings.privacy == "secure"):
        raise UserError(
            "Links need a one-visit study that hands out its texts, under privacy: secure, since a browser trains no "
            "model. 'flead init --texts' makes one. In this study, give annotators kits."
        )


def require_links(folder: StudyFolder, settings: Settings) -> None:
    """Raise `UserError` unless browsers can take part in the study, and someone else can hold its keys."""
    require_link_study(settings)
    kits = Roster(folder.roster).with_kits().values()
    if not any(each.is_helper for each in kits) and sum(not each.is_link for each in kits) < MOST_HOLDERS:
        raise UserError(
            "A browser cannot hold a key, so links need a helper, or two annotators with kits. Invite a helper first: "
            "flead invite DIR NAME --helper --out KIT"
        )


def invite_by_link(
    folder: StudyFolder, name: str, *, renew: bool = False, days: float = KIT_DAYS, group: str | None = None
) -> str:
    """Add `name` to the roster, and return their link. The study keeps only a hash of its token."""
    name, settings, token = _checked_name(name), folder.settings(), token_urlsafe(24)
    with editing(folder):
        require_none_pending(folder)
        require_links(folder, settings)
        roster, terms = Roster(folder.roster), settle_terms(folder, settings)
        known, tokens = (
            _known_before(roster, name, renew=renew, is_link=True),
            {token_hash(token): time.time() + days * 86400},
        )
        entry = RosterEntry(name, roster.next_node(), tokens, terms.fingerprint, is_link=True)
        entry = replace(entry, group=_group_of(known, group, roster, settings))
        folder.links.mkdir(mode=0o700, exist_ok=True)
        _admit(folder, roster, entry, known)
    return f"{settings.link_url}#{token}"


def invite(
    folder: StudyFolder,
    name: str,
    out: Path,
    *,
    renew: bool = False,
    days: float = KIT_DAYS,
    own: Pair | None = None,
    helper: bool = False,
    group: str | None = None,
) -> Kit:
    """Write a kit for `name` to `out`, and add its certificate to the roster.

    Args:
        folder: The study's folder.
        name: The annotator or helper.
        out: The kit file to write. Only an earlier kit of the same person is overwritten.
        renew: Allow a name that is already invited. Earlier kits work until they expire, so no client is cut off.
        days: How long the certificate is valid.
        own: A certificate from the operator's own CA, to use instead of a new one.
        helper: Invite a key holder who labels nothing.
        group: The annotator's group. Someone who is invited again keeps theirs.
    """
    name, settings = _checked_name(name), folder.settings()
    with editing(folder):
        require_none_pending(folder)
        roster, authority = Roster(folder.roster), Authority.of(folder.certs)
        known = _known_before(roster, name, renew=renew, is_link=False)
        helper = _is_for_a_helper(helper, known, roster, settings)
        if (group := _group_of(known, group, roster, settings)) and helper:
            raise UserError("--group: a helper labels nothing, and so is in no group. Drop --group.")
        terms = settle_terms(folder, settings)
        _check_overwrite(out, terms.study, name)
        follow_address(folder, terms.study, settings.address.host)
        credentials = _own_credentials(authority, own, name, known) if own else authority.issue(name, terms.study, days)
        ring, kits = KeyRing.read(folder), roster.with_kits()
        holders = (*helpers_in(kits), name) if helper else ring.expected(kits, roster.everyone(), settings)
        pems = pem(authority.chain), pem(credentials.chain), credentials.key_pem
        kit = Kit(settings.address, terms, *pems, helper, tuple(sorted(set(holders))))
        if not helper:
            kit = replace(kit, max_length=settings.max_length, question=settings.question, group=group or None)
            kit = replace(kit, consent_form=ConsentForm(folder).present())
        # Write the kit first: rounds would wait for ever for someone on the roster whose kit was never written.
        out.parent.mkdir(parents=True, exist_ok=True)
        kit.write(out)
        certificates = {fingerprint(credentials.certificate): kit.expires.timestamp()}
        entry = RosterEntry(name, roster.next_node(), certificates, terms.fingerprint, is_helper=helper, group=group)
        _admit(folder, roster, entry, known)
    return kit


def find_annotator(folder: StudyFolder, name: str) -> RosterEntry:
    """The roster's entry for a name as the operator typed it. Raises `UserError` if there is none."""
    everyone = Roster(folder.roster).with_signups()
    known = everyone.get(unicodedata.normalize("NFC", name.strip()))
    if known is None:
        hint = did_you_mean(name, everyone) or " 'flead status' lists those who are."
        raise UserError(f"'{name}' is not an annotator of this study.{hint}")
    return known


def revoke_certificates(folder: StudyFolder, known: RosterEntry) -> None:
    """Revoke all of a member's certificates. The caller holds the edit lock."""
    if known.is_invited:
        Roster(folder.roster).put(replace(known, certificates={}, revoked=(*known.revoked, *known.certificates)))
        AuditLog(folder.audit).note(Kind.REVOKED, annotator=known.name)


def revoke(folder: StudyFolder, name: str) -> None:
    """Revoke every kit of `name`. Their contribution to the model stays."""
    with editing(folder):
        revoke_certificates(folder, find_annotator(folder, name))


def renew_server(
    folder: StudyFolder, *, days: float = SERVER_DAYS, authority: Authority | None = None, own: Pair | None = None
) -> Credentials:
    """Install a new server certificate. With `authority`, replace the CA too, and keep a copy of the old one."""
    host = folder.settings().address.host
    with editing(folder):
        issuer = authority or Authority.of(folder.certs)
        credentials = next_server_certificate(folder, issuer, Identity.read(folder).id, host, days, own)
        if authority:
            mark = secrets.token_hex(3)
            for path in filter(Path.exists, (folder.certs / "ca.crt", folder.certs / "ca.key")):
                write_file(path.with_name(f"former-{mark}-{path.name}"), path.read_bytes(), private=True)
            authority.write(folder.certs)
        install(folder, credentials)
    return credentials


def set_paused(folder: StudyFolder, paused: bool) -> None:
    with editing(folder):
        if paused == folder.pause_mark.exists():
            return
        if paused:
            write_file(folder.pause_mark, b"")
        else:
            folder.pause_mark.unlink()
        AuditLog(folder.audit).note(Kind.PAUSED if paused else Kind.RESUMED)
