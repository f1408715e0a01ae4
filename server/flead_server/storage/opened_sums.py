"""`sums/`: the opened sums of a one-visit study, a file each. The model is fitted to all of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, partial

from flead_common.one_visit.accounting import epsilon_after
from flead_common.seeds import digest
from flead_common.study.settings import Settings
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder
from flead_server.storage.spool import Holder, keys_of


@dataclass(frozen=True)
class Sender:
    node: int
    answers: int
    words: str
    """The sender's upload, in hexadecimal, and masked under `secure`. Kept so that a withdrawal can subtract it."""
    expected: list[int]
    """The items that the sender was assigned to answer in this upload."""
    others: list[int]
    """The other items that the upload covered: those of earlier uploads, and those reassigned to someone else."""


@dataclass(frozen=True)
class Spent:
    """A range of a sender's parts that the key holders have opened, and never will again. A withdrawal keeps it."""

    upload: int
    """The number of the first part of the annotator's answers that the upload holds."""
    covered: int
    parts: int = 1


_FIRST = Spent(0, 0)


@dataclass(frozen=True)
class Removal:
    """A leaver's upload, which the key holders are asked to open alone."""

    name: str
    leanings: list[list[int]]
    masks: Mapping[str, str] = field(default_factory=dict)
    """Each holder's answer so far, in hexadecimal."""


@dataclass(frozen=True)
class OpenedSum:
    number: int
    edition: int
    """The edition of the text assignment that the uploads covered.

    An annotator who has gained no items since that edition, and has yet to send, is late.
    """
    holders: tuple[Holder, ...]
    spent: Mapping[str, Spent]
    senders: Mapping[str, Sender]
    """Empty once the sum is deleted."""
    total: list[int]
    variance: float
    leanings: list[list[int]] = field(default_factory=list)
    """The directions of the extra noise that withdrawals have added: a row for each holder and direction."""
    removal: Removal | None = None
    group: str = ""
    """The group that all its senders are in, if there is one."""

    @property
    def has_subtracted(self) -> bool:
        """Whether a leaver's upload has been taken out of it."""
        return bool(self.leanings) or 0 < len(self.senders) < len(self.spent)

    def why_lost(self, leaving: Set[str], nodes: Mapping[str, int], fewest: int) -> str:
        """Why the whole sum must be deleted if `leaving` withdraw, or "". `nodes` has each valid kit's node id."""
        if len(self.senders.keys() - leaving) < fewest:
            return "too few senders are left in it"
        if gone := [each.name for each in self.holders if nodes.get(each.name) != each.node]:
            return f"no upload can be taken out of it without the key of {' and '.join(gone)}"
        return ""

    def was_opened_by(self, holders: Sequence[Holder]) -> bool:
        """Whether exactly these key holders opened it. A plain sum has none."""
        return bool(self.holders) and set(keys_of(self.holders)) == set(keys_of(holders))

    def write(self, folder: StudyFolder) -> None:
        folder.sums.mkdir(mode=0o700, exist_ok=True)
        stored.store(folder.sums / f"{self.number:06d}.json", vars(self), indent=None)


def read_sums(folder: StudyFolder) -> list[OpenedSum]:
    """The opened sums, oldest first."""
    read = partial(stored.read_quickly, kind=OpenedSum)
    return [stored.cached(path, read) for path in sorted(folder.sums.glob("*.json"))]


def fingerprint(sums: Iterable[OpenedSum]) -> str:
    """A hash of the sums that a model is fitted to, and of their senders. Empty if there is no such sum."""
    live = [(each.number, sorted(each.senders)) for each in sums if each.senders]
    return digest(live)[:16] if live else ""


def epsilon_spent(sums: Iterable[OpenedSum], settings: Settings) -> float:
    """The privacy bound on any one answer. It exceeds `epsilon` if a deleted sum's answers went to other holders."""
    parts = (
        (name, own.upload + part) for each in sums for name, own in each.spent.items() for part in range(own.parts)
    )
    releases = max(Counter(parts).values(), default=1)
    return settings.epsilon if releases == 1 else round(epsilon_after(releases, settings.epsilon, settings.delta), 2)


class SumHistory:
    """What the opened `sums` say of each sender. A crowd's is worked out once, and asked at every poll."""

    def __init__(self, sums: Sequence[OpenedSum]) -> None:
        self.sums, self.answers = sums, Counter[str]()
        """How many answers each sender has in the sums."""
        self.edition = max((each.edition for each in sums if each.senders), default=0)
        self._spent: dict[str, list[tuple[OpenedSum, Spent]]] = {}
        for each in sums:
            self.answers.update({name: own.answers for name, own in each.senders.items()})
            for name, own in each.spent.items():
                self._spent.setdefault(name, []).append((each, own))
        self.next_uploads = cache(self._next_uploads)

    def _next_uploads(self, holders: tuple[Holder, ...]) -> Mapping[str, Spent]:
        """For those who have sent: the first part of their next upload, and how many items earlier ones covered.

        An upload whose sum was deleted can be asked for again, but only for other key holders.
        """
        standing = (each for each in reversed(self.sums) if each.senders or each.was_opened_by(holders))
        upcoming: dict[str, Spent] = {}
        for name, own in sorted(
            (pair for each in standing for pair in each.spent.items()), key=lambda pair: pair[1].upload
        ):
            if own.upload == upcoming.get(name, _FIRST).upload:
                upcoming[name] = Spent(own.upload + own.parts, own.covered)
        return upcoming

    def next_upload(self, name: str, holders: tuple[Holder, ...]) -> Spent:
        return self.next_uploads(holders).get(name, _FIRST)

    def blocked(self, holders: Sequence[Holder]) -> frozenset[str]:
        """Those who had answers in a deleted sum of these key holders, who will not open them a second time."""
        deleted = (each for each in self.sums if not each.senders and each.was_opened_by(holders))
        return frozenset(name for each in deleted for name in each.spent)

    def with_part(self, name: str, part: int) -> list[OpenedSum]:
        """The sums that were opened with this part of a sender's answers, deleted ones too."""
        return [each for each, own in self._spent.get(name, ()) if 0 <= part - own.upload < own.parts]
