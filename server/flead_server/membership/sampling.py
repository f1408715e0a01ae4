"""Client sampling. A round that runs again after a withdrawal asks those who would have been in it at the time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from flead_common.seeds import derive_seed
from flead_common.study.settings import Settings


def drawn(names: Iterable[str], seed: int, number: int) -> list[str]:
    """Shuffle `names` reproducibly for round `number`. The round's sample is taken from the front."""
    return sorted(names, key=lambda name: derive_seed("sample", seed, number, name))


@dataclass(frozen=True)
class Absences:
    """Who was absent from one round when it last ran."""

    uninvited: frozenset[str] = frozenset()
    missed: frozenset[str] = frozenset()
    """The annotators who were asked, and gave no update."""


@dataclass(frozen=True)
class Sampling:
    repeats: Mapping[int, Absences] = field(default_factory=dict)
    """The absences, by round number, of each round that had opened before the last withdrawal."""

    def members(self, invited: Mapping[str, int], settings: Settings, number: int) -> list[str]:
        """Who is asked in round `number`. `invited` has each annotator's node id, by name."""
        absent = self.repeats.get(number, Absences())
        # Whoever missed the round still takes up their place in its sample, even if they were revoked for it.
        pool = (invited.keys() - absent.uninvited) | absent.missed
        pool.update(_latecomers(invited, absent)[: max(0, settings.needed_to_open - len(pool))])
        sample = [name for name in drawn(pool, settings.seed, number)[: settings.most_in_a_round] if name in invited]
        present = [name for name in sample if name not in absent.missed]
        return sorted(present if len(present) >= settings.quorum_of(len(invited)) else sample)

    def reserves(self, invited: Mapping[str, int], settings: Settings, number: int) -> list[str]:
        """Everyone, in the order in which they are added to a round that cannot reach its quorum."""
        absent = self.repeats.get(number, Absences())
        pool = drawn(invited.keys() - absent.uninvited, settings.seed, number)
        return [*sorted(pool, key=lambda name: name in absent.missed), *_latecomers(invited, absent)]


def _latecomers(invited: Mapping[str, int], absent: Absences) -> list[str]:
    """The annotators who were invited only after the round first opened, in the order of their invitations."""
    return sorted(invited.keys() & absent.uninvited, key=invited.__getitem__)
