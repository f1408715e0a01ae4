"""Metrics of predictions against the annotators' votes. docs/methods.md has the formulas and their sources.

Every metric is a function of sums over items, so scoring a bootstrap resample takes one matrix product.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from flead_common.scoring.sums import CLIP, defined, f1_scores, ratio
from flead_common.study.labels import positions
from flead_lab.evaluation.label_types import NO_GOLD, SINGLE_LABEL, Floats, Ints, LabelType
from flead_lab.evaluation.results import Corpus, SoftTarget

BINS = 10

Flags = NDArray[np.bool_]
ItemTerms = dict[str, Floats]
"""By name, what each item adds to the sums that the metrics are computed from. The first axis is the items."""


class Metric(NamedTuple):
    title: str
    higher_is_better: bool


METRICS = {
    "accuracy": Metric("Accuracy", True),
    "macro_f1": Metric("Macro-F1", True),
    "micro_f1": Metric("Micro-F1", True),
    "weighted_f1": Metric("Weighted F1", True),
    "cross_entropy": Metric("Cross-entropy", False),
    "dist_ce": Metric("DistCE", False),
    "wasserstein": Metric("Wasserstein", False),
    "ece": Metric("ECE", False),
    "soft_ece": Metric("Soft ECE", False),
    "any_annotator": Metric("Any annotator", True),
}
_MEANS = ("accuracy", "cross_entropy", "dist_ce", "wasserstein")
CALIBRATION = ("ece", "soft_ece")


def soft_targets(counts: Ints | Floats, kind: SoftTarget = "votes") -> Floats:
    """Each item's vote `counts` over their sum or, if `kind` says so, their softmax (Uma et al. 2021, section 2.2)."""
    weights = np.asarray(counts, np.float64)
    if kind == "softmax":
        weights = np.exp(weights - weights.max(axis=-1, keepdims=True))
    return ratio(weights, weights.sum(axis=-1, keepdims=True), 0.0)


@dataclass(frozen=True, eq=False)
class Reference:
    """What predictions are scored against, with a row for each item."""

    counts: Ints
    truth: Ints
    soft_target: SoftTarget = "votes"
    scale: Floats | None = None
    """Where each label lies on the scale, if the labels are ordered."""
    label_type: LabelType = SINGLE_LABEL

    @classmethod
    def of(cls, corpus: Corpus, seed: int = 0, soft_target: SoftTarget = "votes") -> Self:
        """The reference for all of `corpus`. `seed` breaks tied votes, and `soft_target` is as in `soft_targets`."""
        scale = np.array(positions(corpus.labels)) if corpus.ordered else None
        return cls(corpus.counts(), corpus.truth(seed), soft_target, scale, corpus.label_type)

    def at(self, items: Ints) -> Self:
        """The rows of these `items`."""
        return replace(self, counts=self.counts[items], truth=self.truth[items])

    @property
    def known(self) -> Flags:
        """Whether each item has a vote or a gold label."""
        return for_any_label(self.truth != NO_GOLD)

    @property
    def targets(self) -> Floats:
        """The soft targets. An item with a gold label and no votes has that label as its target."""
        has_votes = self.counts.any(axis=-1, keepdims=True)
        gold = _one_hot(self.truth, self.counts.shape[-1])
        return np.where(has_votes, soft_targets(self.counts, self.soft_target), gold)


def cross_entropy(probabilities: Floats, targets: Floats) -> Floats:
    """-sum_k t_k ln max(p_k, CLIP), for each item."""
    return np.asarray(0.0 - (targets * np.log(np.maximum(probabilities, CLIP))).sum(axis=-1))


def dist_ce(probabilities: Floats, targets: Floats) -> Floats:
    """Half the L1 distance (Baan et al. 2022), for each item."""
    return np.asarray(np.abs(probabilities - targets).sum(axis=-1) / 2)


def wasserstein(probabilities: Floats, targets: Floats, scale: Floats) -> Floats:
    """The area between the two cumulative distributions, for each item."""
    order = np.argsort(scale)
    return np.abs(np.cumsum((probabilities - targets)[..., order], axis=-1))[..., :-1] @ np.diff(scale[order])


def _one_hot(places: Ints, width: int) -> Floats:
    return np.asarray(places[..., None] == np.arange(width), np.float64)


def confidence_bins(confidence: Floats) -> Ints:
    """The calibration bin of each `confidence`. Bins have equal widths, and include their upper edge."""
    return np.clip(np.ceil(confidence * BINS).astype(np.int64) - 1, 0, BINS - 1)


def for_any_label(flags: Flags) -> Flags:
    """Reduce `flags` to one for each item: whether it is set for any of the item's questions."""
    return np.asarray(flags.any(axis=tuple(range(1, flags.ndim))))


def gather(values: Floats | Ints, labels: Ints) -> Floats:
    """Index the last axis of `values` by each item's entry in `labels`."""
    return np.take_along_axis(values, labels[..., None], axis=-1)[..., 0].astype(np.float64)


def item_terms(probabilities: Floats, reference: Reference, predicted: Ints) -> ItemTerms:
    """The terms of every metric, from each item's `probabilities` and `predicted` label.

    Where an item is several questions, a term of its probabilities is the mean over them. A mistake is *backed* if at
    least one annotator made each of its wrong choices.
    """
    probabilities, truth, counts = np.asarray(probabilities, np.float64), reference.truth, reference.counts
    targets, top, confidence = reference.targets, probabilities.argmax(axis=-1), probabilities.max(axis=-1)
    bins = _one_hot(confidence_bins(confidence), BINS)
    soft = {
        "cross_entropy": cross_entropy(probabilities, targets),
        "dist_ce": dist_ce(probabilities, targets),
        **({} if reference.scale is None else {"wasserstein": wasserstein(probabilities, targets, reference.scale)}),
        "ece": bins * (confidence - (top == truth))[..., None],
        "soft_ece": bins * (confidence - gather(targets, top))[..., None],
    }
    said, true = (reference.label_type.multi_hot(each, counts.shape[1]) for each in (predicted, truth))
    wrong = for_any_label(predicted != truth)
    mistakes = wrong & for_any_label(counts.sum(axis=-1) > 0)
    backed = mistakes & ~for_any_label((predicted != truth) & (gather(counts, predicted) == 0))
    return {
        **dict.fromkeys(("items", *reference.label_type.extra_metrics), np.ones(len(said))),
        **{name: term.mean(axis=tuple(range(1, truth.ndim))) for name, term in soft.items()},
        "predicted": said,
        "true": true,
        "hits": said * true,
        "accuracy": 1.0 - wrong,
        "mistakes": 1.0 * mistakes,
        "backed": 1.0 * backed,
    }


def metrics_from_sums(sums: Mapping[str, Floats]) -> dict[str, Floats]:
    """The metrics, from the `sums` of `item_terms` over items. Leading axes are kept. NaN where one is not defined.

    Micro-F1 and the Wasserstein distance do not suit all labels, and are given only if there is a term of their name.
    """
    items, found = sums["items"], f1_scores(sums["hits"], sums["true"], sums["predicted"])
    found |= {name: ratio(sums[name], items) for name in _MEANS if name in sums}
    found |= {name: ratio(np.abs(sums[name]).sum(axis=-1), items) for name in CALIBRATION}
    found["any_annotator"] = ratio(sums["backed"], sums["mistakes"])
    return {name: found[name] for name in METRICS if name in sums or name not in ("micro_f1", "wasserstein")}


def totals(terms: ItemTerms) -> dict[str, float | None]:
    """The metrics of `terms`, over all their items. None where one is not defined."""
    return {
        name: defined(value) for name, value in metrics_from_sums({k: v.sum(axis=0) for k, v in terms.items()}).items()
    }


def scores(probabilities: Floats, reference: Reference, preferences: Sequence[float] = ()) -> dict[str, float | None]:
    """Every metric, by its name in METRICS. `any_annotator` is None if there are no mistakes.

    Args:
        probabilities: A prediction for each item of `reference`.
        reference: The votes and the true labels.
        preferences: What each label's probability is multiplied by before the likeliest is chosen.
    """
    return totals(item_terms(probabilities, reference, reference.label_type.predict(probabilities, preferences)))
