"""The open sample: its vote totals, and what they say of the annotators' agreement and of the model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from statistics import fmean
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from flead_common.averaging.optimizer import MODEL
from flead_common.items.annotations import shown
from flead_common.scoring.alpha import krippendorff_alpha
from flead_common.scoring.sums import LARGEST_LOSS
from flead_common.study.settings import Settings
from flead_common.tables.item_cells import item_table
from flead_common.tables.sheets import write_csv
from flead_common.texts.assignment import key_of
from flead_common.texts.tally import labels_in
from flead_server.storage import stored
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.folder import StudyFolder
from flead_server.storage.stored import cached
from flead_server.texts.files import TextFiles, read_batch

_CONTESTED = 10
_Number = TypeVar("_Number", np.int64, np.float64)

_Counts = NDArray[np.int64]
"""Votes by item, question and answer. A study asks one question, or under multi_label a yes or no for each label."""


@dataclass(frozen=True)
class OpenTotals:
    annotators: int
    items: list[int]
    """The items' numbers, in ballot order. An item that someone left blank has no totals, and is not listed."""
    votes: list[list[int]]
    """For each item, the votes for each label, and then for "unsure"."""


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
    """The model's scores against each vote that is not "unsure". The baseline predicts those votes' label frequencies.

    Under multi_label, a vote is a yes or a no to each label, and the cross-entropy and accuracy are means over those.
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


def in_ballot_order(files: TextFiles, numbers: Sequence[int]) -> dict[str, int]:
    """Map each item's key to its number, sorted by key, which is the ballot's order."""
    items = read_batch(files, 1) if numbers else []
    return dict(sorted((key_of(items[number].texts), number) for number in numbers))


def write_totals(files: TextFiles, settings: Settings, totals: OpenTotals) -> None:
    batch = read_batch(files, 1)
    if not (items := [batch[number] for number in totals.items]):
        return stored.store(files.totals, asdict(totals))
    has_ids = all(item.id for item in items)
    names, cells = item_table([item.texts for item in items], settings.task, files.totals_table.parent)
    header = [*["id"] * has_ids, *names, *(f"votes_{label}" for label in settings.labels), "unsure"]
    counts = totals.votes
    if settings.has_label_sets:
        header, counts = [*header, "voters"], [[*row, totals.annotators - row[-1]] for row in counts]
    rows = zip(items, cells, counts, strict=True)
    write_csv(files.totals_table, header, ([*[item.id] * has_ids, *own, *votes] for item, own, votes in rows))
    return stored.store(files.totals, asdict(totals))


def valid_predictions(files: TextFiles) -> OpenPredictions | None:
    if not files.predictions.exists():
        return None
    found = cached(files.predictions, partial(stored.read, kind=OpenPredictions))
    try:
        weights = Checkpoints(files.study.checkpoints).record(found.round).hashes[MODEL]
    except stored.Damaged:
        return None
    return found if weights == found.checkpoint else None


def _by_question(by_label: NDArray[_Number], whole: NDArray[_Number], settings: Settings) -> NDArray[_Number]:
    """Reshape to (item, question, answer). Under multi_label, `whole` is each item's total of yes and no."""
    return np.stack([by_label, whole[:, None] - by_label], axis=2) if settings.has_label_sets else by_label[:, None]


def _contested(votes: _Counts, unsure: NDArray[np.int64]) -> list[int]:
    """The rows on which two annotators are likeliest to differ, in that order. Ties go to more "unsure" votes."""
    voters = votes.sum(axis=2)
    differing = ((voters**2 - (votes**2).sum(axis=2)) / np.maximum(voters * (voters - 1), 1)).mean(axis=1)
    return [int(row) for row in np.lexsort((-unsure, -differing))[:_CONTESTED] if differing[row]]


def _scores(
    model: OpenPredictions | None, numbers: Sequence[int], votes: _Counts, settings: Settings
) -> OpenSampleScores | None:
    if not (model and model.probabilities.keys() >= set(numbers) and (total := votes.sum())):
        return None

    def cross_entropy(probabilities: NDArray[np.float64]) -> float:
        return float(-(votes * np.log(np.maximum(probabilities, np.exp(-LARGEST_LOSS)))).sum() / total)

    def by_label(counts: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray((counts[:, :, 0] if settings.has_label_sets else counts[:, 0]).sum(axis=0))

    picks = [np.isin(settings.labels, labels_in(model.chosen[each], settings.task)) for each in numbers]
    predicted, is_chosen = (
        _by_question(np.array(rows, np.float64), np.ones(len(numbers)), settings)
        for rows in ([model.probabilities[each] for each in numbers], picks)
    )
    right, named = by_label(votes * is_chosen), by_label(votes + votes.sum(axis=2, keepdims=True) * is_chosen)
    macro_f1 = float((2 * right[named > 0] / named[named > 0]).mean()) if named.any() else 1.0
    baseline = cross_entropy(votes.sum(axis=0) / votes[:, 0].sum())
    accuracy = float((votes * is_chosen).sum() / total)
    return OpenSampleScores(model.round, cross_entropy(predicted), baseline, accuracy, macro_f1)


def read_agreement(folder: StudyFolder, settings: Settings) -> OpenSampleReport | None:
    """None unless the study has an open sample, and its votes have been summed."""
    files = TextFiles(folder)
    if not files.totals.exists():
        return None
    found = cached(files.totals, partial(stored.read, kind=OpenTotals))
    if not found.items:
        return OpenSampleReport(0, found.annotators, None, 0.0, [], None, left_blank=settings.open_sample)
    batch, totals = read_batch(files, 1), np.array(found.votes, np.int64)
    items, unsure = [batch[number] for number in found.items], totals[:, -1]
    votes = _by_question(totals[:, :-1], found.annotators - unsure, settings)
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
    defined = [alpha for alpha in alphas if alpha is not None]
    return OpenSampleReport(
        items=len(items),
        annotators=found.annotators,
        krippendorff_alpha=fmean(defined) if defined else None,
        unsure_share=float(unsure.mean() / found.annotators),
        contested=contested,
        model=_scores(valid_predictions(files), found.items, votes, settings),
        alpha_by_label=dict(zip(settings.labels, alphas, strict=True)) if settings.has_label_sets else None,
        left_blank=max(0, settings.open_sample - len(items)),
    )
