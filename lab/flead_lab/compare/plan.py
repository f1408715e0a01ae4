"""What a comparison is to run."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

from flead_common.errors import UserError
from flead_common.study.presets import Values
from flead_lab.evaluation.results import SoftTarget

_SAME_FOR_ALL_RUNS = frozenset(("labels", "task", "aliases", "discard", "ordered", "seed"))
MOST_SUBSETS = 20
"""Of each size. Where there are more, the seed draws this many."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The methods, settings, folds and seeds that `compare` runs."""

    methods: Sequence[str] = ("flead", "majority", "soft")
    """Or `["all"]`, for every method that suits the data."""
    settings: Values = field(default_factory=dict)
    """Keys of `study.yaml`, and `preset`. A key such as `majority.learning_rate` is for that method alone."""
    folds: int = 5
    only_folds: Sequence[int] = ()
    """Counted from 0. Empty: all of them."""
    seeds: int = 1
    """How many, counting up from the setting `seed`."""
    sweep: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """Values for some settings. Every combination of them is run."""
    subsets: Sequence[int] = ()
    """Sizes. Each subset of that many annotators is run too, as if nobody else had labelled."""
    clients: int | None = None
    """How many clients FL-random deals the votes to. None: as many as there are annotators."""
    soft_target: SoftTarget = "votes"

    def __post_init__(self) -> None:
        if self.folds < 2 or self.seeds < 1 or not self.methods or not all(map(len, self.sweep.values())):
            raise UserError("A comparison needs a method, a seed, two folds, and a value for each swept setting.")
        if not set(self.only_folds) <= set(range(self.folds)):
            raise UserError(f"--only-fold: the folds are numbered from 0 to {self.folds - 1}. Choose among those.")
        for key in (*self.settings, *self.sweep):
            if (name := key.partition(".")[2]) in (*_SAME_FOR_ALL_RUNS, "holdout"):
                raise UserError(f"{key}: {name} has to be the same for every method. Use --set {name}=VALUE.")
        if fixed := _SAME_FOR_ALL_RUNS.intersection(self.sweep):
            raise UserError(f"--sweep: {min(fixed)} has to be the same throughout. Use --set, or --seeds.")

    def variants(self) -> dict[str, Values]:
        """The settings of each combination in the sweep, by name. With no sweep there is one, whose name is empty."""
        choices = [dict(zip(self.sweep, values, strict=True)) for values in product(*self.sweep.values())]
        return {
            ", ".join(f"{key}={value}" for key, value in each.items()): {**self.settings, **each} for each in choices
        }

    def teams(self, annotators: Sequence[str], seed: int) -> list[tuple[str, ...]]:
        """The subsets of `annotators` to run, as `seed` draws them. The first is empty, and stands for everyone."""
        subsets, names, draw = list[tuple[str, ...]]([()]), sorted(annotators), random.Random(seed)
        for size in dict.fromkeys(self.subsets):
            if not 2 <= size < len(names):
                raise UserError(f"--subsets: use sizes of at least 2, and below the file's {len(names)} annotators.")
            found = set(combinations(names, size)) if math.comb(len(names), size) <= MOST_SUBSETS else set()
            while len(found) < min(MOST_SUBSETS, math.comb(len(names), size)):
                found.add(tuple(sorted(draw.sample(names, size))))
            subsets += sorted(found)
        return subsets


def values_of(method: str | None, values: Values) -> Values:
    """The setting `values` for one `method`: the shared ones, overridden by those written as `method.key`."""
    shared = {key: value for key, value in values.items() if "." not in key}
    return shared | {key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{method}.")}
