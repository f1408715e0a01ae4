"""`links/`: a file for each person who labels from a link, and the terms on which anybody may sign up.

A sign-up or an upload writes that person's file alone, so a crowd costs the server in step with its size.
"""

import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import ClassVar

import numpy as np

from flead_common.secure.masking import WORD, Words
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder
from flead_server.storage.spool import Holder, keys_of

FIRST_SIGNUP_NODE = 10**9
"""Sign-ups are numbered from here, clear of the node ids that commands give to the invited."""
_FILE_NAME = re.compile(r"node-[0-9]+\.json")


def token_hash(token: str) -> str:
    """What the study stores in place of a link's token, which is random and so needs no slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()


def as_words(text: str) -> Words:
    return np.frombuffer(bytes.fromhex(text), WORD)


@dataclass(frozen=True, kw_only=True)
class MaskedValues:
    """Values that a browser has masked for the key holders. Bytes are in hexadecimal."""

    holders: tuple[Holder, ...]
    sealed: list[str]
    """The mask's seed for each holder, encrypted to them."""
    words: str
    """The masked values. They are deleted once an opened sum has them."""
    remainder: str = ""
    """`words`, less what the holders in `checked_by` have given of their masks for the range check."""
    checked_by: tuple[str, ...] = ()
    is_in_range: bool | None = None
    """None until every holder has answered the range check."""

    @property
    def checkers(self) -> list[str]:
        """The key holders who have yet to answer the range check."""
        return [each.name for each in self.holders if each.name not in self.checked_by]

    def waits_for(self, holders: Sequence[Holder]) -> bool:
        """Whether the values are stored, and these key holders could open them."""
        return bool(self.words) and keys_of(self.holders) == keys_of(holders)


@dataclass(frozen=True)
class Part(MaskedValues):
    """One upload of answers. Each of a person's answers is in one part, and parts are numbered from 0."""

    number: int
    covered: int
    """How many of the person's items it sums over."""
    answers: int
    time: float
    sealings: int = 1
    """To how many sets of key holders its answers have been sent."""


@dataclass(frozen=True)
class SealedBallot(MaskedValues):
    """A person's votes on the open sample."""

    id: str
    number: ClassVar[int] = 0
    """A ballot is the only part of its slot."""


@dataclass(frozen=True)
class LinkRecord:
    name: str
    node: int
    agreed_to: str = ""
    """The version of the consent form that they last agreed to."""
    heard_at: float = 0.0
    token: str = ""
    """The hash of a sign-up's token. The roster has those of personal links."""
    items: list[int] = field(default_factory=list)
    """A sign-up's items, in their order. The assignment plan has those of personal links."""
    parts: tuple[Part, ...] = ()
    ballot: SealedBallot | None = None
    passed_checks: bool | None = None
    """Whether they passed the attention checks. None if they have answered none, or have not sent."""
    has_left: bool = False

    @property
    def is_signup(self) -> bool:
        return self.node >= FIRST_SIGNUP_NODE

    @property
    def masked(self) -> tuple[Part | SealedBallot, ...]:
        return (*self.parts, self.ballot) if self.ballot else self.parts

    def without_words(self, parts: Collection[Part]) -> "LinkRecord":
        """The record, with the masked values of `parts` and of the ballot deleted."""
        kept = (replace(part, words="", remainder="") if part in parts else part for part in self.parts)
        return replace(self, parts=tuple(kept), ballot=None)

    def write(self, folder: StudyFolder) -> None:
        folder.links.mkdir(mode=0o700, exist_ok=True)
        stored.store(folder.links / f"node-{self.node}.json", vars(self), indent=None)


def read_link_records(folder: StudyFolder) -> list[LinkRecord]:
    """Everyone's record, in the order of their nodes."""
    entries = os.scandir(folder.links) if folder.links.exists() else ()
    read = partial(stored.read_quickly, kind=LinkRecord)
    records = [stored.cached(each, read) for each in entries if _FILE_NAME.fullmatch(each.name)]
    return sorted(records, key=attrgetter("node"))


@dataclass(frozen=True)
class SignupTerms:
    """`links/signup.json`, which `flead signup` writes."""

    keys: tuple[str, ...] = ()
    """The hash of the key in each address that has been printed."""
    cap: int = 0
    """The most sign-ups that the study takes, counting those who never send."""
    sums: int = -1
    """How many sums the study had opened at the time. Sign-ups end when it opens another."""

    @classmethod
    def read(cls, folder: StudyFolder) -> "SignupTerms":
        path = folder.links / "signup.json"
        return stored.cached(path, partial(stored.read, kind=cls)) if path.exists() else cls()

    def write(self, folder: StudyFolder) -> None:
        folder.links.mkdir(mode=0o700, exist_ok=True)
        stored.store(folder.links / "signup.json", asdict(self))
