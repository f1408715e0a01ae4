"""Who is asked in a round. One that runs again after a withdrawal asks those who would have been in it at the time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from flead_common.seeds import derive_seed
from flead_common.settings import Settings
from flead_server.roster import Annotator


def drawn(names: Iterable[str], seed: int, number: int) -> list[str]:
    """In the order in which a round's sample takes them."""
    return sorted(names, key=lambda name: derive_seed("sample", seed, number, name))


@dataclass(frozen=True)
class Absences:
    """From one round, when it last ran."""

    uninvited: frozenset[str] = frozenset()
    missed: frozenset[str] = frozenset()
    """They were asked, and gave no update."""


@dataclass(frozen=True)
class Turnout:
    repeats: Mapping[int, Absences] = field(default_factory=dict)
    """By round, for those that had opened before the last withdrawal."""

    def members(self, invited: Mapping[str, Annotator], settings: Settings, number: int) -> list[str]:
        absent = self.repeats.get(number, Absences())
        # Whoever missed the round still takes up their place in its sample, even if they were revoked for it.
        pool = (invited.keys() - absent.uninvited) | absent.missed
        pool.update(_latecomers(invited, absent)[: max(0, settings.min_annotators - len(pool))])
        sample = [name for name in drawn(pool, settings.seed, number)[: settings.sample] if name in invited]
        present = [name for name in sample if name not in absent.missed]
        return sorted(present if len(present) >= settings.needed_updates else sample)

    def reserves(self, invited: Mapping[str, Annotator], settings: Settings, number: int) -> list[str]:
        """Everyone, in the order in which they are added to a round that cannot reach its quorum."""
        absent = self.repeats.get(number, Absences())
        pool = drawn(invited.keys() - absent.uninvited, settings.seed, number)
        return [*sorted(pool, key=lambda name: name in absent.missed), *_latecomers(invited, absent)]


def _latecomers(invited: Mapping[str, Annotator], absent: Absences) -> list[str]:
    """In the order of their invitations."""
    return sorted(invited.keys() & absent.uninvited, key=lambda name: invited[name].node)
