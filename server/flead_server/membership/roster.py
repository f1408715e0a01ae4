"""Who is invited, and with which certificates. Commands edit the file; a running server notices."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flead_common.files import signature
from flead_common.study import records
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder
from flead_server.storage.link_records import FIRST_SIGNUP_NODE, LinkRecord, read_link_records

FIRST_NODE = 2
"""Flower keeps the ids 0 and 1 for itself."""
NEVER = 253_402_214_400.0
"""The last day of the year 9999, on which a sign-up's link expires."""


@dataclass(frozen=True)
class RosterEntry:
    """An annotator or helper who has been invited, and may have been revoked since."""

    name: str
    node: int
    certificates: Mapping[str, float]
    """The fingerprint of each certificate that admits this annotator, and when it expires."""
    terms: str
    """The fingerprint of the terms in the newest kit."""
    revoked: tuple[str, ...] = ()
    """The fingerprints of this annotator's revoked certificates."""
    is_helper: bool = False
    """A helper holds a key for secure sums, and labels nothing."""
    is_link: bool = False
    """They label in a browser. The hashes of their links' tokens then stand for certificates."""
    group: str = ""
    """In a one-visit study, the group whose answers are opened as a sum of their own. It never changes."""

    @property
    def is_invited(self) -> bool:
        return bool(self.certificates)

    @property
    def expires(self) -> float:
        return max(self.certificates.values())


def _parse(raw: dict[str, Any]) -> dict[str, RosterEntry]:
    return {entry.name: entry for entry in records.load(list[RosterEntry], raw["annotators"])}


class Roster:
    """`annotators.json`, at `path`. Whoever writes it holds the study's edit lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen = signature(path)
        self._everyone = stored.load(path, _parse)
        self._by_token: tuple[object, Mapping[str, RosterEntry]] = None, {}

    @classmethod
    def create(cls, path: Path) -> None:
        stored.store(path, {"annotators": []})

    def everyone(self) -> Mapping[str, RosterEntry]:
        """Every entry, revoked ones too. Rereads a changed file, and keeps the last good copy if it is unreadable."""
        now = signature(self._path)
        if now != self._seen:
            with suppress(stored.Damaged, OSError):
                self._everyone, self._seen = stored.load(self._path, _parse), now
        return self._everyone

    def with_signups(self, links: Iterable[LinkRecord] | None = None) -> dict[str, RosterEntry]:
        """Every entry, and one for each sign-up. The file has a sign-up only once they are revoked.

        `links` are the study's link records, if the caller has read them already.
        """
        links = read_link_records(StudyFolder(self._path.parent)) if links is None else links
        people = (each for each in links if each.is_signup)
        signups = (RosterEntry(each.name, each.node, {each.token: NEVER}, "", is_link=True) for each in people)
        return {each.name: each for each in signups} | dict(self.everyone())

    def by_token(self) -> Mapping[str, RosterEntry]:
        """Those who have a personal link, or had their last one revoked, by the hash of its token."""
        if (everyone := self.everyone()) is not self._by_token[0]:
            links = (each for each in everyone.values() if each.is_link)
            self._by_token = everyone, {token: each for each in links for token in (*each.revoked, *each.certificates)}
        return self._by_token[1]

    def with_kits(self) -> dict[str, RosterEntry]:
        """Annotators and helpers who are not revoked."""
        return {name: entry for name, entry in sorted(self.everyone().items()) if entry.is_invited}

    def invited(self) -> dict[str, RosterEntry]:
        """The annotators who are not revoked, without the helpers."""
        return {name: entry for name, entry in self.with_kits().items() if not entry.is_helper}

    def groups(self) -> dict[str, str]:
        """The group of each annotator who has one."""
        return {name: entry.group for name, entry in self.everyone().items() if entry.group}

    def next_node(self) -> int:
        """The Flower node id for the next invitation. Sign-ups have a range of their own."""
        nodes = (entry.node for entry in self.everyone().values() if entry.node < FIRST_SIGNUP_NODE)
        return max(nodes, default=FIRST_NODE - 1) + 1

    def put(self, entry: RosterEntry) -> None:
        """Store `entry`, in place of any of the same name."""
        everyone = {**self.everyone(), entry.name: entry}
        stored.store(self._path, {"annotators": list(everyone.values())})


def cached_roster(folder: StudyFolder) -> Roster:
    """The study's roster, for callers that ask at every poll."""
    return stored.cached(folder.roster, Roster)
