"""`sums/`: the opened sums of a one-visit study, a file each. The model is fitted to all of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import asdict, dataclass, field
from functools import partial

from flead_common.one_visit.accounting import epsilon_after
from flead_common.seeds import digest
from flead_common.study.settings import Settings
from flead_server.storage import stored
from flead_server.storage.folder import StudyFolder
from flead_server.storage.spool import Holder


@dataclass(frozen=True)
class Sender:
    node: int
    answers: int
    words: str
    """Their upload, in hexadecimal. Under `secure` it is masked. A withdrawal needs it."""
    expected: list[int]
    """The items that were theirs to answer in this upload."""
    others: list[int]
    """Items that it also covered: those of earlier uploads, and those that had been dealt on to someone else."""


@dataclass(frozen=True)
class Spent:
    """Key holders will not open this upload of an annotator's again. It stays when the annotator is withdrawn."""

    upload: int
    """The first part of their answers that it holds."""
    covered: int
    parts: int = 1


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
    """That of the deal which its uploads covered. Whoever has gained no items since, and has yet to send, is late."""
    holders: tuple[Holder, ...]
    spent: Mapping[str, Spent]
    senders: Mapping[str, Sender]
    """Empty once the sum is deleted."""
    total: list[int]
    variance: float
    leanings: list[list[int]] = field(default_factory=list)
    """One row for each multiple of it that a key holder has added, in a withdrawal."""
    removal: Removal | None = None

    def why_lost(self, leaving: Set[str], nodes: Mapping[str, int], fewest: int) -> str:
        """Why the whole sum must go if these senders leave it. Empty if it need not. `nodes` are the valid kits'."""
        if len(self.senders.keys() - leaving) < fewest:
            return "too few senders are left in it"
        if gone := [each.name for each in self.holders if nodes.get(each.name) != each.node]:
            return f"no upload can be taken out of it without the key of {' and '.join(gone)}"
        return ""

    def write(self, folder: StudyFolder) -> None:
        folder.sums.mkdir(mode=0o700, exist_ok=True)
        stored.store(folder.sums / f"{self.number:06d}.json", asdict(self), indent=None)


def read_sums(folder: StudyFolder) -> list[OpenedSum]:
    return [stored.cached(path, partial(stored.read, kind=OpenedSum)) for path in sorted(folder.sums.glob("*.json"))]


def fingerprint(sums: Iterable[OpenedSum]) -> str:
    """Of what a model is fitted to. Empty if that is nothing."""
    live = [(each.number, sorted(each.senders)) for each in sums if each.senders]
    return digest(live)[:16] if live else ""


def epsilon_spent(sums: Iterable[OpenedSum], settings: Settings) -> float:
    """The bound on any one answer. It is above `epsilon` if a deleted sum's answers went to other key holders."""
    parts = (
        (name, own.upload + part) for each in sums for name, own in each.spent.items() for part in range(own.parts)
    )
    releases = max(Counter(parts).values(), default=1)
    return settings.epsilon if releases == 1 else round(epsilon_after(releases, settings.epsilon, settings.delta), 2)


def next_uploads(sums: Iterable[OpenedSum], holders: Sequence[Holder]) -> dict[str, Spent]:
    """For those who have sent before: the first part of their next upload, and how many items earlier ones covered.

    An upload whose sum was deleted can be asked for again, but only for other key holders.
    """
    spent: dict[str, dict[int, Spent]] = {}
    for each in sums:
        if each.senders or (each.holders and set(each.holders) == set(holders)):
            for name, own in each.spent.items():
                spent.setdefault(name, {})[own.upload] = own
    return {name: _first_free(own) for name, own in spent.items()}


def _first_free(spent: Mapping[int, Spent]) -> Spent:
    free = Spent(0, 0)
    while last := spent.get(free.upload):
        free = Spent(last.upload + last.parts, last.covered)
    return free
