"""The interface of a method: what it is given, and what it returns. It never sees a gold label or a test vote."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import Example, Texts, item_key
from flead_common.seeds import derive_seed, is_held_out
from flead_common.study.settings import Settings
from flead_common.study.tasks import TASKS
from flead_common.tables.annotations.one_annotator import LastLabels
from flead_lab.evaluation.label_types import NO_GOLD, Floats, Ints
from flead_lab.evaluation.metrics import soft_targets
from flead_lab.evaluation.results import Corpus, Point
from flead_lab.evaluation.splits import Split
from flead_lab.simulation.runtime import Runtime, StageProgress, quietly


class Fitted(NamedTuple):
    """What a method returns."""

    probabilities: Floats
    """A row for each test item."""
    round: int | None = None
    """The round that the held-out items chose, for a method that trains in rounds."""
    curve: tuple[Point, ...] = ()


def _part(corpus: Corpus, items: Sequence[int]) -> Corpus:
    """The corpus of only `items`, without gold labels. It is sorted by hash, so a file's row order changes nothing."""
    ordered = sorted(items, key=lambda item: item_key(corpus.texts[item]))
    places = np.full(len(corpus.texts), -1)
    places[ordered] = range(len(ordered))
    item, who, answer = corpus.votes[places[corpus.votes[:, 0]] >= 0].T
    names, who = np.unique(np.array(corpus.annotators, object)[who], return_inverse=True)
    votes, texts = np.column_stack([places[item], who, answer]), [corpus.texts[at] for at in ordered]
    gold = np.full(len(ordered), NO_GOLD)
    return replace(corpus, annotators=tuple(names), texts=texts, votes=votes[np.lexsort(votes.T)], gold=gold)


def labels_by_annotator(corpus: Corpus, items: Ints) -> dict[str, list[Example]]:
    """Each annotator's labels of these items, as their client would read them."""
    files: dict[str, LastLabels] = {}
    for item, who, label in corpus.votes[np.isin(corpus.votes[:, 0], items)].tolist():
        files.setdefault(corpus.annotators[who], LastLabels()).add(corpus.texts[item], corpus.answers[label])
    return {name: list(file.by_item.values()) for name, file in files.items()}


@dataclass(frozen=True)
class Trial:
    """The data and settings of one run of one method."""

    training: Corpus
    held_out: Corpus
    """The items that a study's clients would hold out. They choose every method's round."""
    test: Sequence[Texts]
    clients: dict[str, list[Example]]
    """Each annotator's file: their labels of the training and the held-out items."""
    settings: Settings
    runtime: Runtime
    dealt_to: int
    """How many clients there are when votes are dealt out at random."""
    progress: StageProgress = quietly

    @classmethod
    def of(
        cls,
        corpus: Corpus,
        split: Split,
        settings: Settings,
        runtime: Runtime,
        dealt_to: int | None,
        progress: StageProgress,
    ) -> "Trial":
        """Set up a run.

        Args:
            corpus: All the votes.
            split: The items to train on, of which some are held out, and those to test on.
            settings: The study's settings.
            runtime: Holds the network.
            dealt_to: How many clients FL-random has. None: one for each annotator.
            progress: Is told each stage, and how much of it is done.
        """
        sides: tuple[list[int], list[int]] = [], []
        for item in split.training:
            sides[is_held_out(corpus.texts[item], settings.seed, settings.holdout)].append(item)
        if not sides[0]:
            raise UserError("Every item is held out or tested on. Label more items, or lower holdout.")
        clients = labels_by_annotator(corpus, split.training)
        training, held_out = (_part(corpus, side) for side in sides)
        test = [corpus.texts[item] for item in split.test]
        return cls(training, held_out, test, clients, settings, runtime, dealt_to or len(clients), progress)

    @property
    def rounds(self) -> int:
        """How many rounds give a baseline as many passes over each label as the federation makes (the paper, 4.4)."""
        return math.ceil(self.settings.rounds * min(self.settings.sample or math.inf, self.dealt_to) / self.dealt_to)

    @cached_property
    def held_out_counts(self) -> Ints:
        return self.held_out.counts()

    @property
    def preferences(self) -> tuple[float, ...]:
        """What every method's probabilities are multiplied by before a label is chosen, as `decision` says."""
        shares = self.training.label_type.by_label(soft_targets(self.training.counts().sum(axis=0).clip(0.5)))
        return tuple(self.settings.label_type.preferences(self.settings.decision, shares))

    def top_labels(self, scores: Floats | Ints) -> Ints:
        """Each training item's label with the highest score. The seed breaks a tie."""
        leading = np.isclose(scores, scores.max(axis=1, keepdims=True), rtol=0, atol=1e-9)
        chosen: Ints = leading.argmax(axis=1)
        for item in np.flatnonzero(leading.sum(axis=1) > 1).tolist():
            tied = np.flatnonzero(leading[item])
            draw = derive_seed("training tie", self.settings.seed, item_key(self.training.texts[item]).hex())
            chosen[item] = tied[draw % len(tied)]
        return chosen


class Method(NamedTuple):
    """An entry in `METHODS`."""

    run: Callable[[Trial], Fitted]
    description: str
    """A sentence for the report: what it does, and where it departs from its paper."""
    needs_names: bool = False
    """Whether it has to know who cast each vote."""
    is_wide: bool = False
    """Whether its model has outputs for each annotator."""
    needs_gradients: bool = False
    """Whether it has a loss of its own, which takes gradient steps."""
    needs_held_out: bool = False
    tasks: Collection[str] = frozenset(TASKS)
    """The tasks that it suits."""

    def incompatibility(self, settings: Settings, corpus: Corpus) -> str:
        """Why the method cannot run on `corpus` with `settings`. Empty if it can."""
        if self.needs_names and corpus.anonymous:
            return "has to know who cast each vote, and the file does not say"
        if settings.task not in self.tasks:
            return f"does not suit the task {settings.task}"
        if self.needs_gradients and settings.tuning == "linear":
            return "is trained by gradient steps, and tuning: linear takes none"
        return "is chosen on held-out items, and holdout is 0" if self.needs_held_out and not settings.holdout else ""
