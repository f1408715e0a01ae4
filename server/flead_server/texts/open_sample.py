"""Each batch's open sample: its vote totals, and what they say of the annotators' agreement and of the model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from statistics import fmean
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from flead_common.averaging.optimizer import MODEL
from flead_common.items.annotations import Texts, shown
from flead_common.scoring.quality import LEAST_GAIN
from flead_common.scoring.sums import CLIP, defined, f1_scores
from flead_common.scoring.votes import alpha_interval, krippendorff_alpha, majority
from flead_common.study.settings import Settings
from flead_common.tables.item_cells import item_table
from flead_common.tables.sheets import write_csv
from flead_common.texts.tally import Ballot
from flead_server.storage import stored
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.stored import cached
from flead_server.texts.assignments import current_plan, open_samples, plan_summary
from flead_server.texts.files import TextFiles, all_items, as_row, batch_numbers, from_row, removed_numbers

_CONTESTED = 10

_Counts = NDArray[np.int64]
"""Votes by item, question and choice, as `LabelType.by_question` lays them out."""


@dataclass(frozen=True)
class OpenTotals:
    annotators: int
    items: list[int]
    """The items' numbers, in ballot order. An item that someone left blank has no totals, and is not listed."""
    votes: list[list[int]]
    """For each item, the votes for each label, and then for "unsure"."""
    rows: list[Any] = field(default_factory=list)
    """The items themselves, so that a report need not read their batch. An earlier version stored none."""


@dataclass(frozen=True)
class OpenPredictions:
    round: int
    checkpoint: str
    """The hash of that round's weights. If a withdrawal retrains the round, these predictions no longer hold."""
    probabilities: dict[int, list[float]]
    """The model's probability for each label, by item number."""
    chosen: dict[int, str]


@dataclass(frozen=True)
class ContestedItem:
    id: str | None
    text: str
    votes: dict[str, int]
    unsure: int


@dataclass(frozen=True)
class OpenSampleScores:
    """The model's scores as `flead score` defines them, on the items that have a vote other than "unsure".

    Each item counts once. Cross-entropy is against its shares of the votes, and accuracy and F1 against its majority.
    The baseline predicts the mean of those shares.
    """

    round: int
    cross_entropy: float
    baseline_cross_entropy: float
    accuracy: float
    macro_f1: float


@dataclass(frozen=True)
class OpenSampleReport:
    items: int
    annotators: int
    krippendorff_alpha: float | None
    """Under multi_label, the mean of `alpha_by_label`."""
    unsure_share: float
    contested: list[ContestedItem] = field(repr=False)
    model: OpenSampleScores | None
    alpha_by_label: dict[str, float | None] | None = None
    left_blank: int = 0
    """How many further items have no totals, because someone did not answer them."""
    alpha_interval: tuple[float, float] | None = None
    """The 95% interval of `krippendorff_alpha`, for other texts like these with the same annotators."""
    batch: int = 1
    """The batch that the sample was drawn from, counted from 1."""

    @property
    def warnings(self) -> list[str]:
        if not (model := self.model) or model.cross_entropy < (1 - LEAST_GAIN) * model.baseline_cross_entropy:
            return []
        return [
            f"On the {self.items:,} open-sample items of batch {self.batch}, the model is no better than guessing "
            f"their label frequencies: its cross-entropy is {model.cross_entropy:.3f}, and that guess has "
            f"{model.baseline_cross_entropy:.3f}. It may need more labels, though few items give a rough figure."
        ]


@dataclass(frozen=True)
class OpenSample:
    batch: int
    numbers: Mapping[str, int]
    """Each item's number, by its key."""
    ballot: Ballot


def newest_sample(files: TextFiles, settings: Settings) -> OpenSample | None:
    """The one sample whose votes are collected. It is never replaced while they may still come."""
    samples = open_samples(files, current_plan(files, settings)) if settings.open_sample else {}
    if not (batch := max(samples, default=0)):
        return None
    return OpenSample(batch, samples[batch], Ballot.of(samples[batch], settings.label_type))


def wanted_ballot(files: TextFiles, settings: Settings) -> Ballot | None:
    """The newest sample's ballot, unless it has been summed."""
    sample = newest_sample(files, settings)
    return sample.ballot if sample and not files.totals(sample.batch).exists() else None


def write_totals(files: TextFiles, settings: Settings, totals: OpenTotals, batch: int = 1) -> None:
    """Store a sample's totals and their table, without the rows of removed items."""
    totals, known, table = _without(totals, removed_numbers(files)), all_items(files), files.totals_table(batch)
    if items := [known[number] for number in totals.items]:
        has_ids = all(item.id for item in items)
        names, cells = item_table([item.texts for item in items], settings.task, table.parent)
        header = [*["id"] * has_ids, *names, *(f"votes_{label}" for label in settings.labels), "unsure"]
        counts = totals.votes
        if settings.label_type.takes_several:
            header, counts = [*header, "voters"], [[*row, totals.annotators - row[-1]] for row in counts]
        rows = zip(items, cells, counts, strict=True)
        write_csv(table, header, ([*[item.id] * has_ids, *own, *votes] for item, own, votes in rows))
    else:
        table.unlink(missing_ok=True)
    stored.store(files.totals(batch), vars(totals) | {"rows": list(map(as_row, items))})


def _without(totals: OpenTotals, gone: Collection[int]) -> OpenTotals:
    rows = {number: votes for number, votes in zip(totals.items, totals.votes, strict=True) if number not in gone}
    return OpenTotals(totals.annotators, list(rows), list(rows.values()))


def _read_totals(files: TextFiles) -> dict[int, OpenTotals]:
    paths = {batch: files.totals(batch) for batch in range(1, files.batch_count + 1)}
    return {
        batch: cached(path, partial(stored.read, kind=OpenTotals)) for batch, path in paths.items() if path.exists()
    }


def drop_totals(files: TextFiles, settings: Settings, gone: Collection[int]) -> None:
    """Take the items with these numbers out of the samples' totals and tables. The caller holds the lock."""
    for batch, totals in _read_totals(files).items():
        if (kept := _without(totals, gone)).items != totals.items:
            write_totals(files, settings, kept, batch)


def valid_predictions(files: TextFiles) -> OpenPredictions | None:
    if not files.predictions.exists():
        return None
    found = cached(files.predictions, partial(stored.read, kind=OpenPredictions))
    try:
        weights = Checkpoints(files.study.checkpoints).record(found.round).hashes[MODEL]
    except stored.Damaged:
        return None
    return found if weights == found.checkpoint else None


def _contested(votes: _Counts, unsure: NDArray[np.int64]) -> list[int]:
    """The rows on which two annotators are likeliest to differ, in that order. Ties go to more "unsure" votes."""
    voters = votes.sum(axis=2)
    differing = ((voters**2 - (votes**2).sum(axis=2)) / np.maximum(voters * (voters - 1), 1)).mean(axis=1)
    return [int(row) for row in np.lexsort((-unsure, -differing))[:_CONTESTED] if differing[row]]


def _scores(
    model: OpenPredictions | None, texts: Mapping[int, Texts], votes: _Counts, settings: Settings
) -> OpenSampleScores | None:
    has_votes = np.asarray(votes.any(axis=(1, 2)))
    numbers, votes = [number for number, has in zip(texts, has_votes, strict=True) if has], votes[has_votes]
    if not (model and numbers and model.probabilities.keys() >= set(numbers)):
        return None
    shares, own = votes / votes.sum(axis=2, keepdims=True), [texts[number] for number in numbers]

    def cross_entropy(probabilities: NDArray[np.float64]) -> float:
        return float(-(shares * np.log(np.maximum(probabilities, CLIP))).sum(axis=2).mean())

    kind = settings.label_type
    by_question = zip(kind.questions.values(), votes.swapaxes(0, 1), strict=True)
    winners = np.column_stack([majority(each, own, choices) for choices, each in by_question])
    true = kind.by_label(np.eye(votes.shape[2])[winners]) > 0
    chosen = np.array([np.isin(kind.labels, kind.members(model.chosen[each])) for each in numbers])
    predicted = kind.by_question(np.array([model.probabilities[each] for each in numbers]), np.ones(len(numbers)))
    macro_f1 = defined(f1_scores((true & chosen).sum(axis=0), true.sum(axis=0), chosen.sum(axis=0))["macro_f1"])
    accuracy, baseline = float((true == chosen).all(axis=1).mean()), cross_entropy(shares.mean(axis=0))
    return OpenSampleScores(
        model.round, cross_entropy(predicted), baseline, accuracy, 1.0 if macro_f1 is None else macro_f1
    )


@lru_cache(maxsize=64)
def _interval(votes: bytes, shape: tuple[int, ...], ordinal: bool) -> tuple[float, float] | None:
    """The live page asks twice a second, so a sample is resampled only once."""
    return alpha_interval(np.frombuffer(votes, np.int64).reshape(shape), ordinal=ordinal)


def read_agreements(folder: StudyFolder, settings: Settings) -> list[OpenSampleReport]:
    """A report for each open sample whose votes have been summed, in the order of their batches."""
    files = TextFiles(folder)
    return [_report(files, settings, batch, totals) for batch, totals in _read_totals(files).items()]


def _report(files: TextFiles, settings: Settings, batch: int, found: OpenTotals) -> OpenSampleReport:
    plan, numbers = plan_summary(files, settings), batch_numbers(files)[batch]
    size = len({each for each in plan.open_items if each in numbers}.difference(plan.removed))
    if not found.items:
        return OpenSampleReport(0, found.annotators, None, 0.0, [], None, left_blank=size, batch=batch)
    items = [from_row(row, settings.task, files.images) for row in found.rows]
    items, totals = items or list(map(all_items(files).__getitem__, found.items)), np.array(found.votes, np.int64)
    texts, unsure = {number: item.texts for number, item in zip(found.items, items, strict=True)}, totals[:, -1]
    votes = settings.label_type.by_question(totals[:, :-1], found.annotators - unsure)
    contested = [
        ContestedItem(
            items[row].id,
            " | ".join(shown(items[row].texts)),
            dict(zip(settings.labels, found.votes[row], strict=False)),
            found.votes[row][-1],
        )
        for row in _contested(votes, unsure)
    ]
    level: Literal["ordinal", "nominal"] = "ordinal" if settings.ordered else "nominal"
    alphas = [krippendorff_alpha(question, level) for question in votes.swapaxes(0, 1)]
    measured = [alpha for alpha in alphas if alpha is not None]
    return OpenSampleReport(
        items=len(items),
        annotators=found.annotators,
        krippendorff_alpha=fmean(measured) if measured else None,
        unsure_share=float(unsure.mean() / found.annotators),
        contested=contested,
        model=_scores(valid_predictions(files), texts, votes, settings),
        alpha_by_label={label: own for label, own in zip(settings.label_type.questions, alphas, strict=True) if label}
        or None,
        left_blank=max(0, size - len(items)),
        alpha_interval=_interval(votes.tobytes(), votes.shape, settings.ordered),
        batch=batch,
    )
