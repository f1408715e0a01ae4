"""The lab's data: a corpus of votes, and the predictions of each run of a comparison."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from flead_common.items.annotations import Texts
from flead_common.scoring.votes import majority
from flead_common.tables import Pooled, ReadReport
from flead_common.tables.phrases import counted
from flead_lab.evaluation.label_types import NO_GOLD, SINGLE_LABEL, Array, Floats, Ints, LabelType, label_type_of

SoftTarget = Literal["votes", "softmax"]
FLEAD, VOTE = "flead", "majority"
"""The two methods that the verdict sets against each other."""


@dataclass(frozen=True, eq=False)
class Corpus:
    """Items with every annotator's vote. Items, annotators and answers are indices into its sequences.

    `label_types` gives the shapes of the arrays that its methods return.
    """

    labels: tuple[str, ...]
    annotators: tuple[str, ...]
    texts: Sequence[Texts]
    votes: Ints
    """One row (item, annotator, answer) for each vote. An annotator has at most one on an item."""
    gold: Ints
    """Each item's gold answer, or NO_GOLD."""
    ordered: bool = False
    """Whether `labels` are the steps of a scale, in order."""
    anonymous: bool = False
    """Whether the file only counts votes, so that `annotators` are placeholders."""
    label_type: LabelType = SINGLE_LABEL

    def __repr__(self) -> str:
        return f"<Corpus of {len(self.texts):,} items, {len(self.annotators):,} annotators, {len(self.votes):,} votes>"

    @classmethod
    def of(cls, *files: Pooled, labels: Sequence[str] | None = None, ordered: bool = False) -> Self:
        """Concatenate the items of `files`. An annotator's last label for an item counts.

        Args:
            files: Pooled files, such as a training file and a test file.
            labels: The labels, in order. By default, those of the files.
            ordered: Whether the labels are the steps of a scale.
        """
        label_type = label_type_of(files, ordered)
        known = tuple(labels or dict.fromkeys(label for file in files for label in file.labels))
        items = [item for file in files for item in file.items]
        place = {label: at for at, label in enumerate(label_type.answers(known))}
        people = {name: at for at, name in enumerate(dict.fromkeys(name for f in files for name in f.annotations))}
        votes = (
            (start + item, people[name], place[label])
            for file, start in zip(files, accumulate((len(file.items) for file in files), initial=0), strict=False)
            for name in file.annotations
            for item, label in file.votes(name).items()
        )
        return cls(
            labels=known,
            annotators=tuple(people),
            texts=[item.texts for item in items],
            votes=np.fromiter(votes, (np.int64, 3)),
            gold=np.array([NO_GOLD if item.gold is None else place[item.gold] for item in items], np.int64),
            ordered=ordered,
            anonymous=any(file.is_anonymous for file in files),
            label_type=label_type,
        )

    @property
    def answers(self) -> tuple[str, ...]:
        """What a vote can be: a label, or a set of labels."""
        return self.label_type.answers(self.labels)

    @property
    def multi_hot(self) -> Floats:
        """A row for each answer, with 1 for each label that it has."""
        return self.label_type.multi_hot(self.label_type.encode(self.answers, self.labels), len(self.labels))

    def questions(self) -> dict[str, "Corpus"]:
        """For each label that is a yes-or-no question of its own, a single-label corpus of the answers to it."""
        return {
            label: replace(
                self,
                labels=(f"not {label}", label),
                votes=np.column_stack([self.votes[:, :2], has[self.votes[:, 2]]]),
                gold=np.where(self.gold == NO_GOLD, NO_GOLD, has[self.gold]),
                label_type=SINGLE_LABEL,
            )
            for label, has in zip(self.label_type.questions(self.labels), self.multi_hot.T.astype(int), strict=False)
        }

    def each(self, work: Callable[["Corpus"], Array]) -> Array:
        """Apply `work`, which is written for a single-label corpus, to each of this one's questions."""
        questions = self.questions().values()
        return np.stack(list(map(work, questions)), axis=1) if questions else work(self)

    @property
    def voters(self) -> Ints:
        """How many votes each item has."""
        return np.bincount(self.votes[:, 0], minlength=len(self.texts))

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """Whether each item has a vote or a gold label."""
        return np.asarray((self.voters > 0) | (self.gold != NO_GOLD))

    def only(self, annotators: Collection[str]) -> Self:
        """The corpus with only the votes of `annotators`. Gold labels go too, since the others may have shaped them."""
        kept = [at for at, name in enumerate(self.annotators) if name in annotators]
        votes = self.votes[np.isin(self.votes[:, 1], kept)]
        votes[:, 1] = np.searchsorted(kept, votes[:, 1])
        names = tuple(self.annotators[at] for at in kept)
        return replace(self, annotators=names, votes=votes, gold=np.full_like(self.gold, NO_GOLD))

    def counts(self) -> Ints:
        """How many votes each item has for each choice."""
        return self.each(Corpus._counts)

    def _counts(self) -> Ints:
        cells = self.votes[:, 0] * len(self.labels) + self.votes[:, 2]
        return np.bincount(cells, minlength=len(self.texts) * len(self.labels)).reshape(-1, len(self.labels))

    def truth(self, seed: int) -> Ints:
        """Each item's gold label, or else its majority, or else NO_GOLD. A hash of `seed` and the text breaks a tie."""
        return self.each(lambda question: question._truth(seed))

    def _truth(self, seed: int) -> Ints:
        voted = majority(self.counts(), self.texts, self.labels, seed)
        return np.where(self.gold == NO_GOLD, voted, self.gold)


@dataclass(frozen=True)
class Point:
    """A learning curve's point: scores on the held-out items after a round."""

    round: int
    cross_entropy: float
    accuracy: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """One method, trained once, with its predictions on the test items."""

    method: str
    variant: str = ""
    """In a sweep, the settings that this run changed, such as 'model=roberta-base, tuning=head'."""
    annotators: tuple[str, ...] = ()
    """The subset that this run was trained on and is scored against. Empty for everyone."""
    fold: int = 0
    seed: int = 0
    items: Ints = field(repr=False)
    """The test items' indices in the corpus."""
    probabilities: Floats = field(repr=False)
    """The prediction for each of `items`, in the shape that `label_types` gives."""
    preferences: Sequence[float] = ()
    """What each label's probability is multiplied by before one is chosen, as the setting `decision` says."""
    chosen_round: int | None = None
    curve: tuple[Point, ...] = field(default=(), repr=False)
    seconds: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    """All the runs of a comparison. `flead.summary` scores them."""

    name: str
    """The data's name, for the report's title."""
    corpus: Corpus
    runs: Sequence[Run]
    """The first variant with everyone's labels is the one that the verdict is about."""
    seed: int = 0
    """Breaks ties in the test items' majority, alike for all runs, and draws the resamples."""
    soft_target: SoftTarget = "votes"
    settings: Mapping[str, object] = field(default_factory=dict)
    """What a reader needs to repeat the comparison, as JSON values: model, tuning, rounds, folds and so on."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """For each method, a sentence on what it does and where it departs from its paper."""
    notes: Sequence[str] = ()
    """Anything else that the reader should be told."""
    reading: ReadReport | None = None
    test_reading: ReadReport | None = None
    """How the labels, and those of a given test file, were read."""

    @property
    def main_runs(self) -> list[Run]:
        """The runs that the verdict is about: those of the first variant, with every annotator's labels."""
        whole = [run for run in self.runs if not run.annotators]
        return [run for run in whole if run.variant == whole[0].variant]

    def __repr__(self) -> str:
        methods = ", ".join(dict.fromkeys(run.method for run in self.runs))
        return f"<Results of {counted(len(self.runs), 'run')} on {self.name}: {methods}. See flead.summary.>"
