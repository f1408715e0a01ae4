"""Guesses at annotators' labels, and how many of them are right. docs/benchmarks.md describes the attacks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from flead_common.items.annotations import Example, item_key
from flead_common.seeds import derive_seed
from flead_common.study.label_sets import indicators
from flead_common.study.settings import Settings
from flead_common.study.tasks import MULTI_LABEL
from flead_lab.auditing.evidence import Evidence
from flead_lab.auditing.findings import Recovered
from flead_lab.evaluation.results import Floats, Ints
from flead_lab.simulation.federation import Clients

_MOST_ATTACKED = 20
_STRENGTHS = (0.25, 0.5, 1, 2, 4, 8, 16, 64)

Attack = Callable[[str], Floats]
"""Scores for each label of each of an annotator's items. The highest is the guess."""
Consensus = Mapping[bytes, int | list[int]]
"""Each item's gold label or majority, by its key."""


class Target(NamedTuple):
    labels: Ints
    consensus: Ints

    @classmethod
    def of(cls, examples: Sequence[Example], consensus: Consensus, settings: Settings) -> Self:
        given, labels = [each.label for each in examples], settings.labels
        own = indicators(given, labels) if settings.task == MULTI_LABEL else list(map(labels.index, given))
        return cls(np.array(own, np.int64), np.array([consensus[item_key(each.texts)] for each in examples]))


def chosen_targets(clients: Clients, consensus: Consensus, settings: Settings) -> dict[str, Target]:
    """The labels of the annotators who are attacked. Of a crowd, the seed chooses some."""
    names = sorted(filter(clients.get, clients), key=lambda name: derive_seed("audit", settings.seed, name))
    return {name: Target.of(clients[name], consensus, settings) for name in names[:_MOST_ATTACKED]}


def counted(targets: Mapping[str, Target]) -> tuple[int, int]:
    """How many labels there are, and how many of them dissent."""
    dissents = np.concatenate([target.labels != target.consensus for target in targets.values()])
    return dissents.size, int(dissents.sum())


def recovered(attack: Attack, targets: Mapping[str, Target]) -> Recovered:
    right = np.concatenate([attack(name).argmax(axis=-1) == target.labels for name, target in targets.items()])
    dissents = np.concatenate([target.labels != target.consensus for target in targets.values()])
    return Recovered(float(right.mean()), float(right[dissents].mean()) if dissents.any() else None)


def strongest(attacks: Iterable[Attack], guess: Recovered, targets: Mapping[str, Target]) -> Recovered:
    """The best on each count, chosen in hindsight, which flatters the server.

    Always naming the second likeliest label would find most dissent and know nothing. So an attack counts only if it
    gets as many labels right as the `guess` from the final model.
    """
    found = [guess, *(each for attack in attacks if (each := recovered(attack, targets)).labels >= guess.labels)]
    dissenting = [each.dissenting for each in found if each.dissenting is not None]
    return Recovered(max(each.labels for each in found), max(dissenting, default=None))


def _pushed(start: Attack, push: Attack) -> Iterator[Attack]:
    def at(strength: float, is_centred: bool) -> Attack:
        # Some of a push is the same for all items, and says only which labels the annotator favours.
        return lambda name: start(name) + strength * ((own := push(name)) - is_centred * own.mean(axis=0))

    return (at(strength, is_centred) for strength in _STRENGTHS for is_centred in (False, True))


def on_means(seen: Evidence) -> Iterator[Attack]:
    """Each round's shared model, and the last one pushed further along the way that training moved it."""

    def model(number: int) -> Attack:
        return lambda name: seen.shared[number][seen.rows[name]]

    def since(number: int) -> Attack:
        return lambda name: last(name) - model(number)(name)

    *earlier, last_round = sorted(seen.shared)
    last = model(last_round)
    yield from map(model, seen.shared)
    for number in earlier:
        yield from _pushed(last, since(number))


def on_updates(seen: Evidence, updates: Mapping[str, Mapping[int, Floats]]) -> Iterator[Attack]:
    """The updates themselves, and the last model pushed by how they differ from their round's start or mean."""

    def last(name: str) -> Floats:
        return seen.shared[max(seen.shared)][seen.rows[name]]

    def own(pick: slice) -> Attack:
        return lambda name: np.mean(list(updates.get(name, {}).values())[pick] or [last(name)], axis=0)

    def against(offset: int) -> Attack:
        def push(name: str) -> Floats:
            gaps = (mine - seen.shared[at + offset][seen.rows[name]] for at, mine in updates.get(name, {}).items())
            return sum(gaps, np.zeros_like(last(name)))

        return push

    yield from (own(slice(None)), own(slice(-1, None)))
    for offset in (-1, 0):
        yield from _pushed(last, against(offset))


def on_solutions(guess: Attack, solutions: Mapping[str, Floats]) -> Iterator[Attack]:
    """The guess from the model, pushed towards what solving the sums gave, and past it."""
    return _pushed(guess, lambda name: solutions.get(name, guess(name)) - guess(name))
