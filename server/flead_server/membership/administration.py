"""Creating a study, and inviting and revoking its members, whether or not its server is running."""

import secrets
import time
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from secrets import token_urlsafe

from cryptography.x509.oid import ExtendedKeyUsageOID

from flead_common.errors import UserError, did_you_mean
from flead_common.files import filling, write_file
from flead_common.locks import exclusive
from flead_common.study.certificates import common_name, fingerprint
from flead_common.study.kit import Kit, Terms
from flead_common.study.settings import MOST_HOLDERS, Settings
from flead_server.events import Kind, timestamp
from flead_server.membership.authority import (
    Authority,
    Credentials,
    Pair,
    follow_address,
    install_server_certificate,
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
    with filling(folder.path, last=folder.study_yaml.name) as partial:
        draft = StudyFolder(partial)
        draft.certs.mkdir(mode=0o700)
        # The folder holds keys, and may well lie inside somebody's repository.
        write_file(draft.certs / ".gitignore", b"*\n")
        AuditLog(draft.audit).note(Kind.CREATED, study=identity.id)
        authority = authority or Authority.create(identity.id)
        install_server_certificate(draft, identity.id, settings.address.host, own=server, new_authority=authority)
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


def _case_twin(name: str, others: Iterable[str]) -> str | None:
    return next((other for other in others if other != name and other.casefold() == name.casefold()), None)


def _check_role(entry: RosterEntry, helper: bool, roster: Roster, settings: Settings) -> None:
    """A name keeps its role for life, so that a withdrawal finds its work. A helper is renewed without --helper."""
    if entry.is_helper != helper and not (entry.is_helper and entry.is_invited):
        role = "a helper" if entry.is_helper else "an annotator"
        raise UserError(f"'{entry.name}' is the name of {role} in this study. Choose another name.")
    if helper and settings.privacy != "secure":
        raise UserError("--helper: a plain study has no sums to open. Set privacy: secure, or drop --helper.")
    if helper and not entry.is_invited and len(helpers := helpers_in(roster.with_kits())) >= MOST_HOLDERS:
        raise UserError(f"--helper: a study has two at most, and this has {' and '.join(helpers)}. Revoke one first.")


def _check_group(entry: RosterEntry, group: str, roster: Roster, settings: Settings) -> None:
    """An annotator consented as a member of their group, so it stays for life."""
    if not settings.one_visit:
        raise UserError("--group: only a one-visit study opens its groups apart. Drop it, or use 'flead init --texts'.")
    if entry.is_helper:
        raise UserError("--group: a helper labels nothing, and so is in no group. Drop --group.")
    if entry.group != group:
        raise UserError(f"--group: {entry.name} was invited to {entry.group or 'no group'}, which cannot change.")
    if twin := _case_twin(group, roster.groups().values()):
        raise UserError(f"--group: '{group}' differs from the group '{twin}' only in case. Use '{twin}'.")


def _entry_for(
    roster: Roster, settings: Settings, name: str, *, renew: bool, is_link: bool, helper: bool, group: str | None
) -> RosterEntry:
    """The roster's entry for an invitation, still without its new certificate. Raises `UserError` if there is none."""
    name, group = _checked_name(name), "" if group is None else _checked_name(group)
    everyone, kind = roster.with_signups(), "link" if is_link else "kit"
    if twin := _case_twin(name, everyone):
        raise UserError(f"'{name}' differs from the annotator '{twin}' only in case. Use '{twin}' or another name.")
    entry = everyone.get(name) or RosterEntry(name, 0, {}, "", is_helper=helper, is_link=is_link, group=group)
    if entry.node >= FIRST_SIGNUP_NODE or entry.is_link != is_link:
        raise UserError(f"'{name}' is the name of someone who has no personal {kind}. Choose another name.")
    if renew and not entry.is_invited:
        raise UserError(f"'{name}' has no {kind} to renew.{did_you_mean(name, roster.with_kits()) or ' Drop --renew.'}")
    if entry.is_invited and not renew:
        raise UserError(
            f"'{name}' is already invited. For a new {kind}, add --renew. If the old one is lost or stolen, run "
            "'flead revoke' first, and invite them again."
        )
    _check_role(entry, helper, roster, settings)
    if group:
        _check_group(entry, group, roster, settings)
    # Whoever is invited again gets a new node, so nothing that the revoked kit sent counts as theirs.
    return entry if renew else replace(entry, node=roster.next_node())


def check_names(
    folder: StudyFolder, names: Iterable[str], *, renew: bool, is_link: bool, group: str | None
) -> list[str]:
    """The annotators' `names` as the study will spell them. Raises `UserError` unless every one can be invited."""
    settings, roster, seen = folder.settings(), Roster(folder.roster), dict[str, str]()
    for name in names:
        entry = _entry_for(roster, settings, name, renew=renew, is_link=is_link, helper=False, group=group)
        if entry.name.casefold() in seen:
            raise UserError(f"'{name}' is given twice, so nobody was invited. Give each person a name of their own.")
        seen[entry.name.casefold()] = entry.name
    return list(seen.values())


def _admit(folder: StudyFolder, roster: Roster, entry: RosterEntry, terms: Terms, digest: str, expires: float) -> None:
    """Store `entry` with one more certificate or token, of which `digest` is the hash."""
    roster.put(replace(entry, certificates={**entry.certificates, digest: expires}, terms=terms.fingerprint))
    roles = {role: True for role in ("is_helper", "is_link") if getattr(entry, role)}
    AuditLog(folder.audit).note(
        Kind.INVITED, annotator=entry.name, certificate=digest, expires=timestamp(expires), **roles
    )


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


def invite_by_link(folder: StudyFolder, name: str, *, renew: bool, days: float, group: str | None) -> str:
    """As `invite`, but return a link in place of a kit. The study keeps only a hash of its token."""
    settings, token = folder.settings(), token_urlsafe(24)
    with editing(folder):
        require_none_pending(folder)
        require_links(folder, settings)
        roster = Roster(folder.roster)
        entry = _entry_for(roster, settings, name, renew=renew, is_link=True, helper=False, group=group)
        folder.links.mkdir(mode=0o700, exist_ok=True)
        _admit(folder, roster, entry, settle_terms(folder, settings), token_hash(token), time.time() + days * 86400)
    return f"{settings.link_url}#{token}"


def _check_overwrite(out: Path, study: str, name: str) -> None:
    with suppress(UserError, OSError):
        old = Kit.read(out)
        if (old.terms.study, old.name) == (study, name):
            return
    if out.exists():
        raise UserError(f"{out} already exists, and is not a kit of {name} for this study. Choose another --out.")


def _own_credentials(authority: Authority, files: Pair, entry: RosterEntry) -> Credentials:
    credentials = authority.accept(*files, ExtendedKeyUsageOID.CLIENT_AUTH)
    if fingerprint(credentials.certificate) in entry.revoked:
        raise UserError(f"{files[0]} was revoked. Have your CA issue a new certificate.")
    with suppress(ValueError):
        if common_name(credentials.certificate) == entry.name:
            return credentials
    raise UserError(f"{files[0]} is not for {entry.name}. Give a certificate whose common name is that name.")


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
    settings = folder.settings()
    with editing(folder):
        require_none_pending(folder)
        roster, authority = Roster(folder.roster), Authority.of(folder.certs)
        entry = _entry_for(roster, settings, name, renew=renew, is_link=False, helper=helper, group=group)
        terms = settle_terms(folder, settings)
        _check_overwrite(out, terms.study, entry.name)
        follow_address(folder, terms.study, settings.address.host)
        credentials = _own_credentials(authority, own, entry) if own else authority.issue(entry.name, terms.study, days)
        pems, kits = (pem(authority.chain), pem(credentials.chain), credentials.key_pem), roster.with_kits()
        if entry.is_helper:
            holders = tuple(sorted({*helpers_in(kits), entry.name}))
            kit = Kit(settings.address, terms, *pems, is_helper=True, holders=holders)
        else:
            kit = Kit(
                settings.address,
                terms,
                *pems,
                holders=KeyRing.read(folder).expected(kits, roster.everyone(), settings),
                max_length=settings.max_length,
                question=settings.question,
                group=entry.group or None,
                consent_form=ConsentForm(folder).present(),
            )
        # Write the kit first: rounds would wait for ever for someone on the roster whose kit was never written.
        out.parent.mkdir(parents=True, exist_ok=True)
        kit.write(out)
        _admit(folder, roster, entry, terms, fingerprint(credentials.certificate), kit.expires.timestamp())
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


def set_paused(folder: StudyFolder, paused: bool) -> None:
    """Pause the study in `folder`, or let it go on. A running server notices."""
    with editing(folder):
        if paused == folder.pause_mark.exists():
            return
        if paused:
            write_file(folder.pause_mark, b"")
        else:
            folder.pause_mark.unlink()
        AuditLog(folder.audit).note(Kind.PAUSED if paused else Kind.RESUMED)
